"""The types that describe the Sanger reads behind a sequence."""

from dataclasses import dataclass, field
from enum import Enum, auto

from placer.sequence.annotations import Interval

CONFIDENT_PHRED = 20
"""The cutoff of Mott's trimming algorithm, and the least score of a double peak."""
MIN_RETAINED_BASES = 50
"""A read with fewer bases left after trimming has failed."""


@dataclass(frozen=True)
class TraceRead:
    """One Sanger read. Its byte strings have one element for each base call."""

    name: str
    """The file's name without its suffix."""
    source: str
    bases: bytes = field(repr=False)
    """The base calls, with an IUPAC code at each double peak."""
    qualities: bytes = field(repr=False)
    """The base caller's Phred scores; empty if the file has none."""
    peak_masks: bytes = field(repr=False)
    """The IUPAC mask of the bases with a peak, even one that is too low to be called."""
    retained: Interval | None
    """The part that passed quality trimming; None if the read failed."""


class Pairing(Enum):
    """How a trace relates to the opposite read of its sample."""

    SINGLE = auto()
    """No opposite read was found."""
    MERGED = auto()
    DISJOINT = auto()
    """The reads do not overlap, and are two contigs of one sequence."""
    ONE_FAILED = auto()
    BOTH_FAILED = auto()
    DISCORDANT = auto()
    """The reads differ too much to be of one template, so each has its own result."""


@dataclass(frozen=True)
class Trace:
    """The reads that a sequence was called from, forward first."""

    reads: tuple[TraceRead, ...]
    qualities: bytes = field(repr=False)
    """The Phred score of each character of the sequence as read; empty if it is unknown."""
    pairing: Pairing = Pairing.SINGLE
    overlap_bases: int = 0
    conflict_count: int = 0
    """The positions in the overlap at which both reads are confident and differ."""
