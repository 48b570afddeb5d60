"""Check an animal sequence's reading frames, gene content and gene order.

A feature is a defect only if neither the clade's norms nor a relative has it. Relatives are
searched lazily, so that a typical sequence costs one search.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import groupby, pairwise
from typing import NamedTuple

from placer.genes.clades import Clade
from placer.genes.finder import GeneHit, Interruption, count_covered_bases
from placer.genes.norms import CladeNorms, GeneOrder, load_norms
from placer.sequence.annotations import Flag
from placer.sequence.encoding import BARCODE_LIMIT_BASES

MIN_SUPPORT_BITS = 20
"""An interruption counts only if the gene scores this on both sides of it: about eight codons."""
_MIN_COMPLETE_GENE_SUPPORT_BITS = 12
"""The same for a complete, typical gene, whose ends cannot be primers or poorly called bases."""
_MIN_DIVERGENT_FRAMESHIFT_BITS = 40
"""The same for a frameshift in a divergent gene, which another frame can match by chance."""
_MIN_TYPICAL_BITS_PER_COLUMN = 2.0
"""A gene that scores less is divergent; vertebrates' genes score 2.3 to 3.9."""
_MAX_MISSING_COLUMNS = 10
"""A gene that lacks at most this many of its profile's columns is complete."""
SITE_TOLERANCE_COLUMNS = 12
"""Interruptions this near each other are one site, as an alignment locates them only roughly."""
MIN_INTACT_COVERAGE = 0.7
"""A gene that covers less of its profile, or of what its relatives' genes cover, is truncated."""
_DIVERGENT_GENES = ("ATP8", "ND2", "ND3", "ND4L", "ND6")
"""The genes that a profile can fail to find in a fast-evolving lineage."""
_MIN_ORDER_BITS = 50
"""A weaker hit may be a chance match, so its position is no evidence of a rearrangement."""
_MIN_COPY_FRACTION = 0.5
"""A second copy counts if it scores this fraction of the first; degenerate remnants are common."""
_MIN_SHARED_COPY_FRACTION = 0.25
"""A relative shares a duplication if its second copy scores this fraction of the query's."""
_MIN_PARTIAL_COPY_BITS = 200
"""A second copy of this score, about 70 conserved codons, counts even if it is partial."""
_MIN_NEAR_IDENTITY = 80.0
"""Percent. Less similar genomes often differ in gene order, in most phyla."""
_MIN_SAME_ORDER_IDENTITY = 90.0
"""Percent. Between less similar genomes, transpositions of whole genes are often natural."""
_INVERSION_BREAKPOINT_COUNT = 2
_MIN_ASSEMBLY_CODING_BASES = 6000
"""A sequence with less, about half an animal's, is a fragment and is not said to lack genes."""
_MAX_PSEUDOGENE_IDENTITY = 98.0
"""Percent. Nearer to an intact relative, one interruption is more likely a sequencing error."""
_MAX_PSEUDOGENE_CODONS_PER_INTERRUPTION = 1000
"""Sparser interruptions are typical of assembly errors."""


class Defect(NamedTuple):
    """One fault in the genes of a sequence."""

    flag: Flag
    gene: str
    position: int | None = None
    """1-based, for a stop codon or frameshift."""


class Relative(NamedTuple):
    """The genes of a reference sequence near the query."""

    hits: Sequence[GeneHit]
    genome_identity: float
    """Its percent identity to the query; 0 if it is not a genome, or does not align."""


class Structure:
    """The content and order of the protein-coding genes among ``hits``.

    rRNAs are left out, since divergent ones are not found reliably.
    """

    def __init__(self, hits: Sequence[GeneHit]) -> None:
        self.hits = [hit for hit in hits if hit.phase is not None]
        self.coverages: dict[str, float] = defaultdict(float)
        """The fraction of each gene's profile that its open reading frames account for."""
        best_bits: dict[str, float] = defaultdict(float)
        for hit in self.hits:
            if not hit.is_second_copy:
                codon_count = hit.end_column - hit.first_column + _count_open_codons(hit, hits)
                coverage = self.coverages[hit.name] + codon_count / hit.profile_length
                self.coverages[hit.name] = min(1, coverage)
                best_bits[hit.name] = max(best_bits[hit.name], hit.bits)
        self.copy_bits = {
            hit.name: hit.bits
            for hit in sorted(self.hits, key=lambda hit: hit.bits)
            if hit.is_second_copy
            and hit.bits >= min(_MIN_PARTIAL_COPY_BITS, _MIN_COPY_FRACTION * best_bits[hit.name])
        }
        """The score of the best second copy of each duplicated gene."""

    def find_split_genes(self) -> set[str]:
        """Return the genes that have parts on both strands of one contig."""
        parts = {
            (hit.name, hit.contig, hit.is_reverse) for hit in self.hits if not hit.is_second_copy
        }
        return {name for name, contig, strand in parts if (name, contig, not strand) in parts}

    def has_dispersed_gene(self) -> bool:
        """Return whether other genes lie between two parts of a gene, even on a circular contig."""
        for order in self.list_orders():
            runs = [gene for gene, _ in groupby(order)]
            if len(set(runs)) < len(runs) - (len(runs) > 1 and runs[0] == runs[-1]):
                return True
        return False

    def list_copied_genes(self) -> frozenset[str]:
        """Return the genes that have a second copy of any score."""
        return frozenset(hit.name for hit in self.hits if hit.is_second_copy)

    def find_breakpoints(
        self, expected: GeneOrder, ignored: frozenset[str] = frozenset()
    ) -> list[str]:
        """Return ``find_breakpoints`` of every contig, skipping copied genes and ``ignored``."""
        ignored |= self.list_copied_genes()
        return [
            name
            for order in self.list_orders()
            for name in find_breakpoints(order, expected, ignored)
        ]

    def list_orders(self) -> list[GeneOrder]:
        """Return the gene order of each contig. A gene in several parts appears once per part."""
        return [
            tuple(
                "+-"[hit.is_reverse] + hit.name
                for hit in hits
                if hit.bits >= _MIN_ORDER_BITS and not hit.is_second_copy
            )
            for _, hits in groupby(self.hits, key=lambda hit: hit.contig)
        ]


