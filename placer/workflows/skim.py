"""Identify the organisms in samples of raw reads."""

import logging
import os
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain

import numpy as np
import platformdirs

from placer.builder.open_database import open_reference
from placer.classify.pipeline import classify_genome, validate_query
from placer.classify.results import Library, Placement, ReadSupport, UnplacedReason
from placer.errors import InputError, UsageError
from placer.io.files import STDIN
from placer.io.limits import MIN_SEQUENCE_BASES
from placer.io.outputs import StrPath, write_atomically
from placer.io.reads import MateBatches, read_mates
from placer.io.samples import Sample, find_samples
from placer.maps.projector import Projector
from placer.parallel import map_in_threads, resolve_thread_count
from placer.progress import Progress, ignore_progress
from placer.reads.amplicon_loci import is_amplicon_library
from placer.reads.consensus import count_known_bases
from placer.reads.dereplicate import dereplicate_fragments
from placer.reads.merge_pairs import extract_fragments
from placer.reads.preprocess import preprocess_reads
from placer.reads.recruit import BAIT_VERSION, BaitTable, build_bait_table, recruit_reads
from placer.sequence.records import Genome
from placer.store.reference import Reference
from placer.workflows.amplicons import place_amplicons
from placer.workflows.consensus_templates import MIN_NEIGHBOURS
from placer.workflows.deconvolve import DeconvolutionResult, MixtureDeconvolver
from placer.workflows.messages import Message, format_message, format_segment_note, format_taxon
from placer.workflows.organism_filters import Organism
from placer.workflows.place import ChecklistSource, open_checklist
from placer.workflows.placement_batch import BatchPlacer, check_confidence, check_top
from placer.workflows.verdict import VerdictEvidence
from placer.workflows.verdict_messages import format_verdict

logger = logging.getLogger(__name__)

_MIN_BASES_TO_CACHE_BAIT = 10_000_000
"""For a reference with fewer bases, building the bait table is faster than loading it."""
_MAX_CACHED_BAITS = 3
"""The number of bait tables kept in the user's cache, most recently written first."""
_MIN_DETECTION_READS = 500
"""The number of reads from which amplicons are recognised, if the sample has so many."""
_MAX_MERGE_THREADS = 3
"""More threads would wait for dereplication, and keep their reads in memory meanwhile."""
_MAX_PROFILE_BINS = 500
"""The number of bins in the depth profile of a consensus."""
_MAX_UNSUPPORTED_FRACTION = 0.03
"""Good short reads leave a smaller fraction of their covered bases unsupported, at any depth."""
_MIN_COVERED_FRACTION = 0.8
"""A consensus that covers a smaller fraction of its length is incomplete."""
_MIN_SUFFICIENT_DEPTH = 3
"""Below this median depth in reads, more reads would extend an incomplete consensus."""
_MAX_POLYMORPHIC_FRACTION = 0.002
"""Heteroplasmy and repeats make a smaller fraction of sites polymorphic than two individuals do."""


def skim(
    reads: StrPath | Iterable[StrPath],
    db: StrPath | Reference | None = None,
    *,
    top: int = 10,
    min_confidence: float | None = None,
    checklist: ChecklistSource = None,
    library: str = "auto",
    threads: int | None = None,
    progress: Progress = ignore_progress,
) -> Iterator[Placement]:
    """Yield a placement for each organism of each sample, the most abundant first.

    ``reads`` are FASTQ or FASTA files, directories or ``-``. A sample without an organism yields
    one ``unplaced`` result, and one that cannot be read a ``failed`` one. A result's ``sequence``
    is its consensus. Amplicons yield a result for each taxon, whose ``support`` has the haplotypes,
    and then results for flagged and unplaced haplotypes. The options are those of ``placer skim``.
    """
    thread_count = resolve_thread_count(threads)
    reference = open_reference(db)
    check_top(top)
    check_confidence(min_confidence)
    if library not in ("auto", *Library):
        raise UsageError(f"library must be 'auto', 'amplicon' or 'shotgun', not {library!r}.")
    samples = find_samples([reads] if isinstance(reads, str | os.PathLike) else reads)
    placer = BatchPlacer(
        reference,
        Projector(reference),
        top=max(top, MIN_NEIGHBOURS),
        ranks_by_dssim=False,
        orients_queries=False,
        min_confidence=min_confidence,
        checklist=open_checklist(checklist, reference),
    )

    def iter_placements() -> Iterator[Placement]:
        for sample in samples:
            logger.info("Sample %s: %s", sample.name, sample)
        load_bait = cache(lambda: _load_bait(reference))
        forced_library = None if library == "auto" else Library(library)
        skimmer = _Skimmer(placer, load_bait, forced_library, top, thread_count, progress)
        for sample in samples:
            yield from skimmer.place_sample(sample)

    return iter_placements()


