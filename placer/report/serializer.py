"""Write placements and findings as TSV and JSON."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, TextIO

from placer import __version__
from placer.classify.results import (
    Finding,
    MixedSegment,
    Placement,
)
from placer.errors import UsageError
from placer.genes.results import Annotation
from placer.io.escaping import write_row
from placer.io.identifiers import make_names_unique
from placer.report.records import (
    READ_COLUMNS,
    Record,
    Result,
    as_record,
    round_optional,
    round_optional_percent,
    serialize_counts,
    serialize_finding,
    serialize_point,
    serialize_scalars,
)
from placer.sequence.records import RANKS

SCHEMA_VERSION = 1
ANNOTATION_COLUMNS = ("genes", "flags", "trimmed", "novel", "novel_confidence")
PLACEMENT_COLUMNS = (
    *("query", "status", "taxon", "rank", "confidence"),
    *("nearest", "nearest_organism", "dssim", "identity", "coverage"),
    *RANKS,
    *("lineage", "strand", "x", "y", "z", "length", "ambiguous", "partial", "mixed"),
    *("neighbours", "verdict", "notes", "source", "position", "database"),
    *("matches", "match_identity", "match_confidence", "not_on_checklist"),
    *("next_species", "next_species_identity", "identical_to"),
    *("same_as", "overlap", "smallest_stretch"),
)
HAPLOTYPE_COLUMNS = ("haplotype", "haplotype_differences", "haplotype_compared")
SAMPLE_COLUMNS = ("library", "sample_reads", "haplotypes")
COUNT_COLUMNS = ("feature_id", "reads")
FINDING_COLUMNS = (
    *("query", "verdict", "rank", "strength", "expected", "taxon", "confidence"),
    *("nearest", "nearest_organism", "identity", "evidence", "source", "position", "database"),
    *("matches", "group", "length", "ambiguous", "overlap", "attention", "line"),
    *ANNOTATION_COLUMNS,
)


def write_json(
    results: Iterable[Result | Annotation], stream: TextIO, *, with_read_support: bool = False
) -> None:
    """Write ``results`` to ``stream`` as one JSON document, flushing one line per result.

    ``with_read_support`` is passed to ``as_record``.
    """
    encode = json.JSONEncoder(check_circular=False).encode
    stream.write(f'{{"schema": {SCHEMA_VERSION}, "placer": "{__version__}", "results": [')
    for index, result in enumerate(results):
        stream.write((",\n" if index else "\n") + encode(as_record(result, with_read_support)))
        stream.flush()
    stream.write("\n]}\n")


def write_tsv(
    results: Iterable[Result],
    stream: TextIO,
    *,
    result_type: type[Result] | None = None,
    with_read_support: bool = False,
    extra_headings: Sequence[str] = (),
) -> None:
    """Write a header and one row for each of ``results`` to ``stream``, flushing each row.

    ``result_type`` selects the columns. It defaults to the type of the first result, or to
    ``Placement`` if there is none. A result of the other type raises ``UsageError``.

    For placements, ``with_read_support`` adds ``READ_COLUMNS``, and each of ``extra_headings``
    (the reference's user-defined columns) adds the nearest neighbour's value. For findings, the
    sample sheet's extra columns come last.
    """
    if result_type is None:
        remaining = iter(results)
        first = next(remaining, None)
        result_type = Finding if isinstance(first, Finding) else Placement
        results = () if first is None else chain([first], remaining)
    if result_type is Finding:
        rows = _iter_finding_rows(_require_type(results, Finding))
    else:
        placements = _require_type(results, Placement)
        rows = _iter_placement_rows(placements, with_read_support, extra_headings)
    for row in rows:
        write_row(stream, row)
        stream.flush()


def _require_type[T](results: Iterable[Result], expected_type: type[T]) -> Iterator[T]:
    """Yield ``results``, raising ``UsageError`` at the first that is not an ``expected_type``."""
    for result in results:
        if not isinstance(result, expected_type):
            raise UsageError(
                f"A TSV file holds one type of result: expected {expected_type.__name__}, "
                f"got {type(result).__name__}."
            )
        yield result


def _iter_placement_rows(
    placements: Iterable[Placement], with_read_support: bool, extra_headings: Sequence[str]
) -> Iterator[Sequence[Any]]:
    """Yield the TSV header, then the cells of each placement as soon as it is available."""
    columns = PLACEMENT_COLUMNS + (READ_COLUMNS if with_read_support else ())
    columns += ANNOTATION_COLUMNS + HAPLOTYPE_COLUMNS
    columns += SAMPLE_COLUMNS if with_read_support else ()
    first = list(islice(remaining := iter(placements), 1))
    sample_names: Sequence[str] = ()
    if first and first[0].counts is not None:
        columns, sample_names = columns + COUNT_COLUMNS, first[0].counts.sample_names
    extra_titles = [f"nearest_{heading}" for heading in extra_headings]
    yield make_names_unique([*columns, *extra_titles, *sample_names])
    for placement in chain(first, remaining):
        cells = _flatten_placement(placement, with_read_support)
        extra = dict(placement.neighbours[0].extra if placement.neighbours else ())
        cells |= serialize_counts(placement)
        counts = dict.fromkeys(sample_names, 0) | cells.get("counts", {})
        yield [
            *map(cells.get, columns),
            *map(extra.get, extra_headings),
            *map(counts.get, sample_names),
        ]


def _iter_finding_rows(findings: Iterable[Finding]) -> Iterator[Sequence[Any]]:
    """Yield the TSV header, which depends on all ``findings``, then the cells of each finding."""
    findings = list(findings)
    records = list(map(serialize_finding, findings))
    headings = list(dict.fromkeys(heading for record in records for heading in record["extra"]))
    yield make_names_unique([*FINDING_COLUMNS, *headings])
    for finding, record in zip(findings, records, strict=True):
        cells = record | {
            **_flatten_annotations(finding),
            "matches": "; ".join(match["species"] for match in record["matches"]),
            "group": "; ".join(record["group"]),
            "attention": "yes" if record["attention"] else "no",
        }
        yield [*map(cells.get, FINDING_COLUMNS), *map(record["extra"].get, headings)]


def _flatten_annotations(result: Result) -> Record:
    """Return the TSV cells of ``result`` for ANNOTATION_COLUMNS."""
    trimmed, novel = result.trimmed, result.novel
    return {
        "genes": "; ".join([gene.name for gene in result.genes]),
        "flags": "; ".join(result.flags),
        "trimmed": trimmed and f"{trimmed.start}..{trimmed.end}",
        "novel": novel and novel.rank,
        "novel_confidence": novel and round(novel.confidence, 4),
    }


def _flatten_placement(placement: Placement, with_read_support: bool) -> Record:
    """Return the TSV cells of ``placement`` by column name. Absent keys are blank cells."""
    matches = placement.matches
    cells = serialize_scalars(placement, with_read_support) | {
        **(serialize_point(placement) or {}),
        **_flatten_annotations(placement),
        **{call.rank: call.name for call in placement.lineage if call.rank},
        "lineage": "; ".join([call.name for call in placement.lineage]),
        "partial": "yes" if placement.partial else "no",
        "mixed": "; ".join(map(_format_segment, placement.mixed)),
        "neighbours": "; ".join(placement.neighbour_ids),
        "notes": " ".join(placement.notes),
        "matches": "; ".join([match.species for match in matches]),
        "not_on_checklist": "; ".join(
            [match.species for match in matches if match.listed is False]
        ),
        "identical_to": "; ".join(placement.identical_to),
    }
    if placement.library:
        cells["library"], cells["sample_reads"] = placement.library.value, placement.sample_reads
        cells["haplotypes"] = len(placement.support.haplotypes) if placement.support else 0
    for nearest in placement.neighbours[:1]:
        cells["nearest"], cells["nearest_organism"] = nearest.accession, nearest.organism
        cells["dssim"], cells["identity"] = (
            round_optional(nearest.dssim, 6),
            round_optional_percent(nearest.identity),
        )
        cells["coverage"] = round_optional_percent(nearest.coverage, 2)
    for best in matches[:1]:
        cells["match_identity"] = round_optional_percent(best.identity)
        cells["match_confidence"] = round_optional(best.confidence, 4)
    if haplotype := placement.haplotype:
        cells["haplotype"], cells["haplotype_compared"] = haplotype.status, haplotype.compared
        cells["haplotype_differences"] = haplotype.differences
    if next_species := placement.next_species:
        cells["next_species"] = next_species.species
        cells["next_species_identity"] = round_optional_percent(next_species.identity)
    return cells


def _format_segment(segment: MixedSegment) -> str:
    """Return ``segment`` as ``contig:start..end taxon``, omitting the contig if it has none."""
    contig = f"{segment.contig}:" if segment.contig else ""
    return f"{contig}{segment.start}..{segment.end} {segment.taxon}"