def _count_open_codons(hit: GeneHit, hits: Sequence[GeneHit]) -> int:
    """Return the number of codons in the ``open_flanks`` of ``hit`` that none of ``hits`` covers.

    They are the part of a divergent gene that its profile does not match.
    """
    before, after = hit.open_flanks
    if not before + after:
        return 0
    flanks = ((hit.start - before, hit.start), (hit.end, hit.end + after))
    covered_bases = sum(count_covered_bases(hit.contig, *flank, hits) for flank in flanks)
    return max(0, before + after - covered_bases) // 3


def _reverse_gene(gene: str) -> str:
    return "+-"[gene[0] == "+"] + gene[1:]


def _list_adjacencies(order: GeneOrder, names: Collection[str]) -> Iterator[tuple[str, str]]:
    """Yield the pairs of neighbours in the circular ``order``, among the genes in ``names``."""
    genes = [gene for gene in order if gene[1:] in names]
    return (pair for pair in pairwise(genes + genes[:1]) if pair[0] != pair[1])


@lru_cache(4096)
def find_breakpoints(
    order: GeneOrder, expected: GeneOrder, ignored: frozenset[str] = frozenset()
) -> list[str]:
    """Return the genes of ``order`` that have another neighbour or strand than in ``expected``.

    Both are circular. Genes that either lacks, and those in ``ignored``, are skipped.

    >>> find_breakpoints(("+A", "-C", "-B", "+D"), ("+A", "+B", "+C", "+D"))
    ['A', 'C', 'B', 'D']
    """
    names = ({gene[1:] for gene in order} & {gene[1:] for gene in expected}) - ignored
    known = set(_list_adjacencies(expected, names))
    return [
        gene[1:]
        for left, right in _list_adjacencies(order, names)
        if (left, right) not in known and (_reverse_gene(right), _reverse_gene(left)) not in known
        for gene in (left, right)
    ]


def _get_min_support(hit: GeneHit, interruption: Interruption) -> int:
    """Return the ``support_bits`` from which ``interruption`` of ``hit`` counts."""
    column_count = hit.end_column - hit.first_column
    if hit.profile_length - column_count > _MAX_MISSING_COLUMNS:
        return MIN_SUPPORT_BITS
    if hit.bits >= _MIN_TYPICAL_BITS_PER_COLUMN * column_count:
        return _MIN_COMPLETE_GENE_SUPPORT_BITS
    return _MIN_DIVERGENT_FRAMESHIFT_BITS if interruption.is_frameshift else MIN_SUPPORT_BITS


def list_interruptions(hits: Sequence[GeneHit]) -> list[Interruption]:
    """Return the well-supported interruptions of ``hits``, except those of second copies."""
    return [
        interruption
        for hit in hits
        if not hit.is_second_copy
        for interruption in hit.interruptions
        if interruption.support_bits >= _get_min_support(hit, interruption)
    ]


def _is_at_site(interruption: Interruption, sites: Sequence[tuple[str, int]]) -> bool:
    return any(
        gene == interruption.gene and abs(column - interruption.column) <= SITE_TOLERANCE_COLUMNS
        for gene, column in sites
    )