def _load_bait(reference: Reference) -> BaitTable:
    """Return the bait table of ``reference`` from the user's cache, or build and cache it."""
    if reference.sequences.lengths.sum() < _MIN_BASES_TO_CACHE_BAIT:
        return build_bait_table(reference.sequences)
    cache_directory = platformdirs.user_cache_path("placer", appauthor=False) / "baits"
    path = cache_directory / f"{reference.version}-{BAIT_VERSION}.npz"
    with (
        suppress(OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile),
        np.load(path) as archive,
    ):
        return archive["bait"]
    bait = build_bait_table(reference.sequences)
    with suppress(OSError):
        cache_directory.mkdir(parents=True, exist_ok=True)
        with write_atomically(path) as temporary_path:
            np.savez(temporary_path, bait=bait)
        cached_paths = sorted(cache_directory.glob("[!.]*.npz"), key=os.path.getmtime)
        for stale_path in cached_paths[:-_MAX_CACHED_BAITS]:
            stale_path.unlink()
    return bait


@dataclass(frozen=True)
class _Skimmer:
    """The state that all samples of one run share."""

    placer: BatchPlacer
    load_bait: Callable[[], BaitTable]
    library: Library | None
    """None to recognise it in each sample."""
    top: int
    threads: int
    progress: Progress

    def place_sample(self, sample: Sample) -> list[Placement]:
        """Return a placement for each organism in ``sample``, or one that says why it has none."""
        blank = Placement(
            sample.name, str(sample), 1, self.placer.reference.version, "unplaced", ""
        )
        try:
            return self._place_reads(sample, blank)
        except InputError as error:
            return [replace(blank, status="failed", verdict=str(error), notes=(str(error),))]

    def _place_reads(self, sample: Sample, blank: Placement) -> list[Placement]:
        """Return the results of ``sample`` as amplicon or shotgun reads, based on ``blank``."""
        batches = self._iter_mates(sample)
        library, batches = (self.library, batches) if self.library else _detect_library(batches)
        if library is Library.SHOTGUN:
            return self._place_shotgun_reads(batches, blank)
        reads, total = dereplicate_fragments(
            map_in_threads(extract_fragments, batches, min(self.threads, _MAX_MERGE_THREADS))
        )
        # The first reads of a coordinate-sorted shotgun file start at few positions too.
        can_reconsider = not self.library and (STDIN,) not in sample.lanes
        if can_reconsider and not is_amplicon_library(reads.sequences, reads.weights):
            return self._place_shotgun_reads(self._iter_mates(sample), blank)
        placer = replace(self.placer, top=self.top, placement_cache={})
        blank = replace(blank, library=library, sample_reads=total)
        return place_amplicons(reads, blank, placer, self.threads)

    def _place_shotgun_reads(
        self, batches: Iterator[MateBatches], blank: Placement
    ) -> list[Placement]:
        """Return a result for each organism assembled from ``batches``, based on ``blank``."""
        recruited, total = recruit_reads(batches, self.load_bait(), self.threads)
        blank = replace(blank, library=Library.SHOTGUN, sample_reads=total)
        reads = preprocess_reads(recruited, self.load_bait(), self.threads)
        has_recruited_reads = len(recruited.reads) > 0
        del recruited
        deconvolver = MixtureDeconvolver(
            self.placer.reference,
            cache(self._classify_sequence),
            cache(self._find_nearest_rows),
            total,
        )
        result = deconvolver.deconvolve_reads(reads)
        base_counts = [count_known_bases(item.consensus.sequence) for item in result.organisms]
        is_unsupported = bool(base_counts) and max(base_counts) < MIN_SEQUENCE_BASES
        if is_unsupported or (has_recruited_reads and not reads):
            verdict = format_message(Message.ONLY_LOW_QUALITY, total=total)
            return [replace(blank, verdict=verdict, unplaced_reason=UnplacedReason.NO_ORGANISM)]
        if not result.organisms:
            verdict, reason = _format_empty_verdict(result, total), UnplacedReason.NO_ORGANISM
            return [replace(blank, verdict=verdict, unplaced_reason=reason)]
        mitochondrial_read_count = sum(organism.read_count for organism in result.organisms)
        return [
            replace(
                organism.placement,
                query=blank.query,
                source=blank.source,
                library=blank.library,
                sample_reads=total,
                position=position,
                neighbours=organism.placement.neighbours[: self.top],
                verdict=_format_organism_verdict(organism),
                novel=None if _is_noisy(organism) else organism.placement.novel,
                notes=tuple(_iter_notes(organism, result, total)),
                sequence=organism.consensus.sequence,
                support=_compute_read_support(organism, mitochondrial_read_count),
            )
            for position, organism in enumerate(result.organisms, 1)
        ]

    def _iter_mates(self, sample: Sample) -> Iterator[MateBatches]:
        """Yield the read batches of every lane of ``sample``, and report progress."""
        read_count = 0
        for lane in sample.lanes:
            for mates in read_mates(lane):
                read_count += sum(map(len, mates))
                self.progress(f"Reading {sample.name}", read_count, None)
                yield mates

    def _classify_sequence(self, sequence: bytes) -> Placement:
        """Return the placement of ``sequence``, a consensus."""
        (result,) = self.placer.place_batch([validate_query(Genome("consensus", sequence))])
        return result.placement

    def _find_nearest_rows(self, sequence: bytes) -> list[int]:
        """Return the rows of the neighbours of ``sequence``, which is concatenated reads."""
        reference, query = self.placer.reference, validate_query(Genome("probe", sequence))
        if not isinstance(query, Genome):
            return []
        classification = classify_genome(
            query,
            reference.classifier,
            reference.ids,
            checklist=self.placer.checklist,
            checks_genes=False,
        )
        return classification.find_nearest_rows(self.placer.top)


