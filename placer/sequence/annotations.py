"""What is known about a sequence apart from its taxon: its genes, defects and trimmed ends."""

from enum import StrEnum, auto
from typing import Literal, NamedTuple


class Flag(StrEnum):
    """A stable code for something that is wrong with a sequence."""

    BACTERIAL = auto()
    PLASTID = auto()
    NUCLEAR = auto()
    PSEUDOGENE = auto()
    CHIMERA = auto()
    MIXED_BASES = auto()
    LOW_QUALITY = auto()
    STOP_CODON = auto()
    FRAMESHIFT = auto()
    MISSING_GENE = auto()
    DUPLICATED_GENE = auto()
    REARRANGED = auto()


class Gene(NamedTuple):
    """A gene, or part of one, in the coordinates of the query as given: 1-based and inclusive."""

    name: str
    start: int
    end: int
    strand: Literal["+", "-"]


class Interval(NamedTuple):
    """A range of the query as given: 1-based and inclusive."""

    start: int
    end: int
