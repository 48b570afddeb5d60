"""A query prepared for alignment to references, which gives identity, coverage and strand."""

from collections.abc import Iterator, Sequence
from math import floor
from typing import Any, Literal, NamedTuple

import numpy as np

from placer.align.gapped import GappedAlignment, align_gapped
from placer.align.seeds import build_seed_index
from placer.align.ungapped import REVERSE_STRAND, align_ungapped, unpack_bit_planes
from placer.native.jit import jit_kernel
from placer.sequence.arrays import Int64Array
from placer.sequence.canonical import MIN_CIRCULAR_BASES, canonicalize_sequence
from placer.sequence.collection import Sequences
from placer.sequence.encoding import reverse_complement
from placer.sequence.kmers import extract_imputed_kmers, extract_kmers
from placer.sequence.packed import KNOWN
from placer.sequence.records import CONTIG_BREAK

MIN_IDENTITY_COVERAGE = 0.5
"""Identity is reported only if this fraction of the shorter sequence aligns."""
OVERHANG_PENALTY_FACTOR = 0.1
"""Scales the penalty for unaligned bases if each alignment ends where one sequence does."""
GAP_EXTENSION_WEIGHT = 0.25
"""Differences per gap column after the first: one indel, or read error, causes several."""


class AlignmentSummary(NamedTuple):
    """Statistics of the gapped alignment of a query to one reference."""

    identity: float | None
    """The percentage of aligned columns that match, as BLAST gives it."""
    coverage: float
    """The percentage of the query that aligns. Both are rounded down, so that 100 means all."""
    columns: int
    differences: float
    distance: float
    """The p-distance with a pseudocount, plus a penalty for unaligned bases."""
    is_identical: bool
    """Whether the sequences are equal wherever both have a known base."""
    is_reverse: bool
    """Whether most columns are on the opposite strand to the query's canonical form."""
    span: tuple[int, int]
    """The interval of the best local alignment in ``Query.unrotated_sequence``."""
    edit_count: int
    """Mismatches, gap columns, and alignment ends at which both sequences continue."""
    compared_count: int
    """``columns``, plus the differing base beyond each such end."""


class Query:
    """The canonical form, k-mers and seed index of ``sequence``, with a cache of its alignments."""

    def __init__(self, sequence: bytes, references: Sequences) -> None:
        self.sequence = sequence
        self.references = references
        self.canonical = canonicalize_sequence(sequence)
        self.unmasked_count = self.canonical.unmasked_count
        is_unambiguous = self.canonical.known_count == len(sequence)
        self.kmers = (extract_kmers if is_unambiguous else extract_imputed_kmers)(
            self.canonical.masked
        )
        self.seed_index = build_seed_index(self.canonical.masked)
        self.unrotated_sequence = CONTIG_BREAK.join(
            [contig.unrotated_bases for contig in self.canonical.contigs]
        )
        """The canonical contigs with their original ends and no masking, for identity."""
        self.unrotated_seed_index = (
            self.seed_index
            if self.unrotated_sequence == self.canonical.masked
            else build_seed_index(self.unrotated_sequence)
        )
        self._contig_offsets = self.canonical.compute_contig_offsets()
        self._summary_by_row: dict[int, AlignmentSummary] = {}

    def align_references(self, rows: Sequence[int]) -> list[AlignmentSummary]:
        """Return the summary of the gapped alignment to each of the reference ``rows``."""
        cache = self._summary_by_row
        if new_rows := [row for row in rows if row not in cache]:
            cache.update(zip(new_rows, self._compute_alignments(np.array(new_rows)), strict=True))
        return [cache[row] for row in rows]

    def _compute_alignments(self, rows: Int64Array) -> Iterator[AlignmentSummary]:
        """Align each of the reference ``rows`` with gaps, and return the summaries."""
        totals = align_gapped(
            self.unrotated_seed_index, self._contig_offsets, self.references.buffers, rows
        )
        lengths = self.references.lengths[rows]
        summaries = _summarize_alignments(totals, lengths, self.unmasked_count)
        min_circular_length = max(MIN_CIRCULAR_BASES, 2 * self.canonical.known_count)
        if max(lengths.tolist()) >= min_circular_length:
            for index, (identity, *_) in enumerate(summaries):
                if identity and lengths[index] >= min_circular_length:
                    totals[index] = self._match_across_origin(rows.item(index)) or totals[index]
            summaries = _summarize_alignments(totals, lengths, self.unmasked_count)
        return map(AlignmentSummary._make, summaries)

    def is_exact_copy(self, row: int) -> bool:
        """Return whether reference ``row`` is the query itself, on either strand."""
        reference = self.references[row]
        return reference == self.sequence or reference == reverse_complement(self.sequence)

    def _match_across_origin(self, row: int) -> GappedAlignment | None:
        """Return the query's exact match across the origin of circular reference ``row``, or None.

        Seeds alone can miss it, because the origin is often in a tandem repeat.
        """
        fragment = self.unrotated_sequence.strip(b"N")
        if len(fragment) != self.canonical.known_count:
            return None
        reference, start = self.references[row], self.unrotated_sequence.index(fragment)
        junction = reference[-len(fragment) :] + reference[: len(fragment)]
        if (is_reverse := fragment not in junction) and reverse_complement(
            fragment
        ) not in junction:
            return None
        return GappedAlignment(
            len(fragment), 0, 0, 0, is_reverse * len(fragment), start, start + len(fragment)
        )

    def find_reversed_contigs(self, row: int | None) -> list[bool]:
        """Return whether each contig, in input order, is reversed relative to reference ``row``.

        If ``row`` is None or a contig does not align, its canonical strand counts as forward.
        """
        contigs = self.canonical.contigs
        votes = [0] * len(contigs)
        if row is not None and len(contigs) == 1:
            summary = self.align_references([row])[0]
            votes = [summary.columns * (1 if summary.is_reverse else -1)]
        elif row is not None:
            planes = align_ungapped(self.seed_index, self.references.buffers, np.array([row]))[0][0]
            bits = unpack_bit_planes(
                planes[[KNOWN, REVERSE_STRAND]], self.seed_index.length
            ).astype(np.int64)
            votes = np.add.reduceat(
                np.append(2 * bits[1] - bits[0], 0), self._contig_offsets[:-1]
            ).tolist()
        is_reverse_by_offset = {
            contig.offset: contig.is_reverse != (vote > 0) if vote else contig.is_reverse
            for contig, vote in zip(contigs, votes, strict=True)
        }
        return [is_reverse_by_offset[offset] for offset in sorted(is_reverse_by_offset)]


