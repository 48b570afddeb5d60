"""Convert placements, findings and annotations to the dictionaries of the JSON output."""

from typing import Any

from placer.classify.results import (
    Call,
    Finding,
    Haplotype,
    MixedSegment,
    Neighbour,
    Placement,
    SpeciesMatch,
)
from placer.genes.results import Annotation
from placer.io.identifiers import make_names_unique
from placer.workflows.messages import round_percent

READ_COLUMNS = ("reads", "share", "depth")

Result = Placement | Finding
Record = dict[str, Any]
"""JSON-compatible values by output key."""


def as_record(result: Result | Annotation, with_read_support: bool = False) -> Record:
    """Return a placement, finding or annotation as one element of the JSON's ``results``.

    With ``with_read_support``, a placement that has no reads gets zeros for ``READ_COLUMNS``.
    """
    if isinstance(result, Finding):
        return serialize_finding(result)
    if isinstance(result, Annotation):
        return _serialize_gene_annotation(result)
    return _serialize_placement(result, with_read_support)


def _serialize_gene_annotation(annotation: Annotation) -> Record:
    """Return the JSON record of a result of ``annotate``."""
    return {
        "query": annotation.query,
        "status": "failed" if annotation.error else "annotated",
        "genes": [gene._asdict() for gene in annotation.genes],
        "flags": [flag.value for flag in annotation.flags],
        "notes": [annotation.error] if annotation.error else list(annotation.notes),
        "length": annotation.length,
        "clade": annotation.clade,
        "genetic_code": annotation.genetic_code,
        "source": annotation.source,
        "position": annotation.position,
    }


def serialize_finding(finding: Finding) -> Record:
    """Return the JSON record of ``finding``. Repeated extra headings get numeric suffixes."""
    call = finding.call
    headings = make_names_unique(heading for heading, _ in finding.extra)
    return {
        "query": finding.query,
        "source": finding.source,
        "position": finding.position,
        "database": finding.database,
        "verdict": finding.verdict,
        "evidence": finding.evidence,
        "rank": finding.rank,
        "strength": finding.strength,
        "expected": finding.expected,
        "nearest": finding.nearest,
        "nearest_organism": finding.nearest_organism,
        "identity": finding.identity,
        "mixed": list(map(_serialize_segment, finding.mixed)),
        "matches": list(map(_serialize_match, finding.matches)),
        "length": finding.length,
        "ambiguous": round(finding.ambiguous, 6),
        "overlap": finding.overlap,
        "extra": dict(zip(headings, (cell for _, cell in finding.extra), strict=True)),
        "line": finding.line,
        "group": list(finding.group),
        "attention": finding.attention,
        "taxon": call and call.name,
        "confidence": call and call.confidence,
        **_serialize_annotations(finding),
    }


def _serialize_placement(placement: Placement, with_read_support: bool) -> Record:
    """Return the JSON record of ``placement``: its scalar values and its nested ones."""
    next_species, haplotype = placement.next_species, placement.haplotype
    return serialize_scalars(placement, with_read_support) | {
        "lineage": [_serialize_call(call) for call in placement.lineage],
        "uncalled": [_serialize_call(call) for call in placement.uncalled],
        "map": serialize_point(placement),
        "neighbours": [_serialize_neighbour(neighbour) for neighbour in placement.neighbours],
        "mixed": [_serialize_segment(segment) for segment in placement.mixed],
        "notes": list(placement.notes),
        "matches": [_serialize_match(match) for match in placement.matches],
        "next_species": next_species
        and {
            "species": next_species.species,
            "identity": round_optional_percent(next_species.identity),
            "compared": next_species.compared,
        },
        "identical_to": list(placement.identical_to),
        "haplotype": haplotype
        and {
            "status": haplotype.status,
            "accession": haplotype.accession,
            "differences": haplotype.differences,
            "compared": haplotype.compared,
            "species": list(haplotype.species),
        },
        **_serialize_annotations(placement),
        **(_serialize_sample(placement) if with_read_support or placement.library else {}),
        **serialize_counts(placement),
    }


def serialize_counts(placement: Placement) -> Record:
    """Return COUNT_COLUMNS and the reads by sample, or nothing if ``placement`` has no counts."""
    if (counts := placement.counts) is None:
        return {}
    feature_id = counts.feature_id or placement.query
    return {"feature_id": feature_id, "reads": counts.total, "counts": counts.to_dict()}


