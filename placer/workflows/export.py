"""Export a database, or selected taxa, for another database or another classifier."""

import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain, count
from pathlib import Path
from typing import TextIO

import numpy as np
from numpy.typing import NDArray
from xopen import xopen

from placer.builder.open_database import open_records, open_reference
from placer.errors import UsageError
from placer.io.escaping import write_row
from placer.io.lineages import get_name_at_rank, lacks_ranks
from placer.io.outputs import DataFile, StrPath, check_outputs, open_text_output, write_atomically
from placer.io.writers import (
    format_dada2_lineage,
    format_qiime_lineage,
    format_sintax_lineage,
    write_fasta,
    write_taxonomy,
)
from placer.progress import Progress, ignore_progress
from placer.sequence.records import CONTIG_BREAK, RANKS, Columns, Genome, Lineage
from placer.store.reference import Reference
from placer.taxonomy.checklist import match_checklist
from placer.taxonomy.completion import complete_binomials
from placer.taxonomy.members import find_taxon_rows

logger = logging.getLogger(__name__)

FILE_NAMES_BY_FORMAT = {
    "fasta": ("sequences.fasta", "taxonomy.tsv"),
    "tsv": ("taxonomy.tsv",),
    "sintax": ("sintax.fasta",),
    "qiime": ("sequences.fasta", "taxonomy.tsv"),
    "dada2": ("dada2.fasta",),
}
"""The files that each format writes when the output is a directory."""
CONTIG_GAP = b"N" * 100
"""Joins a genome's contigs into one record, as GenBank marks a gap of unknown length."""
MAX_SINTAX_BASES = 50_000
"""vsearch's default --maxseqlength, above which it discards a reference."""
SINTAX_OVERLAP_BASES = 5_000
"""The overlap of a split record's segments, so that any shorter query lies within one."""
_PROGRESS_INTERVAL_RECORDS = 1000
_COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz")


@dataclass(frozen=True)
class Export:
    """The files written, and the number of records in them."""

    files: tuple[Path, ...]
    records: int
    ranks: tuple[str, ...]
    """The levels of a QIIME 2 or DADA2 lineage."""
    missing: tuple[str, ...]
    """The checklist's species that have no record in the database."""


def export(
    path: StrPath,
    db: StrPath | Reference | None = None,
    *,
    format: str = "fasta",
    taxon: str | Sequence[str] = (),
    checklist: StrPath | None = None,
    progress: Progress = ignore_progress,
) -> Export:
    """Write the records of ``db`` in ``taxon`` (default: all) as deposited, and return a summary.

    ``path`` is a file or a directory. The formats ``fasta`` and ``qiime`` also write a table with
    the suffix ``.tsv``. The formats ``sintax``, ``qiime`` and ``dada2`` omit unlabelled records.
    """
    if format not in FILE_NAMES_BY_FORMAT:
        raise UsageError(
            f"format must be one of {', '.join(FILE_NAMES_BY_FORMAT)}, not {format!r}."
        )
    taxa = [taxon] if isinstance(taxon, str) else taxon
    reference = open_reference(db) if taxa else open_records(db)
    lineages, lineage_indices = reference.get_distinct_lineages()
    rows = _select_rows(reference, taxa)
    missing = missing_species(checklist, reference) if checklist else []
    if format not in ("fasta", "tsv"):
        lineages = complete_binomials(lineages)
        is_ranked = np.array([any(taxon.rank for taxon in lineage) for lineage in lineages])
        rows, selected_count = rows[is_ranked[lineage_indices[rows]]], len(rows)
        if not len(rows):
            raise UsageError(f"No record has the ranks that {format} needs. Use --format fasta.")
        if omitted_count := selected_count - len(rows):
            logger.warning(
                f"Omitted {omitted_count:,} of {selected_count:,} records without a ranked taxon."
            )
        if any(lacks_ranks(lineages[index]) for index in np.unique(lineage_indices[rows])):
            logger.warning(
                f"Some lineages have no ranks above the genus, and {format} holds only those."
            )
    present_ranks = {
        taxon.rank for index in np.unique(lineage_indices[rows]) for taxon in lineages[index]
    }
    ranks = (*([rank for rank in RANKS[:2] if rank in present_ranks] or RANKS[1:2]), *RANKS[2:])

    def iter_genomes(stage: str) -> Iterator[Genome]:
        genomes = _iter_export_genomes(reference, rows.tolist(), partial(progress, stage), format)
        for genome, index in zip(genomes, lineage_indices[rows].tolist(), strict=True):
            lineage = lineages[index]
            yield genome if lineage == genome.lineage else replace(genome, lineage=lineage)

    files = _resolve_output_files(path, format, [reference.path, checklist])
    with ExitStack() as stack:
        streams = [stack.enter_context(_open_output(file)) for file in files]
        if format != "tsv":
            format_header, split_count = _create_header_formatter(format, ranks), 0
            for genome in iter_genomes("Writing sequences"):
                joined = replace(genome, sequence=genome.sequence.replace(CONTIG_BREAK, CONTIG_GAP))
                segments = _split_for_sintax(joined) if format == "sintax" else [joined]
                split_count += len(segments) > 1
                for segment in segments:
                    write_fasta(streams[0], Genome(format_header(segment), segment.sequence))
            if split_count:
                logger.warning(
                    f"Split {split_count:,} record(s) into overlapping segments, because vsearch "
                    f"discards references over {MAX_SINTAX_BASES:,} bases."
                )
        if format in ("fasta", "tsv"):
            extra_headings = _order_extra_headings(reference.extras[row] for row in rows.tolist())
            write_taxonomy(streams[-1], iter_genomes("Writing the table"), extra_headings)
        elif format == "qiime":
            format_lineage = cache(partial(format_qiime_lineage, ranks=ranks))
            write_row(streams[1], ["Feature ID", "Taxon"])
            for genome in iter_genomes("Writing the table"):
                streams[1].write(f"{genome.id}\t{format_lineage(genome.lineage)}\n")
    return Export(tuple(map(Path, files)), len(rows), ranks, tuple(missing))


