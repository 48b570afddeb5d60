"""Find the protein-coding and rRNA genes of a sequence with the profiles of one clade."""

from collections.abc import Iterable, Iterator
from math import log2
from typing import NamedTuple

import numpy as np

from placer.genes.boundaries import find_gene_end, find_gene_start, find_open_frame, get_stop_codons
from placer.genes.clades import CLADES, Clade
from placer.genes.profile_files import GeneProfiles, load_profiles
from placer.genes.seeds import UNITS_PER_BIT, score_genes, translate_strand
from placer.genes.viterbi import ProfileAlignment, align_in_band, align_strand
from placer.sequence.canonical import MIN_CIRCULAR_BASES
from placer.sequence.encoding import encode_bases, reverse_complement
from placer.sequence.overlap import measure_end_overlap
from placer.sequence.records import CONTIG_BREAK

_WRAP_BASES = 2000
"""A circular sequence is searched with this much of its start appended: the longest animal gene."""
_MAX_OVERLAP_FRACTION = 0.25
"""A longer repeat of the start is a second copy of the genes, not an assembler's overlap."""
_MIN_OVERLAP_BASES = 40
_MIN_BITS = 19
"""The score that a gene needs, above log2 of the sequence length."""
_CLADE_CHOICE_BITS = 6
"""The further score needed when every clade is tried, which multiplies the chance matches."""
_DECISIVE_PROTEIN_BITS = 60
_MAX_RRNA_GAP_BASES = 60
"""An rRNA that aligns up to this near to the end of a sequence is extended to that end."""
_MIN_UNSEEDED_BITS = 20
"""The score needed by a gene that a genome otherwise lacks, between the genes that it has."""
_MAX_UNSEEDED_COLUMNS = 250
"""A longer gene that is present has a seed."""
_MAX_UNSEEDED_BASES = 8000
"""The most unannotated sequence that is searched without seeds, to bound the time."""
_GENE_OVERLAP_BASES = 45
"""Neighbouring genes overlap by up to this much, as ATP8 and ATP6 do."""
_MIN_SECOND_COPY_BITS = 60
"""A weaker match to columns that are already found is due to base composition."""
_MIN_COMPLETE_FRACTION = 0.9
"""A protein with this fraction of its profile's length needs no search for ``open_flanks``."""
_MAX_COMPENSATED_COLUMNS = 15
"""Frameshifts that cancel within this many codons change a protein no more than an indel does."""
_JUNCTION_BASES = 30
"""An interruption this near to an unknown base or to the origin may be an artefact of the join."""
_MAX_CLADE_SAMPLE_BASES = 100_000
"""The clade of a longer sequence is chosen from this prefix."""


class Interruption(NamedTuple):
    """A frameshift or an in-frame stop codon."""

    gene: str
    is_frameshift: bool
    column: int
    position: int
    """1-based, in the sequence without its contig separators."""
    support_bits: float
    """The lower of the alignment's scores before it and after it."""


class GeneHit(NamedTuple):
    """A gene, exon or gene fragment."""

    name: str
    bits: float
    is_reverse: bool
    start: int
    end: int
    """0-based and half-open within ``contig``. ``end`` exceeds its length across the origin."""
    first_column: int
    end_column: int
    profile_length: int
    phase: int | None
    """The number of bases before the first complete codon; None for an rRNA."""
    contig: Contig
    interruptions: tuple[Interruption, ...] = ()
    is_second_copy: bool = False
    """Whether a better hit covers the same part of the gene."""
    open_flanks: tuple[int, int] = (0, 0)
    """The number of bases before ``start`` and after ``end`` that continue its open reading frame
    in place of the profile's unaligned columns.
    """

    def list_ranges(self) -> list[tuple[int, int]]:
        """Return its 1-based inclusive range in its contig, or its two around the origin, in
        reading order.
        """
        length = self.contig.length
        ranges = [(self.start + 1, min(self.end, length))]
        if self.end > length:
            ranges.append((1, self.end - length))
        return ranges[::-1] if self.is_reverse else ranges


class Contig(NamedTuple):
    """The location of a contig in its sequence."""

    ordinal: int
    offset: int
    """The number of bases in earlier contigs."""
    length: int
    """Without any final repeat of its start."""


def _compute_min_score(length: int) -> int:
    """Return the score that is significant in a sequence of ``length`` bases."""
    return round((_MIN_BITS + log2(length + 1)) * UNITS_PER_BIT)


def choose_clade(sequence: bytes) -> Clade | None:
    """Return the clade whose profiles give ``sequence`` the highest score, or None if none match.

    The rRNAs decide only if no protein matches well.
    """
    codes = encode_bases(sequence[:_MAX_CLADE_SAMPLE_BASES])
    min_score = _compute_min_score(len(codes)) + _CLADE_CHOICE_BITS * UNITS_PER_BIT
    best_total, best_clade = 0, None
    for is_protein in (True, False):
        if best_total >= _DECISIVE_PROTEIN_BITS * UNITS_PER_BIT:
            break
        for clade in CLADES:
            total = score_genes(codes, load_profiles(clade, is_protein).arrays, min_score)
            if total > best_total:
                best_total, best_clade = total, clade
    return best_clade