def _serialize_sample(placement: Placement) -> Record:
    """Return the JSON values of ``placement``, a result of ``skim``, for SAMPLE_COLUMNS."""
    haplotypes = placement.support.haplotypes if placement.support else ()
    return {
        "library": placement.library and placement.library.value,
        "sample_reads": placement.sample_reads,
        "haplotypes": list(map(_serialize_haplotype, haplotypes)),
    }


def _serialize_haplotype(haplotype: Haplotype) -> Record:
    return {
        "sequence": haplotype.sequence.decode(),
        "reads": haplotype.reads,
        "nearest": haplotype.nearest,
        "identity": round_optional_percent(haplotype.identity),
        "identical_to": list(haplotype.identical_to),
    }


def _serialize_annotations(result: Result) -> Record:
    """Return the JSON values that placements and findings share for ANNOTATION_COLUMNS."""
    novel = result.novel
    return {
        "genes": [gene._asdict() for gene in result.genes],
        "flags": [flag.value for flag in result.flags],
        "trimmed": result.trimmed and result.trimmed._asdict(),
        "novel": novel and {"rank": novel.rank, "confidence": round(novel.confidence, 4)},
    }


def _serialize_match(match: SpeciesMatch) -> Record:
    """Return the JSON record of ``match``, which has ``listed`` only if a checklist was given."""
    record = {
        "species": match.species,
        "identity": round_optional_percent(match.identity),
        "confidence": round_optional(match.confidence, 4),
        "compared": match.compared,
    }
    return record if match.listed is None else record | {"listed": match.listed}


def _serialize_segment(segment: MixedSegment) -> Record:
    """Return the JSON record of ``segment``."""
    return {
        "start": segment.start,
        "end": segment.end,
        "contig": segment.contig,
        "offset": segment.offset,
        "taxon": segment.taxon,
        "rank": segment.rank,
        "accession": segment.accession,
        "identity": round_optional_percent(segment.identity, 2),
        "host_identity": round_optional_percent(segment.host_identity, 2),
    }


def serialize_scalars(placement: Placement, with_read_support: bool) -> Record:
    """Return the values of ``placement`` that JSON and TSV share, in JSON key order.

    Nested values are None, for the caller to fill in.
    """
    call, support = placement.call, placement.support
    record = {
        "query": placement.query,
        "status": placement.status,
        "taxon": call and call.name,
        "rank": call and call.rank,
        "confidence": call and round_optional(call.confidence, 4),
        "verdict": placement.verdict,
        "lineage": None,
        "uncalled": None,
        "strand": placement.strand,
        "map": None,
        "neighbours": None,
        "mixed": None,
        "length": placement.length,
        "ambiguous": round_optional(placement.ambiguous, 6),
        "partial": placement.partial,
        "notes": None,
        "source": placement.source,
        "position": placement.position,
        "database": placement.database,
        "matches": None,
        "next_species": None,
        "identical_to": None,
        "same_as": placement.same_as,
        "overlap": placement.overlap,
        "smallest_stretch": placement.smallest_stretch,
    }
    if support:
        share, depth = round_optional(support.share, 6), round_optional(support.depth, 3)
        return record | {"reads": support.reads, "share": share, "depth": depth}
    return record | dict.fromkeys(READ_COLUMNS, 0) if with_read_support else record


def serialize_point(placement: Placement) -> Record | None:
    """Return the x, y and z of ``placement``, or None if it has no map position."""
    point = placement.map
    return point and {
        axis: round_optional(coordinate, 6) for axis, coordinate in zip("xyz", point, strict=True)
    }


def _serialize_call(call: Call) -> Record:
    return {"rank": call.rank, "name": call.name, "confidence": round_optional(call.confidence, 4)}


def _serialize_neighbour(neighbour: Neighbour) -> Record:
    return {
        "accession": neighbour.accession,
        "organism": neighbour.organism,
        "dssim": round_optional(neighbour.dssim, 6),
        "identity": round_optional_percent(neighbour.identity),
        "coverage": round_optional_percent(neighbour.coverage, 2),
        "score": round_optional(neighbour.score, 6),
        "same_strand": neighbour.same_strand,
        "taxonomy": {rank: name for rank, name in neighbour.lineage if rank},
        "extra": dict(neighbour.extra),
    }


def round_optional_percent(value: float | None, digits: int = 3) -> float | None:
    """Return ``value`` rounded to ``digits`` decimal places but never up to 100, or None."""
    return None if value is None else round_percent(value, digits)


def round_optional(value: float | None, digits: int) -> float | None:
    return None if value is None else round(float(value), digits)