def missing_species(checklist: StrPath, db: StrPath | Reference | None = None) -> list[str]:
    """Return the species in the file ``checklist`` that have no record in ``db``, in file order."""
    lineages, _ = open_records(db).get_distinct_lineages()
    present_species = {get_name_at_rank(lineage, "species") for lineage in lineages}
    return [name for name in match_checklist(checklist, lineages) if name not in present_species]


def _select_rows(reference: Reference, taxa: Sequence[str]) -> NDArray[np.intp]:
    """Return the ascending rows that belong to any of ``taxa``, or all rows if it is empty."""
    if not taxa:
        return np.arange(len(reference))
    tree, leaves = reference.classifier.tree, reference.classifier.leaves
    return np.unique(
        np.concatenate(
            [find_taxon_rows(name, tree, leaves, reference.lineages)[1] for name in taxa]
        )
    )


def _resolve_output_files(
    path: StrPath, format: str, inputs: list[StrPath | None]
) -> list[DataFile]:
    """Return the guarded output files of ``format`` at ``path``; none may overwrite ``inputs``.

    If the format has two files, a new ``path`` without a suffix is created as a directory.
    """
    target, names = Path(path), FILE_NAMES_BY_FORMAT[format]
    is_new_directory = not target.exists() and (
        os.fspath(path).endswith(os.sep) or (len(names) > 1 and not target.suffix)
    )
    if is_new_directory:
        check_outputs([target], inputs)
        target.mkdir()
    if target.is_dir():
        paths = [target / name for name in names]
    elif len(names) == 1:
        paths = [target]
    else:
        uncompressed_path = (
            target.with_suffix("") if target.suffix in _COMPRESSION_SUFFIXES else target
        )
        if uncompressed_path.suffix in ("", ".tsv"):
            raise UsageError(
                f"{format} writes two files. Give a directory, or a name such as lib.fasta."
            )
        paths = [target, uncompressed_path.with_suffix(".tsv")]
    files = [DataFile(file, "export") for file in paths]
    check_outputs(files, inputs)
    return files


@contextmanager
def _open_output(file: DataFile) -> Iterator[TextIO]:
    """Yield a text stream that replaces ``file`` atomically, compressed according to its suffix."""
    if Path(file).suffix in _COMPRESSION_SUFFIXES:
        with (
            write_atomically(file) as temporary_path,
            xopen(temporary_path, "wt", errors="replace", newline="") as stream,
        ):
            yield stream
    else:
        with open_text_output(file) as stream:
            yield stream


def _order_extra_headings(extras: Iterable[Columns]) -> list[str]:
    """Return the distinct headings in ``extras``, ordered by the rows with the most columns."""
    layouts = dict.fromkeys(tuple(dict(columns)) for columns in extras)
    longest_first = sorted(layouts, key=len, reverse=True)
    return [*dict.fromkeys(chain(*longest_first))]


def _split_for_sintax(genome: Genome) -> list[Genome]:
    """Return overlapping segments of ``genome``, of up to MAX_SINTAX_BASES, as ``id:start-end``.

    A shorter genome is returned unchanged. Coordinates are 1-based and inclusive.
    """
    length = len(genome.sequence)
    if length <= MAX_SINTAX_BASES:
        return [genome]
    starts = range(0, length - SINTAX_OVERLAP_BASES, MAX_SINTAX_BASES - SINTAX_OVERLAP_BASES)
    spans = [(start, min(start + MAX_SINTAX_BASES, length)) for start in starts]
    return [
        replace(genome, id=f"{genome.id}:{start + 1}-{end}", sequence=genome.sequence[start:end])
        for start, end in spans
    ]


def _create_header_formatter(format: str, ranks: Sequence[str]) -> Callable[[Genome], str]:
    """Return a function that gives a genome's FASTA header in ``format``."""
    if format == "sintax":
        format_sintax = cache(format_sintax_lineage)
        return lambda genome: f"{genome.id};{format_sintax(genome.lineage)}"
    if format == "dada2":
        format_dada2: Callable[[Lineage], str] = cache(partial(format_dada2_lineage, ranks=ranks))
        return lambda genome: format_dada2(genome.lineage)
    return lambda genome: genome.id if format == "qiime" else f"{genome.id} {genome.organism}"


def _iter_export_genomes(
    reference: Reference, rows: list[int], progress: Callable[[int, int], None], format: str
) -> Iterator[Genome]:
    """Yield the records in ``rows``, with unique ids that are valid in a FASTA header.

    The format ``tsv`` has no FASTA file, so it keeps the ids unchanged.
    """
    invalid_characters = re.compile(r"[\s;]" if format == "sintax" else r"\s")
    assigned_ids: set[str] = set()
    for done_count, row in enumerate(rows):
        if done_count % _PROGRESS_INTERVAL_RECORDS == 0:
            progress(done_count, len(rows))
        genome = reference.genome(row)
        if format != "tsv" and (safe_id := invalid_characters.sub("_", genome.id)) != genome.id:
            candidate_ids = (
                f"{safe_id}_{number}" if number > 1 else safe_id for number in count(1)
            )
            genome = replace(
                genome,
                id=next(
                    id for id in candidate_ids if id not in assigned_ids and id not in reference.ids
                ),
            )
            assigned_ids.add(genome.id)
        yield genome
