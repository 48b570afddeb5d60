"""Separate the organisms in a sample's recruited reads, and discard off-target reads.

The search is greedy. The consensus of the most abundant organism takes the reads that align to it,
and the rest are searched again. Each further consensus may be another organism, another region of
an earlier one, a NUMT, or genes that bacteria and plastids share with mitochondria.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np

from placer.classify.results import Placement
from placer.reads.consensus import build_consensus, count_known_bases, score_fragments
from placer.reads.damage import recalibrate_qualities
from placer.reads.preprocess import Reads
from placer.reads.recruit import MAX_COMPACT_GENOME_BASES
from placer.sequence.records import CONTIG_BREAK
from placer.store.reference import Reference
from placer.workflows.consensus_templates import (
    has_enough_coverage,
    load_nearest_template,
    load_template,
)
from placer.workflows.organism_filters import (
    MAX_MARKER_BASES,
    Organism,
    compare_sequences,
    count_dispersed_bases,
    drop_redundant_markers,
    has_duplicated_genes,
    has_shared_genes,
    is_amplicon,
    is_distant,
    is_fragment_of,
    is_numt,
    is_same_family_plausible,
    is_unflanked,
)
from placer.workflows.phasing import mask_unphased_sites
from placer.workflows.read_selection import (
    COMPACT_CLASS,
    exclude_reads,
    select_aligned_loci,
    select_decoy_reads,
    select_probe_reads,
)

# Limits of the search.
MAX_ORGANISMS = 10
"""The most organisms reported for a sample; each costs an assembly."""
_MAX_FAILURES_BY_COMPACTNESS = {COMPACT_CLASS: 3, 1: 2, 0: 2}
"""For each compactness class, the number of probes without a new organism that ends its search."""
_SCAFFOLD_GAP_BASES = 100
"""The run of N between two merged consensuses, whose true distance is unknown."""

# Acceptance of a consensus.
MIN_CONSENSUS_BASES = 500
"""Fewer covered bases may come from a few reads of index hopping or of a NUMT."""
MIN_SECONDARY_CONSENSUS_BASES = 1000
"""The same limit after the first organism, whose leftover reads are more often artefacts."""
_SUFFICIENT_TEMPLATE_FRACTION = 0.5
"""Covering this fraction of a template suffices, as a barcode is shorter than the limits above."""
_MIN_TRACE_ALIGNED_FRACTION = 0.85
"""A consensus below those limits is noted if this fraction of it aligns, unlike a repeat."""
_MIN_MITOGENOME_BASES = 2000
"""Aligned bases that demonstrate a mitogenome, even if no taxon can be called."""
_MIN_REASSEMBLED_FRACTION = 0.8
"""A reassembly with a smaller fraction of the original's coverage stopped at a gap in the reads."""
_MIN_SPECIES_DIVERGENCE = 0.02
"""Two consensuses at a smaller p-distance are conspecific, or differ only by errors."""


@dataclass
class DeconvolutionResult:
    """The consensuses of one sample, by category."""

    organisms: list[Organism] = field(default_factory=list)
    """The accepted organisms, most abundant first."""
    unplaced: list[Organism] = field(default_factory=list)
    """Mitogenomes that are too distant from the reference for a call."""
    unrecognised: list[Organism] = field(default_factory=list)
    """Long consensuses of which too little aligns to show that they are mitogenomes."""
    traces: list[Organism] = field(default_factory=list)
    """Consensuses that have a call but too few bases to count as organisms."""
    numt_read_count: float = 0.0
    """The estimated number of reads from NUMTs of the organisms."""
    off_target_reads: list[Reads] = field(default_factory=list)
    """Sets of reads that align to only a small part of a mitogenome, or to a decoy."""
    damage_rate: float = 0.0
    """The fraction of C read as T at the ends of reads; 0 if no damage was detected."""

    @property
    def main_unrecognised(self) -> Organism | None:
        """The consensus in ``unrecognised`` with the most reads, or None."""
        return max(self.unrecognised, key=lambda organism: organism.read_count, default=None)


