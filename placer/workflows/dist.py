"""Compute the pairwise DSSIM of a set of genomes, without a database."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple, TextIO

import numpy as np
from numpy.typing import NDArray

from placer.builder.ingest import describe_unusable
from placer.errors import InputError
from placer.io.escaping import NEWICK_RESERVED_PATTERN, replace_control_characters, write_row
from placer.io.identifiers import is_accession, make_names_unique, make_query_labels, strip_version
from placer.io.sequences import Input, read_genomes
from placer.maps.cgr import check_kmer_length, compute_cgr, require_cgr_kmer
from placer.maps.tiles import compute_distance_matrix
from placer.parallel import resolve_thread_count
from placer.progress import Progress, ignore_progress
from placer.search.orientation import choose_reversals, compute_sketches, validate_strand
from placer.sequence.collection import Sequences
from placer.sequence.encoding import reverse_complement
from placer.sequence.records import Genome, Unusable
from placer.store.manifest import StrandMode

MAX_GENOMES = 20_000
"""The matrix is held in memory: 1.6 GB at this size."""
_PHYLIP_NAME_WIDTH = 10
"""PHYLIP takes exactly this many bytes of a row as its name."""


@dataclass(frozen=True)
class Distances:
    """A square DSSIM matrix, in input order."""

    ids: tuple[str, ...]
    """A duplicate id is followed by its file and position."""
    matrix: NDArray[np.float32]
    reverse_complemented: tuple[str, ...]
    """The ids of the genomes that were reverse-complemented to match their relatives."""
    skipped: tuple[Unusable, ...]

    def write_tsv(self, stream: TextIO) -> None:
        """Write the matrix to ``stream``, with the ids in the first row and column."""
        write_row(stream, ["id", *self.ids])
        for id, cells in zip(self.ids, self._format_rows(), strict=True):
            write_row(stream, [id, *cells])

    def write_phylip(self, stream: TextIO, relaxed: bool = False) -> None:
        """Write a square PHYLIP matrix to ``stream``, with ``list_phylip_names(relaxed)``."""
        stream.write(f"{len(self.ids)}\n")
        for name, cells in zip(self.list_phylip_names(relaxed), self._format_rows(), strict=True):
            stream.write(f"{name:<{_PHYLIP_NAME_WIDTH}} {' '.join(cells)}\n")

    def list_phylip_names(self, relaxed: bool = False) -> list[str]:
        """Return unique names, with ``_`` for characters that Newick labels forbid.

        Unless ``relaxed``, each fits PHYLIP's ten characters: a longer accession loses its version,
        and any other name is truncated to end in ``~`` and its row number.
        """
        names = make_names_unique(
            NEWICK_RESERVED_PATTERN.sub("_", replace_control_characters(id)) for id in self.ids
        )
        if relaxed:
            return names
        names = [re.sub("[^!-}]", "_", name) for name in names]
        names = [
            strip_version(candidate)
            if len(candidate) > _PHYLIP_NAME_WIDTH and is_accession(candidate)
            else candidate
            for candidate in names
        ]
        name_counts = Counter(names)
        return [
            name
            if len(name) <= _PHYLIP_NAME_WIDTH and name_counts[name] == 1
            else f"{name[: _PHYLIP_NAME_WIDTH - 1 - len(str(row))]}~{row}"
            for row, name in enumerate(names, 1)
        ]

    def _format_rows(self) -> Iterator[list[str]]:
        return ([f"{value:.6f}" for value in row.tolist()] for row in self.matrix)


class _QueryOrigin(NamedTuple):
    """The fields from which ``make_query_labels`` builds a label."""

    query: str
    source: str
    position: int


def distances(
    inputs: Input | Iterable[Input],
    *,
    k: int = 9,
    strand: StrandMode = "auto",
    per_file: bool = False,
    threads: int | None = None,
    progress: Progress = ignore_progress,
) -> Distances:
    """Return the exact DSSIM between the genomes in ``inputs``: files, directories or Genomes.

    ``k`` is the k-mer length of the CGR. Genomes are oriented as in a database of the same genomes,
    unless ``strand`` is ``as-given``.
    """
    check_kmer_length(k)
    resolve_thread_count(threads)
    validate_strand(strand)
    genomes, skipped = _partition_usable(read_genomes(inputs, per_file=per_file), k, progress)
    is_reverse = np.zeros(len(genomes), np.bool_)
    if strand == "auto":
        sketches = compute_sketches(
            Sequences.from_bytes([genome.sequence for genome in genomes]), threads
        )
        is_reverse = choose_reversals(sketches, [genome.id for genome in genomes])
    images = np.empty((len(genomes), 4**k // 64), np.uint64)
    for image, genome, is_genome_reverse in zip(images, genomes, is_reverse, strict=True):
        image[:] = compute_cgr(
            reverse_complement(genome.sequence) if is_genome_reverse else genome.sequence, k
        )
    labels = make_query_labels(
        [_QueryOrigin(genome.id, genome.source, genome.position) for genome in genomes]
    )
    ids = tuple(make_names_unique(labels))
    matrix = compute_distance_matrix(images, threads=threads, progress=progress)
    return Distances(ids, matrix, tuple(compress(ids, is_reverse)), tuple(skipped))


def _partition_usable(
    items: Iterable[Genome | Unusable], k: int, progress: Progress
) -> tuple[list[Genome], list[Unusable]]:
    """Return the ``items`` that have a k-mer of length ``k``, and the rest.

    Raise InputError if no genome is usable, or more than ``MAX_GENOMES`` are.
    """
    genomes: list[Genome] = []
    skipped: list[Unusable] = []
    for item in (require_cgr_kmer(item, k) for item in items):
        if isinstance(item, Unusable):
            skipped.append(item)
            continue
        genomes.append(item)
        progress("Reading genomes", len(genomes), None)
        if len(genomes) > MAX_GENOMES:
            raise InputError(
                f"The input holds more than {MAX_GENOMES:,} genomes. Use 'placer build-db', "
                "which keeps the matrix on disk."
            )
    if not genomes:
        reasons = "".join(f"\n  {describe_unusable(unusable)}" for unusable in skipped[:10])
        raise InputError(f"The input holds no usable genome.{reasons}")
    return genomes, skipped