def _detect_library(batches: Iterator[MateBatches]) -> tuple[Library, Iterator[MateBatches]]:
    """Return the library type of the first reads of ``batches``, and an iterator over all again."""
    consumed: list[MateBatches] = []
    fragments: list[bytes] = []
    while len(fragments) < _MIN_DETECTION_READS and (mates := next(batches, None)):
        consumed.append(mates)
        stride = max(1, len(mates[0]) // _MIN_DETECTION_READS)
        fragments += extract_fragments(tuple(batch[::stride] for batch in mates))
    library = Library.AMPLICON if is_amplicon_library(fragments) else Library.SHOTGUN
    return library, chain(consumed, batches)


def _compute_read_support(organism: Organism, mitochondrial_read_count: float) -> ReadSupport:
    """Return the read count and depth of ``organism``, and its fraction of all organisms' reads."""
    depth = organism.consensus.depth
    bins = np.array_split(depth, min(_MAX_PROFILE_BINS, len(depth)))
    profile = tuple(round(float(bin_depths.mean()), 2) for bin_depths in bins)
    fraction = organism.read_count / mitochondrial_read_count
    return ReadSupport(round(organism.read_count), fraction, float(depth.mean()), profile)


def _is_noisy(organism: Organism) -> bool:
    """Return whether sequencing errors in the consensus of ``organism`` may lower its identity."""
    unphased_fraction = organism.unphased_base_count / count_known_bases(organism.consensus.draft)
    return organism.consensus.unsupported_fraction - unphased_fraction > _MAX_UNSUPPORTED_FRACTION


def _format_organism_verdict(organism: Organism) -> str:
    """Return the verdict on ``organism``, without a claim of novelty if its consensus is noisy."""
    placement = organism.placement
    if _is_noisy(organism) and placement.lineage and not (placement.matches or placement.mixed):
        nearest = placement.neighbours[0]
        return format_verdict(
            VerdictEvidence(placement.lineage, placement.uncalled, nearest, placement.partial)
        )
    return placement.verdict


def _iter_notes(organism: Organism, result: DeconvolutionResult, total: int) -> Iterator[str]:
    """Yield the notes on ``organism``, one of ``result``, in a sample of ``total`` reads."""
    consensus = organism.consensus
    base_count, length = count_known_bases(consensus.sequence), len(consensus.sequence)
    yield format_message(
        Message.READ_SUPPORT,
        read_count=organism.read_count,
        total=total,
        base_count=base_count,
        length=length,
    )
    if _is_noisy(organism):
        yield format_message(Message.NOISY_CONSENSUS)
    is_incomplete = count_known_bases(consensus.draft) < _MIN_COVERED_FRACTION * length
    if is_incomplete and organism.median_depth < _MIN_SUFFICIENT_DEPTH:
        yield format_message(Message.LOW_DEPTH)
    if organism.unphased_base_count:
        yield format_message(Message.UNPHASED_BASES, base_count=organism.unphased_base_count)
    if organism.is_amplicon:
        yield format_message(Message.AMPLICON)
    if consensus.polymorphic_site_count > _MAX_POLYMORPHIC_FRACTION * base_count:
        yield format_message(Message.POLYMORPHIC_SITES, site_count=consensus.polymorphic_site_count)
    yield from map(format_segment_note, organism.placement.mixed)
    if organism is result.organisms[0]:
        yield from _iter_sample_notes(result)


def _iter_sample_notes(result: DeconvolutionResult) -> Iterator[str]:
    """Yield the notes on a whole sample, which are attached to the first organism of ``result``."""
    if result.damage_rate:
        yield format_message(Message.DAMAGE, rate=result.damage_rate)
    if result.numt_read_count:
        yield format_message(Message.NUMT_READS, read_count=result.numt_read_count)
    if (other := result.main_unrecognised) and other.read_count > result.organisms[0].read_count:
        yield format_message(
            Message.POSSIBLE_CONTAMINANT, read_count=other.read_count, base_count=other.base_count
        )
    called_names = {
        call.name for organism in result.organisms for call in organism.placement.lineage
    }
    for trace in result.traces:
        if (call := trace.placement.call) and call.name not in called_names:
            taxon = format_taxon(call.rank, call.name)
            yield format_message(Message.TRACE, read_count=trace.read_count, taxon=taxon)


def _format_empty_verdict(result: DeconvolutionResult, total: int) -> str:
    """Return the verdict on a sample of ``total`` reads whose ``result`` has no organism."""
    if not total:
        return format_message(Message.NO_READS)
    if other := result.main_unrecognised:
        return format_message(
            Message.ONLY_UNRECOGNISED, read_count=other.read_count, base_count=other.base_count
        )
    if result.traces:
        read_count = sum(trace.read_count for trace in result.traces)
        return format_message(Message.ONLY_TRACES, read_count=read_count, total=total)
    if read_count := sum(reads.rows["reads"].sum() for reads in result.off_target_reads):
        return format_message(Message.ONLY_OFF_TARGET, read_count=read_count, total=total)
    return format_message(Message.NO_RECRUITED_READS, total=total)
