"""The immutable results of ``place``, ``skim`` and ``audit``."""

from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from typing import Literal, NamedTuple, get_args

from placer.sequence.annotations import Flag, Gene, Interval
from placer.sequence.counts import SampleCounts
from placer.sequence.records import Columns, Lineage, MissingData
from placer.sequence.traces import Trace


@dataclass(frozen=True)
class Call:
    """A taxon, and the probability that the query belongs to it."""

    rank: str | None
    name: str
    confidence: float


@dataclass(frozen=True)
class Novelty:
    """The broadest rank at which the reference lacks the query's taxon, and the probability."""

    rank: str
    confidence: float


@dataclass(frozen=True)
class Neighbour:
    """A reference genome near the query."""

    accession: str
    organism: str
    lineage: Lineage
    dssim: float | None
    """Exact; None for a partial query, where it would mislead."""
    identity: float | None
    """Percent of aligned bases that match; None if the alignment is too short to be reliable."""
    coverage: float
    """Percent of the query that aligns."""
    score: float
    """The weighted fraction of the query's k-mers that it contains, from 0 to 1."""
    same_strand: bool
    """Whether the genome, as the reference orients it, is on the strand of the oriented query."""
    row: int
    """Its row in the reference's arrays."""
    extra: Columns = ()
    """Its extra columns from the user's taxonomy table."""


@dataclass(frozen=True)
class SpeciesMatch:
    """A named species of the reference, with the percent identity of its nearest record."""

    species: str
    identity: float | None
    confidence: float
    """The probability that the query belongs to it."""
    listed: bool | None = None
    """Whether the checklist names it; None without one."""
    compared: int | None = field(default=None, compare=False)
    """The number of bases compared. A circular genome's start point can change it by a few."""
    row: int | None = field(default=None, compare=False)
    """The row of its nearest record in the reference's arrays."""


@dataclass(frozen=True)
class HaplotypeMatch:
    """The comparison of a query with the nearest haplotype in the reference."""

    status: Literal["stored", "new", "unresolved"]
    """``unresolved`` if no base differs, but some bases of the query could not be compared."""
    accession: str
    """The nearest record; among identical ones, that with the longest overlap."""
    differences: int
    """Mismatches and gap columns. An unaligned end counts as one."""
    compared: int
    """The number of bases compared with that record."""
    min_compared: int
    """The shortest overlap with any identical record, or else ``compared``."""
    query_bases: int
    """The number of unambiguous bases in the classified part of the query."""
    species: tuple[str, ...] = ()
    """The species of the identical records, those with the most records first."""


class Library(StrEnum):
    """How the reads of a sample were made."""

    AMPLICON = auto()
    SHOTGUN = auto()


@dataclass(frozen=True)
class Haplotype:
    """One denoised sequence of an amplicon sample."""

    sequence: bytes = field(repr=False)
    reads: int
    nearest: str | None = None
    """The id of its nearest reference."""
    identity: float | None = None
    """Its percent identity to ``nearest``."""
    identical_to: tuple[str, ...] = ()


@dataclass(frozen=True)
class ReadSupport:
    """The reads that support one organism in a sample."""

    reads: int
    share: float
    """Their fraction of the reads in all of the sample's results."""
    depth: float
    """The mean number of reads over a base."""
    profile: tuple[float, ...] = ()
    """The mean depth in each of up to 500 equal windows along the consensus."""
    haplotypes: tuple[Haplotype, ...] = ()
    """For amplicons, the sequences whose reads sum to ``reads``, the most abundant first."""


@dataclass(frozen=True)
class MixedSegment:
    """A segment of a query that belongs to another taxon than the rest."""

    start: int
    end: int
    """1-based and inclusive, in the input query (within ``contig``, if it has several)."""
    contig: str | None
    offset: int
    """The number of bases in earlier contigs, which converts to positions in the full query."""
    taxon: str
    rank: str | None
    accession: str
    """The reference genome that the segment matches best."""
    identity: float | None
    """Percent identity to that genome, with gaps; None if under half of the segment aligns."""
    host_identity: float | None
    """The same, to the best relative of the rest of the query."""


class QueryInterval(NamedTuple):
    """An interval of a query, in the coordinates of MixedSegment."""

    start: int
    end: int
    contig: str | None
    offset: int


class ContaminationResult(NamedTuple):
    """The evidence that a query is not mitochondrial."""

    kind: str | None = None
    """The kind of the most similar decoy; None if no decoy is similar enough."""
    coverage: float = 0.0
    """Percent of the query that aligns to decoys."""
    is_certain: bool = False
    """Whether the similarity is high enough to state that the query is of that kind."""
    reference_coverage: float | None = None
    """Percent of the query that aligns to the reference, if its low value is the evidence."""


class Point(NamedTuple):
    """A position on a map whose references span -1 to 1 on each axis."""

    x: float
    y: float
    z: float


class UnplacedReason(Enum):
    """Why a query has the status ``unplaced``."""

    NO_RELATIVES = auto()
    """Nothing in the reference is related to it."""
    DISTANT_RELATIVES = auto()
    """It has hits, but none is close enough to support a call."""
    NOT_MITOCHONDRIAL = auto()
    """It resembles a decoy, or too little of it aligns to the reference."""
    NO_ORGANISM = auto()
    """The reads of a ``skim`` sample gave no consensus to classify."""
    PCR_CHIMERA = auto()
    """It joins two more abundant amplicons of its sample."""