def find_genes(sequence: bytes, clade: Clade, *, include_rrnas: bool = True) -> list[GeneHit]:
    """Return the genes of the upper-case ``sequence``, in order of position.

    A single contig of MIN_CIRCULAR_BASES or more is searched as a circle.
    """
    is_circular = len(sequence) >= MIN_CIRCULAR_BASES and CONTIG_BREAK not in sequence
    if is_circular:
        overlap = measure_end_overlap(sequence, _MIN_OVERLAP_BASES)
        if overlap <= _MAX_OVERLAP_FRACTION * len(sequence):
            sequence = sequence[: len(sequence) - overlap]
    searches, offset = [], 0
    for ordinal, bases in enumerate(sequence.split(CONTIG_BREAK)):
        contig = Contig(ordinal, offset, len(bases))
        searches.append(_ContigSearch(bases + bases[: _WRAP_BASES * is_circular], contig, clade))
        offset += len(bases)
    proteins = load_profiles(clade)
    hits = [hit for search in searches for hit in search.find_seeded_hits(proteins)]
    longest_bases = max((hit.end - hit.start for hit in hits), default=0)
    if include_rrnas and len(sequence) - longest_bases > _GENE_OVERLAP_BASES:
        rrnas = load_profiles(clade, False)
        hits += [hit for search in searches for hit in search.find_seeded_hits(rrnas)]
    hits = _resolve_overlaps(hits)
    missing_names = set(proteins.names) - {hit.name for hit in hits}
    if clade.is_animal and 0 < 2 * len(missing_names) < len(proteins.names):
        for name in sorted(missing_names):
            if proteins.lengths[proteins.names.index(name)] > _MAX_UNSEEDED_COLUMNS:
                continue
            candidates = [
                hit for search in searches for hit in search.find_unseeded_hits(name, hits)
            ]
            hits += sorted(candidates, key=lambda hit: -hit.bits)[:1]
    return sorted(hits, key=lambda hit: (hit.contig, hit.start))


def count_covered_bases(contig: Contig, start: int, end: int, hits: Iterable[GeneHit]) -> int:
    """Return the total overlap of ``hits`` with the range ``start`` to ``end`` of ``contig``."""
    base_count, shifts = 0, (0, contig.length, -contig.length)
    for hit in hits:
        if hit.contig is contig:
            low, high = hit.start, hit.end
            for shift in shifts:
                if low + shift < end and start < high + shift:
                    base_count += min(end, high + shift) - max(start, low + shift)
    return base_count


def _resolve_overlaps(candidates: list[GeneHit]) -> list[GeneHit]:
    """Return those of ``candidates`` that no better one overlaps, with second copies marked."""
    hits: list[GeneHit] = []
    for hit in sorted(candidates, key=lambda hit: (-hit.bits, hit.start)):
        shared_bases, shared_columns = count_covered_bases(hit.contig, hit.start, hit.end, hits), 0
        for other in hits:
            if other.name == hit.name:
                first = max(hit.first_column, other.first_column)
                shared_columns += max(0, min(hit.end_column, other.end_column) - first)
        if 2 * shared_bases > hit.end - hit.start:
            continue
        if 2 * shared_columns <= hit.end_column - hit.first_column:
            hits.append(hit)
        elif hit.bits >= _MIN_SECOND_COPY_BITS:
            hits.append(hit._replace(is_second_copy=True))
    return hits


