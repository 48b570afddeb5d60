"""Files for downstream analysis: neighbours as FASTA, and a Kraken report."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import TextIO

from placer.classify.results import Placement
from placer.io.escaping import replace_control_characters
from placer.io.identifiers import make_names_unique, make_query_labels
from placer.io.outputs import DataFile, StrPath, open_text_output
from placer.io.writers import write_fasta
from placer.report.tree_files import sanitize_tip_name
from placer.sequence.encoding import reverse_complement
from placer.sequence.records import CONTIG_BREAK, Genome, Lineage, Taxon
from placer.store.reference import Reference
from placer.taxonomy.completion import identify_taxon
from placer.workflows.placement_source import check_sources_not_overwritten, open_matching_reference

_MIN_SYNTHETIC_TAXID = 1_000_000_000  # far above NCBI's taxids, to avoid collisions


def write_neighbours(
    placements: Iterable[Placement],
    path: StrPath,
    db: StrPath | Reference | None = None,
    *,
    with_queries: bool = False,
) -> None:
    """Write the neighbours of ``placements`` to ``path`` as FASTA, on their query's input strand.

    ``db`` is the database that produced ``placements``. Each genome is written once per strand
    needed; the second strand is named ``ID_reversed``. ``with_queries`` writes the queries first,
    and orients them and their neighbours to a common strand.
    """
    batch, output = list(placements), DataFile(path, "neighbours")
    reference = open_matching_reference(db, batch)
    check_sources_not_overwritten(output, batch, reference.path)
    records: list[tuple[str, str, bytes]] = []
    labels_by_oriented_row: dict[tuple[int, bool], list[str]] = defaultdict(list)
    is_reverse_by_row: dict[int, bool] = {}
    for label, placement in zip(make_query_labels(batch), batch, strict=True):
        should_reverse = (
            _should_reverse_query(placement, is_reverse_by_row)
            if with_queries
            else placement.strand == "-"
        )
        for neighbour in placement.neighbours:
            labels_by_oriented_row[neighbour.row, should_reverse == neighbour.same_strand].append(
                label
            )
            is_reverse_by_row.setdefault(neighbour.row, should_reverse == neighbour.same_strand)
        if with_queries and placement.sequence:
            strand_note = (
                ", reverse-complemented" if should_reverse != (placement.strand == "-") else ""
            )
            sequence = (
                reverse_complement(placement.sequence) if should_reverse else placement.sequence
            )
            records.append((sanitize_tip_name(label), f"[query{strand_note}]", sequence))

    ids = [
        reference.ids[row] + ("" if is_reverse == is_reverse_by_row[row] else "_reversed")
        for row, is_reverse in labels_by_oriented_row
    ]
    names = make_names_unique([*ids, *(name for name, _, _ in records)])[len(ids) :]
    with open_text_output(output) as stream:
        for name, (_, description, sequence) in zip(names, records, strict=True):
            _write_contigs(stream, name, description, sequence)
        for name, ((row, is_reverse), labels) in zip(
            ids, labels_by_oriented_row.items(), strict=True
        ):
            description = f"{reference.organisms[row]} [near {', '.join(labels)}]".lstrip()
            sequence = reference.sequence(row)
            _write_contigs(
                stream, name, description, reverse_complement(sequence) if is_reverse else sequence
            )


def _should_reverse_query(placement: Placement, is_reverse_by_row: dict[int, bool]) -> bool:
    """Return whether to reverse-complement ``placement.sequence`` to match a neighbour's strand.

    ``is_reverse_by_row`` gives the output strand of the references already selected. The nearest of
    those decides, or else the nearest neighbour.
    """
    relatives = [
        neighbour for neighbour in placement.neighbours if neighbour.row in is_reverse_by_row
    ] or placement.neighbours
    return bool(relatives) and relatives[0].same_strand == is_reverse_by_row.get(
        relatives[0].row, False
    )


def _write_contigs(stream: TextIO, name: str, description: str, sequence: bytes) -> None:
    """Write one FASTA record per contig of ``sequence``, numbering ``name`` if there are
    several.
    """
    contigs = sequence.split(CONTIG_BREAK)
    for contig_number, contig in enumerate(contigs, 1):
        suffix = f"_contig{contig_number}" if len(contigs) > 1 else ""
        write_fasta(stream, Genome(name + suffix, contig, description))


def write_kraken(
    placements: Iterable[Placement], path: StrPath, db: StrPath | Reference | None = None
) -> None:
    """Write the counts of the calls in ``placements`` to ``path`` in Kraken's report format.

    A query counts as its reads if it has ``counts``, and otherwise as one.
    Unplaced and failed queries are unclassified. A genus or higher taxon has NCBI's taxid, and a
    species has that of its records in ``db``, the database that produced ``placements``. Unknown
    taxids are synthetic, from a hash of the lineage.
    """
    batch = list(placements)
    check_sources_not_overwritten(path, batch)
    calls = [
        tuple(Taxon(call.rank, call.name) for call in placement.lineage) for placement in batch
    ]
    direct_counts, clade_counts = Counter[Lineage](), Counter[Lineage]()
    for call, placement in zip(calls, batch, strict=True):
        direct_counts[call] += 1 if placement.counts is None else placement.counts.total
    for call, count in (+direct_counts).items():
        clade_counts.update({call[:depth]: count for depth in range(1, len(call) + 1)})
    total = direct_counts.total()
    children: dict[Lineage, list[Lineage]] = defaultdict(list)
    for lineage, _ in clade_counts.most_common():
        children[lineage[:-1]].append(lineage)

    def format_row(
        clade_count: int, direct_count: int, rank_code: str, taxid: int, name: str
    ) -> str:
        percent = 100 * clade_count / max(total, 1)
        return f"{percent:6.2f}\t{clade_count}\t{direct_count}\t{rank_code}\t{taxid}\t{name}"

    species_taxids = {} if db is None else _find_species_taxids(batch, db)
    taxids: set[int] = set()

    def iter_subtree_rows(
        parent: Lineage, rank_letter: str, depth_below_rank: int
    ) -> Iterator[str]:
        """Yield the report lines of the descendants of ``parent``, depth first."""
        for lineage in children[parent]:
            rank, name = lineage[-1]
            code = (rank[0].upper(), 0) if rank else (rank_letter, depth_below_rank + 1)
            names = ";".join(taxon.name for taxon in lineage)
            entry = identify_taxon(lineage)
            taxid = entry.taxid if entry else species_taxids.get(name, 0)
            if not taxid or taxid in taxids:
                taxid = _MIN_SYNTHETIC_TAXID + zlib.crc32(names.encode()) % _MIN_SYNTHETIC_TAXID
            while taxid in taxids:
                taxid += 1
            taxids.add(taxid)
            label = "  " * len(lineage) + replace_control_characters(name)
            yield format_row(
                clade_counts[lineage],
                direct_counts[lineage],
                f"{code[0]}{code[1] or ''}",
                taxid,
                label,
            )
            yield from iter_subtree_rows(lineage, *code)

    unclassified = format_row(direct_counts[()], direct_counts[()], "U", 0, "unclassified")
    root = format_row(total - direct_counts[()], 0, "R", 1, "root")
    with open_text_output(path) as stream:
        stream.writelines(
            f"{line}\n" for line in (unclassified, root, *iter_subtree_rows((), "R", 0))
        )


def _find_species_taxids(batch: list[Placement], db: StrPath | Reference) -> dict[str, int]:
    """Return the stored taxid of each neighbour in ``batch`` whose organism is a species."""
    reference = open_matching_reference(db, batch)
    return {
        neighbour.organism: taxid
        for placement in batch
        for neighbour in placement.neighbours
        if neighbour.lineage[-1:] == (Taxon("species", neighbour.organism),)
        and (taxid := reference.taxids[neighbour.row])
    }