class DefectSearch:
    """Compares ``hits`` with the norms of ``clade`` and, if need be, with ``load_relatives()``."""

    def __init__(
        self,
        hits: Sequence[GeneHit],
        clade: Clade,
        load_relatives: Callable[[], Sequence[Relative]] = tuple,
    ) -> None:
        self._hits = hits
        self._norms: CladeNorms = load_norms(clade)
        self._load_relatives = load_relatives

    @cached_property
    def _relatives(self) -> Sequence[Relative]:
        return self._load_relatives()

    def _list_structures(self, min_identity: float = 0) -> list[Structure]:
        """Return the structures of the relatives with a ``genome_identity`` of ``min_identity``."""
        return [
            Structure(relative.hits)
            for relative in self._relatives
            if relative.genome_identity >= min_identity
        ]

    def find_interruptions(self) -> Iterator[Defect]:
        """Yield the stop codons and frameshifts that neither the clade nor a relative has."""
        for interruption in list_interruptions(self._hits):
            if interruption.is_frameshift and _is_at_site(
                interruption, self._norms.interruption_sites
            ):
                continue
            relative_sites = [
                (other.gene, other.column)
                for relative in self._relatives
                for hit in relative.hits
                for other in hit.interruptions
                if other.is_frameshift == interruption.is_frameshift
            ]
            if not _is_at_site(interruption, relative_sites):
                flag = Flag.FRAMESHIFT if interruption.is_frameshift else Flag.STOP_CODON
                yield Defect(flag, interruption.gene, interruption.position)

    def find_structural_defects(self) -> Iterator[Defect]:
        """Yield the missing or truncated, the duplicated and the rearranged genes."""
        if len(self._hits) < 2:
            return
        structure = Structure(self._hits)
        for name in self._find_missing_genes(structure):
            yield Defect(Flag.MISSING_GENE, name)
        for name, bits in sorted(structure.copy_bits.items()):
            if not any(
                hit.is_second_copy
                and hit.name == name
                and hit.bits >= _MIN_SHARED_COPY_FRACTION * bits
                for relative in self._relatives
                for hit in relative.hits
            ):
                yield Defect(Flag.DUPLICATED_GENE, name)
        for name in dict.fromkeys(
            [*self._find_split_genes(structure), *self._find_rearranged_genes(structure)]
        ):
            yield Defect(Flag.REARRANGED, name)

    def _find_missing_genes(self, structure: Structure) -> Iterator[str]:
        coding_bases = sum(hit.end - hit.start for hit in structure.hits)
        if coding_bases < _MIN_ASSEMBLY_CODING_BASES:
            return
        for name in self._norms.core_genes:
            coverage = structure.coverages.get(name, 0)
            if coverage >= MIN_INTACT_COVERAGE:
                continue
            near_structures = self._list_structures(_MIN_NEAR_IDENTITY)
            expected = [other.coverages.get(name, 0) for other in near_structures]
            if not expected:  # lineages with an unusual gene order also have divergent proteins
                is_typical = self._norms.is_order_conserved and self._has_known_order(structure)
                expected = [float(is_typical or (not coverage and name not in _DIVERGENT_GENES))]
            if min(expected) >= MIN_INTACT_COVERAGE > coverage / min(expected):
                yield name

    def _has_known_order(self, structure: Structure) -> bool:
        return any(not structure.find_breakpoints(order) for order in self._norms.gene_orders)

    def _find_split_genes(self, structure: Structure) -> list[str]:
        """Return the genes that a change of strand divides, unless it does so in a relative."""
        return [
            name
            for name in sorted(structure.find_split_genes())
            if all(name not in other.find_split_genes() for other in self._list_structures())
        ]

    def _find_rearranged_genes(self, structure: Structure) -> list[str]:
        """Return the genes at the breakpoints against the most similar expected order.

        One inversion, the usual misassembly, is judged against near relatives or a conserved clade.
        So is a breakpoint inside a gene. Any other order needs a very close relative, since natural
        rearrangements move whole genes, and usually have three or more breakpoints.
        """
        if self._has_known_order(structure):
            return []
        breakpoint_lists = [
            structure.find_breakpoints(sum(other.list_orders(), ()), other.list_copied_genes())
            for other in self._list_structures(_MIN_NEAR_IDENTITY)
        ]
        if not breakpoint_lists and self._norms.is_order_conserved:
            breakpoint_lists = list(map(structure.find_breakpoints, self._norms.gene_orders))
        breakpoint_genes = min(breakpoint_lists, key=len, default=[])
        is_simple = (
            len(breakpoint_genes) <= 2 * _INVERSION_BREAKPOINT_COUNT
        )  # two genes per breakpoint
        if is_simple or structure.has_dispersed_gene():
            return breakpoint_genes
        return breakpoint_genes if self._list_structures(_MIN_SAME_ORDER_IDENTITY) else []


def is_probable_pseudogene(
    hits: Sequence[GeneHit], interruptions: Sequence[Defect], identity: float | None
) -> bool:
    """Return whether ``interruptions`` suggest that the genes ``hits`` have lost their function.

    ``identity`` is the percent identity to the nearest reference, or None if that is unknown.
    Long-read assemblies have frameshifts alone, so more than a barcode needs stop codons too.
    """
    if not interruptions:
        return False
    coding_bases = sum(hit.end - hit.start for hit in hits if hit.phase is not None)
    if coding_bases < BARCODE_LIMIT_BASES:
        return identity is None or identity < _MAX_PSEUDOGENE_IDENTITY
    is_dense = 3 * _MAX_PSEUDOGENE_CODONS_PER_INTERRUPTION * len(interruptions) >= coding_bases
    is_divergent = identity is None or identity < _MAX_PSEUDOGENE_IDENTITY
    return is_dense and is_divergent and len({defect.flag for defect in interruptions}) == 2
