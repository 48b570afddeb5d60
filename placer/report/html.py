"""The HTML report of placements: a table of the queries, and the evidence for each."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

from placer.classify.results import Call, Placement, SpeciesMatch
from placer.io.outputs import StrPath
from placer.parallel import map_in_threads
from placer.phylogeny.tree import Branch
from placer.progress import Progress, ignore_progress
from placer.report import page, wording
from placer.report.alignments import serialize_evidence
from placer.report.composition import build_composition
from placer.report.methods import format_methods
from placer.report.page import Cell, Column, Entry, HtmlTable, PageData
from placer.report.paths import strip_directories
from placer.sequence.records import RANKS
from placer.store.reference import Reference
from placer.workflows.map import DistanceMap, compute_query_image, find_nearest_genome
from placer.workflows.messages import (
    abbreviate_species,
    format_confidence,
    format_identity,
    format_list,
    format_segment_note,
)
from placer.workflows.placement_source import check_sources_not_overwritten, open_matching_reference
from placer.workflows.query_context import QueryContext
from placer.workflows.trees import align_query

logger = logging.getLogger(__name__)

MAX_QUERIES_WITH_IMAGES = 2_000
"""With more whole-genome queries than this, CGR images are omitted to limit the file size."""
MAX_QUERIES_WITH_TREES = 500
"""A barcode's tree takes longer than its classification, so larger batches have none."""

_TAGS_BY_SEVERITY = ("failed", "unplaced", "mixed", "partial", "placed")


def write_report(
    placements: Iterable[Placement],
    path: StrPath,
    db: StrPath | Reference | None = None,
    *,
    rank_by: str | None = None,
    strand: str | None = None,
    min_confidence: float | None = None,
    full_alignments: bool = False,
    threads: int | None = None,
    progress: Progress = ignore_progress,
) -> None:
    """Write ``placements`` to ``path`` as one offline HTML file.

    ``db`` is the database that produced them. The file contains no directory names, and names only
    the references that it shows. Of the sequences, it has only the bases at differing columns,
    unless ``full_alignments``. Pass the ``rank_by``, ``strand`` and ``min_confidence`` that were
    used, to have the methods paragraph state them.
    """
    original_placements = list(placements)
    reference = open_matching_reference(db, original_placements)
    check_sources_not_overwritten(path, original_placements, reference.path)
    batch = strip_directories(original_placements)
    labels = _make_unique_labels(batch)
    context = QueryContext(reference)
    clades = []
    for clade in context.build_clade_maps(batch, threads):
        clades.append(clade)
        progress("Mapping clades", len(clades), None)

    extras = {
        neighbour.row: neighbour.extra for placement in batch for neighbour in placement.neighbours
    }
    rows = sorted({*extras, *(row for distance_map, _ in clades for row in distance_map.rows)})
    genome_index_by_row = {row: index for index, row in enumerate(rows)}
    queries = []
    has_trees = len(batch) <= MAX_QUERIES_WITH_TREES
    if not has_trees:
        logger.info(
            f"A report of over {MAX_QUERIES_WITH_TREES:,} queries leaves out the trees; "
            "--newick writes them."
        )

    def compute_panels(placement: Placement) -> PageData:
        """Return the alignment and the tree of ``placement``."""
        panels = serialize_evidence(placement, reference, full_alignments)
        return panels | _serialize_tree(placement, reference) if has_trees else panels

    all_panels = map_in_threads(compute_panels, batch, threads)
    for label, placement, panels in zip(labels, batch, all_panels, strict=True):
        queries.append(_serialize_query(label, placement, genome_index_by_row) | panels)
        queries[-1]["distributions"] = [
            asdict(distribution) for distribution in context.get_distance_distributions(placement)
        ]
        progress("Writing the report", len(queries), len(batch))
    for plot_index, (distance_map, query_indices) in enumerate(clades):
        for index, (_, point) in zip(query_indices, distance_map.queries, strict=True):
            queries[index]["clade"] = {"plot": plot_index, "position": _serialize_position(point)}

    def serialize_map(distance_map: DistanceMap) -> PageData:
        """Return the 2D plot data, with each point's genome index, or -1 if it is unnamed."""
        genome_indices = [genome_index_by_row.get(row, -1) for row in distance_map.rows]
        return page.serialize_plot(distance_map, axis_count=2) | {"genomes": genome_indices}

    whole_map = context.build_whole_map(rows) if any(placement.map for placement in batch) else None
    table = _build_table(labels, batch)
    images = _encode_images(batch, reference, genome_index_by_row, threads)
    data = {
        "queriesWithImages": list(images["queries"]),
        "entries": table.serialize_entries(),
        "genomes": page.serialize_genomes(reference, rows, extras),
        "wholeMap": whole_map and serialize_map(whole_map),
        "clades": [serialize_map(distance_map) for distance_map, _ in clades],
        "queries": queries,
    }
    size = wording.format_count(len(reference), "sequence")
    page.write_page(
        "report.html",
        path,
        data,
        images,
        title=labels[0]
        if len(labels) == 1
        else wording.format_count(len(labels), "query", "queries"),
        summary=f"{wording.format_status_counts(batch)} "
        f"Reference: {size}, version {reference.version}.",
        warning=reference.is_starter and wording.format_starter_warning(len(reference)),
        composition=build_composition(batch),
        table=table,
        k=reference.k,
        methods=format_methods(batch, reference, rank_by, strand, min_confidence),
    )