@dataclass(frozen=True)
class Placement:
    """The result for one query."""

    query: str
    source: str
    position: int
    """The query's ordinal number in the file ``source``. Ids alone may repeat."""
    database: str
    """The version of the database that gave this result."""
    status: Literal["placed", "unplaced", "failed"]
    verdict: str
    """The result in one sentence."""
    lineage: tuple[Call, ...] = ()
    """The called ranks, broadest first."""
    uncalled: tuple[Call, ...] = ()
    """The rest of the nearest relative's lineage, which is below the confidence threshold."""
    strand: Literal["+", "-"] | None = None
    map: Point | None = None
    neighbours: tuple[Neighbour, ...] = ()
    mixed: tuple[MixedSegment, ...] = ()
    length: int = 0
    ambiguous: float = 0.0
    """The fraction of bases that are not A, C, G or T."""
    partial: bool = False
    notes: tuple[str, ...] = ()
    sequence: bytes = field(default=b"", repr=False)
    """The query, reverse-complemented if needed to match the reference's strand."""
    matches: tuple[SpeciesMatch, ...] = ()
    """Most probable first; several if the reference cannot distinguish them."""
    next_species: SpeciesMatch | None = None
    """The nearest named species outside ``matches``."""
    identical_to: tuple[str, ...] = ()
    """The references that equal the query wherever both have a base."""
    same_as: str | None = None
    """The first query of the batch with the same sequence, if that is another one."""
    overlap: int = 0
    """How many bases at the end repeat the start."""
    smallest_stretch: int | None = None
    """The shortest detectable chimeric segment, in bases; None if detection does not apply."""
    support: ReadSupport | None = None
    """Only for a result of ``skim``."""
    organism: str = ""
    """The organism name in the query's header or record."""
    embedded: tuple[QueryInterval, ...] = ()
    """The mitochondrial intervals, if other DNA surrounds them. The call is based on them alone."""
    unplaced_reason: UnplacedReason | None = None
    """None unless ``status`` is ``unplaced``."""
    is_whole_genome: bool = False
    """Whether the query is complete enough for its DSSIM and map position to be meaningful."""
    genes: tuple[Gene, ...] = ()
    flags: tuple[Flag, ...] = ()
    """Empty for a sequence without a known defect."""
    trimmed: Interval | None = None
    """The part that was classified, or None if that is the whole query."""
    novel: Novelty | None = None
    """Set where the verdict says that a taxon is missing from the reference."""
    trace: Trace | None = field(default=None, repr=False)
    """The Sanger reads and their qualities, in the coordinates of ``trimmed``. Not serialized."""
    library: Library | None = None
    """Only for a result of ``skim`` that did not fail."""
    sample_reads: int | None = None
    """With ``library``, all reads of the sample. A pair of amplicon reads counts as one."""
    haplotype: HaplotypeMatch | None = None
    """None if no record is close to the query, or if the query is a chimera."""
    counts: SampleCounts | None = field(default=None, hash=False)
    """Its reads in each sample, if ``place`` was given counts."""
    missing_data: MissingData | None = None
    """Set if it ``failed`` for a lack of bases, and not for an error in the input."""
    input_sequence: bytes = field(default=b"", repr=False, compare=False)
    """The query as it was given, to which ``trimmed`` and ``genes`` refer. Not serialized."""
    unaligned_neighbours: tuple[str, ...] = ()
    """The ids of the relatives that follow ``neighbours``, if ``place`` was given ``aligned``."""

    @property
    def neighbour_ids(self) -> tuple[str, ...]:
        """The ids of ``neighbours``, and then ``unaligned_neighbours``."""
        return (*[neighbour.accession for neighbour in self.neighbours], *self.unaligned_neighbours)

    @property
    def call(self) -> Call | None:
        """The deepest supported call."""
        return self.lineage[-1] if self.lineage else None


Verdict = Literal[
    "unusable",
    "conflict",
    "mixed",
    "poor",
    "synonym",
    "identical",
    "unlabelled",
    "unconfirmed",
    "absent",
    "agrees",
]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
"""In descending order of severity."""


@dataclass(frozen=True)
class Finding:
    """The audit of one genome."""

    query: str
    source: str
    position: int
    database: str
    verdict: Verdict
    """The most severe that applies."""
    evidence: str
    """Sentences for every verdict that applies."""
    rank: str | None = None
    """The broadest rank that conflicts, is absent or is unconfirmed, or the one that agrees."""
    strength: float = 0.0
    """From 0 to 1; it orders findings of one verdict and rank."""
    expected: str | None = None
    """The lowest taxon of its label."""
    call: Call | None = None
    nearest: str | None = None
    nearest_organism: str | None = None
    identity: float | None = None
    mixed: tuple[MixedSegment, ...] = ()
    matches: tuple[SpeciesMatch, ...] = ()
    length: int = 0
    ambiguous: float = 0.0
    overlap: int = 0
    """This, ``matches``, ``length`` and ``ambiguous`` are as in a Placement."""
    extra: Columns = ()
    """The sample sheet's other columns."""
    line: int | None = None
    """Its line in the sample sheet."""
    group: tuple[str, ...] = ()
    """The species that its sequence cannot distinguish, if the labelled one is among several."""
    attention: bool = True
    """Whether it needs review. The summary table only counts those that do not."""
    genes: tuple[Gene, ...] = ()
    flags: tuple[Flag, ...] = ()
    """Empty for a sequence without a known defect."""
    trimmed: Interval | None = None
    """The part that was classified, or None if that is the whole query."""
    novel: Novelty | None = None
    """Set where the verdict says that a taxon is missing from the reference."""
    trace: Trace | None = field(default=None, repr=False)
    """The Sanger reads and their qualities, in the coordinates of ``trimmed``. Not serialized."""