@dataclass(frozen=True)
class MixtureDeconvolver:
    """Assembles and classifies the organisms of one sample."""

    reference: Reference
    classify_sequence: Callable[[bytes], Placement]
    find_nearest_rows: Callable[[bytes], list[int]]
    """Returns only the neighbours of a sequence, which is faster."""
    total_read_count: int
    """The number of reads in the sample, recruited or not."""

    def deconvolve_reads(self, reads: Reads) -> DeconvolutionResult:
        """Return the organisms in the recruited ``reads``, and what was rejected.

        A mixture is searched twice. In the first pass, reads of another organism can fill the gaps
        in a consensus; the second prevents that, because the templates of both are known.
        """
        decoy_reads = select_decoy_reads(reads)
        reads = exclude_reads(reads, decoy_reads)
        probes = sorted(
            (
                select_probe_reads(reads, compactness)
                for compactness in _MAX_FAILURES_BY_COMPACTNESS
            ),
            key=len,
            reverse=True,
        )
        probe_templates = (
            load_nearest_template(self.reference, self._find_probe_neighbours(probe))
            for probe in probes
        )
        reads, damage_rate = recalibrate_qualities(reads, next(filter(None, probe_templates), b""))
        result = self._search_organisms(reads, [])
        donor_ids = {
            segment.accession
            for organism in result.organisms
            for segment in organism.placement.mixed
        }
        templates = [organism.template for organism in result.organisms]
        templates += [
            load_template(self.reference, self.reference.ids.index(accession))
            for accession in sorted(donor_ids)
        ]
        if len(templates) > 1 and min(map(len, templates)) > MAX_MARKER_BASES:
            second_pass = self._search_organisms(
                reduce(exclude_reads, result.off_target_reads, reads), templates
            )
            result = replace(
                second_pass, unrecognised=result.unrecognised + second_pass.unrecognised
            )
        if len(result.organisms) > 1:
            result.organisms = mask_unphased_sites(self._reassign_reads(reads, result.organisms))
        result.off_target_reads.append(decoy_reads)
        return replace(
            result, organisms=result.organisms or result.unplaced[:1], damage_rate=damage_rate
        )

    def _search_organisms(
        self, remaining: Reads, templates: Sequence[bytes]
    ) -> DeconvolutionResult:
        """Return the organisms assembled on ``templates``, then by probing ``remaining``."""
        result = DeconvolutionResult()
        for template in templates:
            if organism := self._assemble_organism(remaining, template, templates):
                self._record_candidate(organism, result)
                remaining = exclude_reads(remaining, organism.reads)
        for compactness, max_failures in _MAX_FAILURES_BY_COMPACTNESS.items():
            failure_count = 0
            while failure_count < max_failures and len(result.organisms) < MAX_ORGANISMS:
                if not (probe := select_probe_reads(remaining, compactness)):
                    break
                previous_count = len(result.organisms)
                remaining = exclude_reads(
                    remaining, self._assemble_from_probe(probe, remaining, result)
                )
                failure_count += len(result.organisms) == previous_count
        result.organisms = sorted(
            drop_redundant_markers(result.organisms), key=lambda organism: -organism.read_count
        )
        return result

    def _assemble_from_probe(
        self, probe: Reads, reads: Reads, result: DeconvolutionResult
    ) -> Reads:
        """Assemble ``reads`` on the reference nearest to ``probe``, and record it in ``result``.

        Return the reads that the consensus accounts for.
        """
        neighbour_rows = self._find_probe_neighbours(probe)
        template = load_nearest_template(self.reference, neighbour_rows)
        organism = (
            self._assemble_organism(reads, template)
            if has_enough_coverage(self.reference, reads, neighbour_rows)
            else None
        )
        if organism and organism.template != template and b"N" in organism.consensus.draft:
            has_coverage = has_enough_coverage(self.reference, reads, organism.neighbour_rows)
            organism = (
                has_coverage and self._assemble_organism(reads, organism.template)
            ) or organism
        if organism and self._record_candidate(organism, result):
            return organism.reads
        if organism and is_distant(organism):
            result.unrecognised.append(organism)
        draft = organism.consensus.draft if organism else template
        result.off_target_reads.append(select_aligned_loci(reads, draft, probe))
        return result.off_target_reads[-1]

    def _find_probe_neighbours(self, probe: Reads) -> list[int]:
        """Return the rows nearest to the reads in ``probe``, treated as contigs of one genome."""
        return self.find_nearest_rows(CONTIG_BREAK.join(map(probe.get_sequence, range(len(probe)))))

    def _assemble_organism(
        self, reads: Reads, template: bytes, competitors: Sequence[bytes] = ()
    ) -> Organism | None:
        """Return the organism assembled from ``reads`` on ``template``, or None if no read aligns.

        ``competitors`` are the templates of all known organisms. A chimeric consensus is
        reassembled from its deep part. Chimeras arise when an abundant organism without a close
        reference takes over the conserved genes of a rare one, or when two equally abundant ones
        alternate.
        """
        if not (organism := self._build_candidate(reads, template, competitors)):
            return None
        deep_part, shallow_part = organism.consensus.split_by_depth()
        is_uneven = (
            min(count_known_bases(deep_part), count_known_bases(shallow_part))
            > _MIN_MITOGENOME_BASES
        )
        if is_uneven and not is_same_family_plausible(
            self.classify_sequence(deep_part), self.classify_sequence(shallow_part)
        ):
            return self._build_candidate(reads, deep_part, is_seed=True)
        if has_duplicated_genes(organism):
            reassembled = self._build_candidate(
                reads, max(deep_part.split(b"N"), key=len), is_seed=True
            )
            min_bases = _MIN_REASSEMBLED_FRACTION * count_dispersed_bases(organism)
            if reassembled and count_dispersed_bases(reassembled) > min_bases:
                return reassembled
        return organism

    def _build_candidate(
        self,
        reads: Reads,
        template: bytes,
        competitors: Sequence[bytes] = (),
        *,
        is_seed: bool = False,
    ) -> Organism | None:
        """Return the classified result of ``build_consensus``, or None if it has no reads."""
        consensus = build_consensus(reads, template, competitors, is_seed=is_seed)
        if consensus is None or not consensus.is_assigned.any():
            return None
        placement = self.classify_sequence(consensus.query)
        organism = Organism(reads[consensus.is_assigned], consensus, placement, template)
        nearest_template = load_nearest_template(self.reference, organism.neighbour_rows)
        return replace(organism, template=nearest_template or template)

    def _record_candidate(self, candidate: Organism, result: DeconvolutionResult) -> bool:
        """Add ``candidate`` to its category in ``result``.

        Return True if it explains its reads: as an organism, a part or NUMT of one, or a trace.
        """
        if not candidate.placement.neighbours or not has_enough_coverage(
            self.reference, candidate.reads, candidate.neighbour_rows
        ):
            return False
        if candidate.placement.embedded and len(candidate.template) > MAX_MARKER_BASES:
            return False
        if candidate.placement.status != "placed":
            if (
                len(candidate.template) <= MAX_COMPACT_GENOME_BASES
                and count_dispersed_bases(candidate) > _MIN_MITOGENOME_BASES
            ):
                result.unplaced.append(candidate)
            return False
        for index, other in enumerate(result.organisms):
            if not is_same_family_plausible(other.placement, candidate.placement):
                continue
            aligned_count, mismatches = compare_sequences(
                candidate.consensus.query, other.consensus.query
            )
            if not has_shared_genes(candidate, other) and is_fragment_of(candidate, other):
                result.organisms[index] = self._merge_organisms(other, candidate) or other
                return True
            if len(mismatches) < _MIN_SPECIES_DIVERGENCE * aligned_count:
                return True
            if has_shared_genes(candidate, other) and is_numt(
                candidate, other, aligned_count, mismatches
            ):
                result.numt_read_count += candidate.read_count
                return True
        min_bases = MIN_SECONDARY_CONSENSUS_BASES if result.organisms else MIN_CONSENSUS_BASES
        covered_bases = (
            candidate.base_count
            if len(candidate.template) > MAX_COMPACT_GENOME_BASES
            else count_dispersed_bases(candidate)
        )
        if covered_bases >= min(min_bases, _SUFFICIENT_TEMPLATE_FRACTION * len(candidate.template)):
            result.organisms.append(candidate)
        elif is_amplicon(candidate, self.total_read_count) and all(
            other.is_amplicon for other in result.organisms
        ):
            result.organisms.append(replace(candidate, is_amplicon=True))
        elif covered_bases > _MIN_TRACE_ALIGNED_FRACTION * candidate.base_count or (
            not result.organisms and is_unflanked(candidate)
        ):
            result.traces.append(candidate)
        else:
            return False
        return True

    def _merge_organisms(self, organism: Organism, fragment: Organism) -> Organism | None:
        """Return ``organism`` reassembled with the reads and consensus of ``fragment``, or None."""
        rows = np.concatenate([organism.reads.rows, fragment.reads.rows])
        reads = replace(organism.reads, rows=rows[np.argsort(rows["start"])])
        draft = (
            organism.consensus.draft
            + b"N" * _SCAFFOLD_GAP_BASES
            + fragment.consensus.draft.strip(b"N")
        )
        return self._assemble_organism(reads, draft)

    def _reassign_reads(self, reads: Reads, organisms: list[Organism]) -> list[Organism]:
        """Return ``organisms`` reassembled, each from the ``reads`` that score best against it.

        The greedy search gave the first organism every read that aligned to it.
        """
        best_indices = np.argmax(
            [score_fragments(reads, organism.consensus.draft) for organism in organisms], axis=0
        )
        reassembled = []
        for index, organism in enumerate(organisms):
            candidate = self._build_candidate(
                reads[best_indices == index], organism.consensus.draft, is_seed=True
            )
            if candidate and candidate.placement.status == "placed":
                reassembled.append(replace(candidate, is_amplicon=organism.is_amplicon))
        return sorted(reassembled, key=lambda organism: -organism.read_count)