class _ContigSearch:
    """Searches ``bases``: those of ``contig``, followed by its start again if it is circular."""

    def __init__(self, bases: bytes, contig: Contig, clade: Clade) -> None:
        self.strands = (bases, reverse_complement(bases))
        self.codes = encode_bases(bases)
        self.mask = np.zeros(len(bases), np.uint8)
        """Nonzero inside the genes found so far, where no further seeds are sought."""
        self.contig = contig
        self.clade = clade

    def find_seeded_hits(self, profiles: GeneProfiles) -> Iterator[GeneHit]:
        """Yield the significant matches to ``profiles`` that contain a seed word."""
        min_score = _compute_min_score(self.contig.length)
        for is_reverse in (False, True):
            alignments = align_strand(self.codes, profiles.arrays, is_reverse, min_score, self.mask)
            for gene, alignment in alignments:
                if alignment.score >= min_score:
                    yield from self._build_hit(profiles, gene, alignment, is_reverse)

    def find_unseeded_hits(self, name: str, hits: list[GeneHit]) -> Iterator[GeneHit]:
        """Yield the matches to the protein ``name`` between ``hits``, by exhaustive alignment."""
        profiles, length = load_profiles(self.clade), len(self.strands[0])
        gene = profiles.names.index(name)
        is_free = np.ones(self.contig.length, np.bool_)
        for hit in hits:
            for start, end in hit.list_ranges() if hit.contig is self.contig else ():
                is_free[start - 1 : end] = False
        edges = np.flatnonzero(np.diff(np.resize(is_free, length), prepend=False, append=False))
        gaps = [
            (max(0, start - _GENE_OVERLAP_BASES), min(length, end + _GENE_OVERLAP_BASES))
            for start, end in edges.reshape(-1, 2).tolist()
            if end - start > 1.5 * profiles.lengths[gene] and start < self.contig.length
        ]
        if sum(end - start for start, end in gaps) > _MAX_UNSEEDED_BASES:
            return
        for is_reverse in (False, True):
            symbols = translate_strand(self.codes, profiles.arrays.symbol_by_codon, is_reverse)
            for start, end in gaps:
                limits = (length - end, length - start) if is_reverse else (start, end)
                band = np.full((profiles.lengths[gene], 2), limits, np.int64)
                alignment = align_in_band(symbols, profiles.arrays, gene, band)
                if alignment.score >= _MIN_UNSEEDED_BITS * UNITS_PER_BIT:
                    yield from self._build_hit(profiles, gene, alignment, is_reverse)

    def _build_hit(
        self, profiles: GeneProfiles, gene: int, alignment: ProfileAlignment, is_reverse: bool
    ) -> Iterator[GeneHit]:
        """Yield ``alignment`` extended to its gene's ends, unless it starts past the origin."""
        strand, contig = self.strands[is_reverse], self.contig
        name, profile_length = profiles.names[gene], profiles.lengths[gene]
        score, first_column, end_column, start, end, raw_interruptions = alignment
        step, phase, open_flanks = profiles.arrays.step, None, (0, 0)
        if step > 1:
            stop_codons = get_stop_codons(self.clade.genetic_code)
            start = find_gene_start(strand, start, first_column, stop_codons)
            end = find_gene_end(name, strand, end, profile_length - end_column, stop_codons)
            phase = (alignment.start - start) % step
            if end - start < _MIN_COMPLETE_FRACTION * step * profile_length:
                limits = (
                    alignment.start - step * first_column,
                    alignment.end + step * (profile_length - end_column),
                )
                low, high = find_open_frame(
                    strand, alignment.start, alignment.end, limits, stop_codons
                )
                open_flanks = (max(0, start - low), max(0, high - end))
        else:
            start, end = _extend_rrna(alignment, profile_length, len(strand))
        first_column = max(0, first_column - (alignment.start - start) // step)
        end_column = min(profile_length, end_column + (end - alignment.end) // step)
        interruptions = []
        if raw_interruptions and _is_compensated(strand, alignment, self.clade):
            raw_interruptions = []
        for is_frameshift, column, position, support in reversed(raw_interruptions):
            flanks = strand[max(0, position - _JUNCTION_BASES) : position + _JUNCTION_BASES]
            position = len(strand) - 1 - position if is_reverse else position
            is_at_origin = (
                len(strand) > contig.length and abs(position - contig.length) < _JUNCTION_BASES
            )
            if not is_at_origin and b"NN" not in flanks:
                position = contig.offset + position % contig.length + 1
                interruptions.append(
                    Interruption(name, is_frameshift, column, position, support / UNITS_PER_BIT)
                )
        if is_reverse:
            start, end = len(strand) - end, len(strand) - start
            open_flanks = (open_flanks[1], open_flanks[0])
        if start < contig.length:
            yield GeneHit(
                name,
                score / UNITS_PER_BIT,
                is_reverse,
                start,
                end,
                first_column,
                end_column,
                profile_length,
                phase,
                contig,
                tuple(interruptions),
                open_flanks=open_flanks,
            )


def _is_compensated(strand: bytes, alignment: ProfileAlignment, clade: Clade) -> bool:
    """Return whether the interruptions of ``alignment`` are adjacent frameshifts that cancel.

    The gene then has one open reading frame, with a few changed amino acids.
    """
    columns = [column for _, column, _, _ in alignment.interruptions]
    if max(columns) - min(columns) > _MAX_COMPENSATED_COLUMNS:
        return False
    start, end, stop_codons = alignment.start, alignment.end, get_stop_codons(clade.genetic_code)
    return (end - start) % 3 == 0 and all(
        strand[position : position + 3] not in stop_codons for position in range(start, end, 3)
    )


def _extend_rrna(alignment: ProfileAlignment, profile_length: int, length: int) -> tuple[int, int]:
    """Return the range of the rRNA around ``alignment``, in a strand of ``length`` bases."""
    before, after = alignment.first_column, profile_length - alignment.end_column
    if 2 * before > profile_length and alignment.start > _MAX_RRNA_GAP_BASES:
        before = 0
    if 2 * after > profile_length and length - alignment.end > _MAX_RRNA_GAP_BASES:
        after = 0
    return max(0, alignment.start - before), min(length, alignment.end + after)
