"""The record types that the file readers return."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

from placer.sequence.annotations import Flag
from placer.sequence.traces import Trace

if TYPE_CHECKING:
    from placer.sequence.counts import SampleCounts

RANKS = ("domain", "kingdom", "phylum", "class", "order", "family", "genus", "species")
CONTIG_BREAK = b"|"
"""Separates the contigs of one sequence."""


class Taxon(NamedTuple):
    """One node of a lineage. ``rank`` is one of RANKS, or None for any other node."""

    rank: str | None
    name: str


Lineage = tuple[Taxon, ...]
"""Taxa from the highest rank down, without blank ranks or placeholders (``Plasmodium sp.``)."""


Columns = tuple[tuple[str, str], ...]
"""Pairs of column name and value, in the table's order, without blank values."""


class Label(NamedTuple):
    """The organism name and lineage that a taxonomy assigns to one sequence."""

    organism: str
    lineage: Lineage


@dataclass(frozen=True, slots=True)
class Genome:
    """A valid sequence: upper-case IUPAC characters, with contigs joined by CONTIG_BREAK."""

    id: str
    sequence: bytes = field(repr=False)
    organism: str = ""
    lineage: Lineage = ()
    source: str = ""
    """The file that it was read from."""
    position: int = 1
    """The record's 1-based index in that file."""
    contigs: tuple[str, ...] = ()
    """The ids of its contigs, when it has several."""
    notes: tuple[str, ...] = ()
    taxid: int | None = None
    """Its NCBI Taxonomy id, when a record or a table gives one."""
    extra: Columns = ()
    """Additional table columns, such as host or voucher."""
    header: str = field(default="", repr=False, compare=False)
    """The complete FASTA header, which a table may use as its key."""
    trace: Trace | None = field(default=None, repr=False)
    """The Sanger reads that it was called from. Their unreliable bases are N in ``sequence``."""
    counts: SampleCounts | None = field(default=None, repr=False, hash=False)
    """Its reads in each sample, if it is from an ASV table."""


class MissingData(Enum):
    """Why a well-formed input has nothing to classify, as is routine in an amplicon study."""

    EMPTY_FILE = auto()
    TOO_SHORT = auto()
    NO_SEQUENCE = auto()
    """A row of the count table matches no query."""


@dataclass(frozen=True)
class Unusable:
    """A record, or a whole file, that could not be read as a genome."""

    id: str
    reason: str
    source: str = ""
    position: int = 1
    unreadable: bool = False
    """Whether the error affects the whole file or its remainder, not only this record."""
    trace: Trace | None = field(default=None, repr=False)
    """Set if it is a Sanger trace that is too poor to read."""
    counts: SampleCounts | None = field(default=None, repr=False, hash=False)
    """Its reads in each sample, if it is from an ASV table."""
    missing_data: MissingData | None = None

    @property
    def flags(self) -> tuple[Flag, ...]:
        """The flags of its result."""
        return (Flag.LOW_QUALITY,) if self.trace else ()