def _make_unique_labels(batch: Sequence[Placement]) -> list[str]:
    """Return a label for each placement in ``batch``, with ``(1 of 2)`` appended to duplicates."""
    labels = wording.make_query_labels(batch)
    total_counts, seen_counts = Counter(labels), Counter[str]()
    for index, label in enumerate(labels):
        seen_counts[label] += 1
        if total_counts[label] > 1:
            labels[index] = f"{label} ({seen_counts[label]} of {total_counts[label]})"
    return labels


def _build_table(labels: list[str], batch: Sequence[Placement]) -> HtmlTable:
    """Return the summary table, with one row for each of ``labels`` and ``batch``."""
    entries = []
    for label, placement in zip(labels, batch, strict=True):
        tags = [
            placement.status,
            *["mixed"] * bool(placement.mixed),
            *["partial"] * placement.partial,
        ]
        nearest = [neighbour.organism for neighbour in placement.neighbours[:1]]
        donors = [
            name for segment in placement.mixed for name in (segment.taxon, segment.accession)
        ]
        names = [placement.query, *page.get_search_names(placement), *nearest, *donors]
        reasons = [] if placement.status == "placed" else [placement.verdict]
        entries.append(Entry(label, names, tags, reasons, placement.source))
    statuses = [
        Cell(entry.tags[0], min(map(_TAGS_BY_SEVERITY.index, entry.tags))) for entry in entries
    ]
    rows = [dict(_iter_cells(placement)) for placement in batch]
    css_classes = {
        **{"Species match": "name", "Call": "name", "Rank": "", "Confidence": "number"},
        **dict.fromkeys(("Reads", "Share", "Depth"), "number"),
        **{"Nearest relative": "name", "Identity": "number", "DSSIM": "number", "Length": "number"},
    }
    columns = [
        Column("Query", "id", list(map(Cell, labels))),
        Column("Status", "tags", statuses),
        *(
            Column(heading, css_class, [row.get(heading, Cell()) for row in rows])
            for heading, css_class in css_classes.items()
        ),
    ]
    return HtmlTable.from_columns(entries, columns, "status")


def _iter_cells(placement: Placement) -> Iterator[tuple[str, Cell]]:
    """Yield (heading, cell) for each non-blank cell in the row of ``placement``."""
    if placement.matches:
        yield "Species match", Cell(_format_matched_species(placement))
    if call := placement.call:
        yield "Call", Cell(call.name)
        yield "Rank", Cell(call.rank or "", RANKS.index(call.rank) if call.rank else None)
        yield "Confidence", Cell(format_confidence(call.confidence), round(call.confidence, 4))
    if support := placement.support:
        sort_keys = support.reads, support.share, support.depth
        cells = map(Cell, wording.format_read_cells(support), sort_keys, strict=True)
        yield from zip(("Reads", "Share", "Depth"), cells, strict=True)
    for nearest in placement.neighbours[:1]:
        yield "Nearest relative", Cell(nearest.organism or nearest.accession)
        if nearest.identity is not None:
            yield "Identity", Cell(format_identity(nearest.identity), round(nearest.identity, 4))
        if nearest.dssim is not None:
            yield "DSSIM", Cell(wording.format_dssim(nearest.dssim), round(nearest.dssim, 4))
    if placement.length:
        yield "Length", Cell(f"{placement.length:,}", placement.length)


def _format_matched_species(placement: Placement) -> str:
    """Return the matched species of ``placement``, as in ``Bos taurus or B. indicus``."""
    names = abbreviate_species([match.species for match in placement.matches])
    return format_list(names, "or", "other species")


def _serialize_query(
    label: str, placement: Placement, genome_index_by_row: dict[int, int]
) -> PageData:
    """Return the data that report.js displays for ``placement``.

    ``genome_index_by_row`` maps a database row to its index in the page's ``genomes``.
    """
    facts = [wording.format_sequence_summary(placement)] if placement.length else []
    if placement.source and placement.support:
        facts += [wording.format_read_support(placement.support), f"from {placement.source}"]
    elif placement.source:
        facts.append(f"record {placement.position} of {placement.source}")
    # An unplaced query shows no taxa, whatever the confidence of its broadest ranks.
    uncalled = placement.uncalled if placement.status == "placed" else ()
    return {
        "label": label,
        "status": placement.status,
        "isFlagged": bool(placement.mixed or placement.flags),
        "verdict": placement.verdict,
        "facts": "; ".join(facts),
        "notes": wording.get_additional_notes(placement),
        "length": placement.length,
        "matches": list(map(_serialize_species_match, placement.matches)),
        "next": placement.next_species and _serialize_species_match(placement.next_species),
        "identical": _format_identical_references(placement),
        "support": _serialize_read_support(placement),
        "lineage": [_serialize_call(call, True) for call in placement.lineage]
        + [_serialize_call(call, False) for call in uncalled],
        "mixed": [
            {
                "from": int(segment.offset + segment.start),
                "to": int(segment.offset + segment.end),
                "sentence": format_segment_note(segment),
            }
            for segment in placement.mixed
        ],
        "relatives": [
            [
                genome_index_by_row[neighbour.row],
                format_identity(neighbour.identity),
                format_identity(neighbour.coverage, 0),
                wording.format_dssim(neighbour.dssim),
                f"{neighbour.score:.3f}",
            ]
            for neighbour in placement.neighbours
        ],
        "position": placement.map and _serialize_position(placement.map),
    }


