"""Name the regions between the protein-coding and rRNA genes of an animal genome."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from placer.genes.clades import RRNA_GENES, Clade
from placer.genes.finder import GeneHit
from placer.genes.norms import load_norms

_MIN_CONTROL_REGION_BASES = 600
"""A shorter region may consist of tRNAs alone: eight take about 550 bases."""


class NoncodingRegion(NamedTuple):
    """The bases between two consecutive protein-coding or rRNA genes, including any tRNAs."""

    previous_gene: str
    next_gene: str
    is_control_region: bool
    """Whether it is the genome's longest, and longer than a cluster of tRNAs."""


def locate_noncoding_region(
    hits: Sequence[GeneHit], clade: Clade, start: int, end: int
) -> NoncodingRegion | None:
    """Return the region between ``hits`` that contains over half of ``start`` to ``end``, or None.

    ``hits`` are the genes of one circular genome, in order of position. If they lack a usual gene
    of ``clade``, the result is None, since any region may be that gene.
    """
    expected_genes = {*load_norms(clade).core_genes, *RRNA_GENES}
    if not expected_genes <= {hit.name for hit in hits} or hits[-1].contig.ordinal:
        return None
    length = hits[0].contig.length
    neighbours = list(pairwise([*hits, hits[0]._replace(start=hits[0].start + length)]))
    longest_bases = max(right.start - left.end for left, right in neighbours)
    for left, right in neighbours:
        overlap = max(
            min(end + shift, right.start) - max(start + shift, left.end)
            for shift in (-length, 0, length)
        )
        if 2 * overlap > end - start:
            is_longest = right.start - left.end == longest_bases >= _MIN_CONTROL_REGION_BASES
            return NoncodingRegion(left.name, right.name, is_longest)
    return None
