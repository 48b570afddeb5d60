"""Find and check the genes of one sequence: the entry point of this package."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from placer.genes.checks import Defect, DefectSearch, Relative, is_probable_pseudogene
from placer.genes.clades import Clade
from placer.genes.finder import GeneHit, choose_clade, find_genes
from placer.sequence.annotations import Flag, Gene


@dataclass(frozen=True)
class GeneAnalysis:
    """The genes of a sequence and their defects."""

    clade: Clade | None = None
    """Whose profiles and genetic code were used; None if no gene was found."""
    hits: Sequence[GeneHit] = ()
    defects: tuple[Defect, ...] = ()
    is_pseudogene: bool = False

    @property
    def flags(self) -> tuple[Flag, ...]:
        """The distinct flags of ``defects``, after PSEUDOGENE if that applies."""
        flags = dict.fromkeys(defect.flag for defect in self.defects)
        return (Flag.PSEUDOGENE, *flags) if self.is_pseudogene else tuple(flags)

    def list_genes(self, offset: int = 0) -> tuple[Gene, ...]:
        """Return the genes in order of position, shifted by ``offset`` bases.

        A gene has one entry per exon, and two if it spans the origin.
        """
        genes = []
        for hit in self.hits:
            shift = offset + hit.contig.offset
            for start, end in hit.list_ranges():
                genes.append(
                    Gene(hit.name, start + shift, end + shift, "-" if hit.is_reverse else "+")
                )
        return tuple(sorted(genes, key=lambda gene: gene.start))


NO_GENES = GeneAnalysis()


def analyze_genes(
    sequence: bytes,
    clade: Clade | None = None,
    load_relatives: Callable[[Clade], Sequence[Relative]] = lambda clade: (),
    get_identity: Callable[[], float | None] = lambda: None,
) -> GeneAnalysis:
    """Return the genes of the upper-case ``sequence`` and, for an animal, their defects.

    Without ``clade``, the best-scoring profiles are used. The callbacks are called only for an
    unusual sequence: ``load_relatives`` returns the genes that a clade's profiles find in its
    nearest references, and ``get_identity`` its percent identity to the nearest.
    """
    clade = clade or choose_clade(sequence)
    if not clade or not (hits := find_genes(sequence, clade)):
        return NO_GENES
    if not clade.is_animal:
        return GeneAnalysis(clade, hits)
    search = DefectSearch(hits, clade, lambda: load_relatives(clade))
    interruptions = sorted(search.find_interruptions(), key=lambda defect: defect.position or 0)
    is_pseudogene = bool(interruptions) and is_probable_pseudogene(
        hits, interruptions, get_identity()
    )
    return GeneAnalysis(
        clade, hits, (*interruptions, *search.find_structural_defects()), is_pseudogene
    )