def _serialize_position(point: Sequence[float]) -> list[float]:
    """Return the x and y of ``point``, rounded to four decimal places."""
    return [round(float(coordinate), 4) for coordinate in point[:2]]


def _serialize_species_match(match: SpeciesMatch) -> PageData:
    """Return ``match`` with its identity and confidence formatted as text."""
    texts = {
        "identity": format_identity(match.identity),
        "confidence": format_confidence(match.confidence),
    }
    return {"species": match.species, "listed": match.listed} | texts


def _format_identical_references(placement: Placement) -> str:
    """Return a sentence on the references identical to the query, or "" if there are none.

    There may be thousands, so only the neighbours are named and the others are counted.
    """
    identical = set(placement.identical_to)
    names = [
        neighbour.accession
        for neighbour in placement.neighbours
        if neighbour.accession in identical
    ]
    unlisted_count = len(identical) - len(names)
    unlisted_phrase = (
        f"{unlisted_count:,} more" if names else wording.format_count(unlisted_count, "reference")
    )
    listed = " and ".join(
        filter(None, [", ".join(names), unlisted_phrase if unlisted_count else ""])
    )
    return listed and f"Identical, wherever both have a base, to {listed}."


def _serialize_read_support(placement: Placement) -> PageData | None:
    """Return the read counts and depth profile of ``placement``, or None if it has no reads."""
    if not (support := placement.support):
        return None
    return dict(
        zip(("reads", "share", "depth"), wording.format_read_cells(support), strict=True)
    ) | {
        "sample": f"{placement.query}\t{placement.source}",
        "organism": _format_matched_species(placement)
        if placement.matches
        else (placement.call.name if placement.call else "not named"),
        "profile": [float(f"{depth:.3g}") for depth in support.profile],
    }


def _serialize_call(call: Call, is_called: bool) -> list[Any]:
    """Return [rank, name, confidence, confidence as text, ``is_called``] for ``call``."""
    confidence = float(call.confidence)
    return [call.rank, call.name, round(confidence, 3), format_confidence(confidence), is_called]


def _encode_images(
    batch: Sequence[Placement],
    reference: Reference,
    genome_index_by_row: dict[int, int],
    threads: int | None,
) -> PageData:
    """Return Base64 CGR images of each query that has a DSSIM, and of its nearest genome.

    ``queries`` is keyed by index in ``batch``, and ``genomes`` by ``genome_index_by_row``.
    """
    nearest_rows = {
        index: row for index, row in enumerate(map(find_nearest_genome, batch)) if row is not None
    }
    if len(nearest_rows) > MAX_QUERIES_WITH_IMAGES:
        logger.info(
            f"A report of over {MAX_QUERIES_WITH_IMAGES:,} genomes leaves out the CGR images."
        )
        nearest_rows = {}
    distinct_rows = sorted(set(nearest_rows.values()))
    query_images = map_in_threads(
        lambda index: page.encode_cgr_png(compute_query_image(batch[index], reference)),
        nearest_rows,
        threads,
    )
    queries = dict(zip(nearest_rows, query_images, strict=True))
    reference_images = map_in_threads(
        lambda row: page.encode_cgr_png(reference.get_images([row])[0]), distinct_rows, threads
    )
    return {
        "queries": queries,
        "genomes": dict(
            zip(map(genome_index_by_row.get, distinct_rows), reference_images, strict=True)
        ),
    }


def _serialize_tree(placement: Placement, reference: Reference) -> PageData:
    """Return the ``tree`` of ``placement`` for charts.js, or nothing if too little aligns.

    Tip 0 is the query, and tip n has the label ``names[n - 1]``.
    """
    if not (alignment := align_query(placement, reference)):
        return {}
    ids, organisms = reference.ids, reference.organisms
    names = [
        f"{organisms[row]} ({ids[row]})" if organisms[row] else ids[row] for row in alignment.rows
    ]
    root = _serialize_branch(alignment.infer_tree())
    return {"tree": {"root": root, "names": names, "hasOutgroup": alignment.has_outgroup}}


def _serialize_branch(branch: Branch) -> list[Any]:
    """Return ``branch`` as [length, tip index] or [length, child branches, support]."""
    length, subtree, support = branch
    if isinstance(subtree, int):
        return [round(length, 5), subtree]
    return [round(length, 5), list(map(_serialize_branch, subtree)), support]
