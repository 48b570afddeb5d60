"""The immutable result of ``annotate``."""

from dataclasses import dataclass, field
from typing import NamedTuple

from placer.genes.barcode import extract_barcode
from placer.genes.clades import BARCODE_REGION, CLADES, normalize_gene_name, normalize_region_name
from placer.genes.finder import GeneHit
from placer.sequence.annotations import Flag, Gene
from placer.sequence.encoding import reverse_complement
from placer.sequence.records import CONTIG_BREAK


class Feature(NamedTuple):
    """One range of a gene, in its contig's coordinates: 1-based and inclusive."""

    hit: GeneHit
    contig: str
    start: int
    end: int
    phase: int | None
    """The number of bases before its first complete codon; None for an rRNA."""


@dataclass(frozen=True)
class Annotation:
    """The genes of one sequence. Fields mean what they do in ``Placement``."""

    query: str
    source: str
    position: int
    error: str | None = None
    """Why the query could not be used, or None."""
    genes: tuple[Gene, ...] = ()
    flags: tuple[Flag, ...] = ()
    notes: tuple[str, ...] = ()
    length: int = 0
    clade: str | None = None
    """The group whose profiles were used; None if no gene was found."""
    genetic_code: int | None = None
    """The number of NCBI's translation table for ``clade``."""
    features: tuple[Feature, ...] = field(default=(), repr=False)
    """The ranges of ``genes`` by contig. Those of one hit are in reading order."""
    sequence: bytes = field(default=b"", repr=False)

    def extract_gene(self, name: str) -> bytes:
        """Return the coding strand of the gene ``name``, such as ``COI``, or ``b""`` if absent.

        Its parts are joined in order, and a second copy is left out. ``COI-5P`` or ``barcode``
        gives the Folmer region of COX1. Raises UsageError for a name that has no profile.
        """
        name, contigs = normalize_region_name(name), self.sequence.split(CONTIG_BREAK)
        if name == BARCODE_REGION:
            clade = next((clade for clade in CLADES if clade.name == self.clade), None)
            return extract_barcode(self.extract_gene("COX1"), clade) if clade else b""
        parts = []
        for hit, _, start, end, _ in sorted(self.features, key=lambda part: part.hit.first_column):
            if normalize_gene_name(hit.name) == name and not hit.is_second_copy:
                bases = contigs[hit.contig.ordinal][start - 1 : end]
                parts.append(reverse_complement(bases) if hit.is_reverse else bases)
        return b"".join(parts)