def orient_contigs(sequence: bytes, is_reverse: list[bool]) -> tuple[bytes, Literal["+", "-"]]:
    """Reverse-complement the contigs of ``sequence`` for which ``is_reverse`` is true.

    Return the result, and "-" if most bases were reversed or else "+".

    >>> orient_contigs(b"AAC|GG", [True, False])
    (b'GTT|GG', '-')
    """
    contigs = list(zip(sequence.split(CONTIG_BREAK), is_reverse, strict=True))
    oriented = CONTIG_BREAK.join(
        reverse_complement(bases) if flag else bases for bases, flag in contigs
    )
    net_reversed_bases = sum(len(bases) if flag else -len(bases) for bases, flag in contigs)
    return oriented, "-" if net_reversed_bases > 0 else "+"


@jit_kernel()
def _summarize_alignments(
    totals: Int64Array, reference_lengths: Int64Array, unmasked_count: int
) -> list[tuple[Any, ...]]:
    """Return the fields of an AlignmentSummary for each GappedAlignment in ``totals``.

    ``unmasked_count`` is the number of query bases that can align.
    """
    summaries = []
    for index, reference_length in enumerate(reference_lengths):
        columns, mismatches, gaps, breaks, reverse_columns, start, end = totals[index]
        aligned_fraction = min(1.0, columns / max(1, min(unmasked_count, reference_length)))
        has_identity = aligned_fraction >= MIN_IDENTITY_COVERAGE
        differences = mismatches + breaks + (1 + (gaps - 1) * GAP_EXTENSION_WEIGHT if gaps else 0.0)
        penalty = (1 - aligned_fraction) ** 2 / 2 * (1.0 if breaks else OVERHANG_PENALTY_FACTOR)
        summaries.append(
            (
                _floor_percent(1 - (mismatches + gaps) / columns) if has_identity else None,
                _floor_percent(min(1.0, (columns - gaps // 2) / max(1, unmasked_count))),
                columns,
                differences,
                (differences + 1) / (columns + 1) + penalty,
                has_identity and differences == 0,
                2 * reverse_columns > columns,
                (start, end),
                mismatches + gaps + breaks,
                columns + breaks,
            )
        )
    return summaries


@jit_kernel()
def _floor_percent(fraction: float) -> float:
    """Return ``fraction`` as a percentage, rounded down to two decimals."""
    return floor(fraction * 10_000 + 1e-6) / 100
