"""Classify a batch of queries, project them onto the map, and build their placements."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np

from placer.classify.classification import Classification
from placer.classify.haplotype_match import match_haplotype
from placer.classify.pipeline import classify_in_stages
from placer.classify.results import Neighbour, Placement, Point
from placer.classify.species import Checklist
from placer.errors import UsageError
from placer.maps.cgr import PackedImages, compute_cgr
from placer.maps.landmarks import ANCHOR_COUNT
from placer.maps.projector import Projection, Projector
from placer.search.clusters import NO_EXCLUSIONS, compute_digest
from placer.search.query import orient_contigs
from placer.sequence.encoding import BARCODE_LIMIT_BASES, count_bases
from placer.sequence.records import Columns, Genome, Lineage, Unusable
from placer.stages import Stages, interleave_stages
from placer.store.reference import Reference
from placer.workflows.end_messages import format_mixture_verdict
from placer.workflows.evidence_messages import format_domestic_caveat
from placer.workflows.gene_messages import format_pseudogene_warning
from placer.workflows.placement_notes import iter_placement_notes
from placer.workflows.verdict import VerdictEvidence, choose_unplaced_reason
from placer.workflows.verdict_messages import (
    format_chimera_verdict,
    format_contamination_verdict,
    format_unplaced_verdict,
    format_verdict,
)

_MAX_CACHE_ENTRIES = 4096
"""A cache of ``BatchPlacer`` holds about this many entries at most, to bound memory."""


class KeyedPlacement(NamedTuple):
    """A placement, with the key that identifies duplicate queries."""

    placement: Placement
    sequence_digest: int | None
    """The hash of the query's canonical sequence; None if the query failed."""


class _RecordLabel(NamedTuple):
    """The metadata of one reference record."""

    accession: str
    organism: str
    lineage: Lineage
    extra: Columns
    is_flipped: bool


def _read_label(reference: Reference, row: int) -> _RecordLabel:
    return _RecordLabel(
        reference.ids[row],
        reference.organisms[row],
        reference.lineages[row],
        reference.extras[row],
        reference.flipped.item(row),
    )


class _ClassifiedQuery(NamedTuple):
    """A query after classification and before projection onto the map."""

    genome: Genome
    classification: Classification
    neighbour_rows: list[int]
    is_contig_reversed: list[bool]
    """For each contig, whether to reverse-complement it to match the reference."""
    image: PackedImages | None
    """The CGR of the oriented query; None if it is partial or has no related genome."""


def check_top(top: int) -> None:
    """Raise UsageError unless ``top``, the number of neighbours to list, is positive."""
    if top < 1:
        raise UsageError(f"top must be at least 1, not {top}.")


def check_confidence(min_confidence: float | None) -> None:
    """Raise UsageError unless ``min_confidence`` is None or a probability."""
    if min_confidence is not None and not 0 <= min_confidence <= 1:
        raise UsageError(f"min_confidence must be from 0 to 1, not {min_confidence}.")


@dataclass(frozen=True)
class BatchPlacer:
    """The classifier and map of a reference, with the options of one run. It is thread-safe."""

    reference: Reference
    projector: Projector
    top: int
    ranks_by_dssim: bool
    orients_queries: bool
    min_confidence: float | None
    checklist: Checklist | None
    aligned_count: int | None = None
    """The neighbours that are aligned; the others are only named. None aligns all ``top``."""
    placement_cache: dict[bytes, KeyedPlacement] = field(default_factory=dict)
    """Results by barcode sequence, since barcode batches repeat sequences."""

    def place_batch(self, batch: list[Genome | Unusable]) -> list[KeyedPlacement]:
        """Return a result for each query in ``batch``, which has passed ``validate_query``."""
        if len(self.placement_cache) > _MAX_CACHE_ENTRIES:
            self.placement_cache.clear()
        entries = interleave_stages(map(self._classify_in_stages, batch))
        queries = [entry for entry in entries if isinstance(entry, _ClassifiedQuery)]
        projections = self._project_queries(queries)
        results = iter(
            interleave_stages(map(self._finish_in_stages, queries, projections, strict=True))
        )
        return [entry if isinstance(entry, KeyedPlacement) else next(results) for entry in entries]

    def _classify_in_stages(
        self, item: Genome | Unusable
    ) -> Stages[KeyedPlacement | _ClassifiedQuery]:
        """Compute the failure, the cached result or else the classification of ``item``."""
        if isinstance(item, Unusable):
            return self._build_failure(item)
        if cached := self._get_cached_placement(item):
            return cached
        classification = yield from classify_in_stages(
            item, self.reference.classifier, self.reference.ids, NO_EXCLUSIONS, self.checklist
        )
        yield
        return self._orient_query(item, classification)

    def _project_queries(self, queries: list[_ClassifiedQuery]) -> list[Projection]:
        """Return the projection of each of ``queries``, which is empty for one without a CGR."""
        images, anchor_rows = [], []
        for query in queries:
            if query.image is not None:
                images.append(query.image)
                anchor_rows.append(np.array(self._select_dssim_rows(query), np.int64))
        projections = iter(self.projector.project(images, anchor_rows) if images else ())
        return [
            Projection({}, None) if query.image is None else next(projections) for query in queries
        ]

    def _select_dssim_rows(self, query: _ClassifiedQuery) -> list[int]:
        """Return the distinct rows whose DSSIM to ``query`` is reported or refines its position."""
        if self.reference.map is None:
            return query.neighbour_rows[: self.aligned_count]
        anchor_rows = query.classification.find_nearest_genomes(ANCHOR_COUNT)
        return list(dict.fromkeys(anchor_rows + query.neighbour_rows))

    def _finish_in_stages(
        self, query: _ClassifiedQuery, projection: Projection
    ) -> Stages[KeyedPlacement]:
        """Compute the result of ``query``, and cache it if it is a barcode."""
        placement = yield from self._build_placement(query, projection)
        genome, contigs = query.genome, query.classification.full_query.canonical.contigs
        digest = compute_digest(b" ".join([contig.bases for contig in contigs]))
        result = KeyedPlacement(placement, digest)
        if len(genome.sequence) < BARCODE_LIMIT_BASES and not (
            genome.notes or genome.contigs or genome.trace
        ):
            self.placement_cache[genome.sequence] = result
        return result

    def _get_cached_placement(self, genome: Genome) -> KeyedPlacement | None:
        """Return the result of an earlier barcode with the sequence of ``genome``, relabelled."""
        if genome.trace or not (cached := self.placement_cache.get(genome.sequence)):
            return None
        placement = replace(
            cached.placement,
            query=genome.id,
            source=genome.source,
            position=genome.position,
            notes=(*cached.placement.notes, *genome.notes),
            organism=genome.organism,
        )
        return KeyedPlacement(placement, cached.sequence_digest)

    def _build_failure(self, item: Unusable) -> KeyedPlacement:
        origin = (item.id, item.source, item.position, self.reference.version)
        placement = Placement(*origin, "failed", item.reason, notes=(item.reason,))
        return KeyedPlacement(replace(placement, flags=item.flags, trace=item.trace), None)

    @cached_property
    def _get_id(self) -> Callable[[int], str]:
        """Returns the id of a reference row, from a cache."""
        return lru_cache(_MAX_CACHE_ENTRIES)(self.reference.ids.__getitem__)

    @cached_property
    def _get_label(self) -> Callable[[int], _RecordLabel]:
        """Returns the metadata of a reference row, from a cache."""
        return lru_cache(_MAX_CACHE_ENTRIES)(partial(_read_label, self.reference))

    def _orient_query(self, genome: Genome, classification: Classification) -> _ClassifiedQuery:
        """Choose the neighbours and orientation of ``genome``, and compute its CGR."""
        reference = self.reference
        rows = classification.find_nearest_rows(self.top)
        genome_rows = classification.find_nearest_genomes(1)
        guide_row = next(iter(genome_rows or rows), None)
        is_guide_flipped = guide_row is not None and bool(reference.flipped[guide_row])
        is_contig_reversed = [
            self.orients_queries and is_reverse != is_guide_flipped
            for is_reverse in classification.full_query.find_reversed_contigs(guide_row)
        ]
        image = None
        if not classification.is_partial and (genome_rows or (self.ranks_by_dssim and not rows)):
            image = compute_cgr(orient_contigs(genome.sequence, is_contig_reversed)[0], reference.k)
            if self.ranks_by_dssim:
                anchor_rows = np.array(classification.find_nearest_genomes(ANCHOR_COUNT), np.int64)
                rows = self.projector.find_nearest(image, self.top, anchor_rows).tolist()
        return _ClassifiedQuery(genome, classification, rows, is_contig_reversed, image)

    def _build_placement(
        self, query: _ClassifiedQuery, projection: Projection
    ) -> Stages[Placement]:
        """Compute the placement of ``query``, with the DSSIMs and position in ``projection``."""
        genome, classification = query.genome, query.classification
        identification = classification.identification
        sequence, strand = orient_contigs(genome.sequence, query.is_contig_reversed)
        length = count_bases(sequence)
        aligned_rows = query.neighbour_rows[: self.aligned_count]
        neighbours = self._build_neighbours(query, aligned_rows, projection.dssims)
        unaligned_ids = tuple(map(self._get_id, query.neighbour_rows[len(aligned_rows) :]))
        yield
        matches, next_species = classification.find_species_matches(self.checklist)
        yield
        identical_rows = classification.find_identical_rows()
        identical_ids = tuple(map(self._get_id, identical_rows))
        haplotype = match_haplotype(classification, identical_rows, self.reference.ids)
        yield
        lineage = identification.select_confident_calls(self.min_confidence)
        # Every mitogenome is eukaryotic, so a call of the domain alone is uninformative.
        is_informative = any(call.rank != "domain" and call.name != "Eukaryota" for call in lineage)
        is_placed = is_informative or any(
            alignment.identity for alignment in classification.align_rows(identification.rows[:1])
        )
        lineage = lineage if is_placed else ()
        uncalled = identification.calls[len(lineage) :]
        unplaced_reason = None
        novel = classification.find_novelty(len(lineage))
        yield
        if is_placed:
            evidence = VerdictEvidence(
                lineage,
                uncalled,
                self._find_verdict_neighbour(query, neighbours),
                classification.is_partial,
                matches=matches,
                next_species=next_species,
                identical_to=() if classification.mixture else identical_ids,
                is_unnamed=not identification.species.is_named,
                haplotype=haplotype,
                novel=novel,
            )
            verdict = f"{format_verdict(evidence)} {format_domestic_caveat(matches)}".rstrip()
        else:
            contamination = classification.contamination
            has_hits = identification.search_result is not None
            unplaced_reason = choose_unplaced_reason(contamination, has_hits)
            verdict = (
                format_contamination_verdict(contamination)
                if contamination
                else format_unplaced_verdict(has_hits)
            )
        if classification.mixed_segments:
            verdict = format_chimera_verdict(verdict, bool(identical_ids), is_placed)
        if is_placed and (mixture := classification.mixture):
            verdict = format_mixture_verdict(mixture, self.reference, verdict, identical_ids)
        if classification.gene_analysis.is_pseudogene:
            verdict = f"{format_pseudogene_warning(classification.gene_analysis)} {verdict}"
        yield
        has_image = query.image is not None
        map_note = self.reference.map_note if is_placed and has_image else None
        notes = iter_placement_notes(
            genome, classification, map_note, has_image, self.ranks_by_dssim
        )
        position = projection.position if is_placed else None
        return Placement(
            genome.id,
            genome.source,
            genome.position,
            self.reference.version,
            "placed" if is_placed else "unplaced",
            verdict,
            lineage=lineage,
            uncalled=uncalled,
            strand=strand,
            map=None if position is None else Point(*position.tolist()),
            neighbours=neighbours,
            unaligned_neighbours=unaligned_ids,
            mixed=classification.mixed_segments,
            length=length,
            ambiguous=classification.ambiguous_fraction,
            partial=classification.is_partial,
            notes=(*notes, *genome.notes),
            sequence=sequence,
            input_sequence=genome.sequence,
            matches=matches,
            next_species=next_species,
            identical_to=identical_ids,
            haplotype=haplotype,
            novel=novel,
            overlap=classification.end_overlap,
            genes=classification.genes,
            flags=classification.flags,
            trimmed=classification.trimmed,
            trace=genome.trace,
            smallest_stretch=classification.min_detectable_bases,
            organism=genome.organism,
            embedded=classification.embedded,
            unplaced_reason=unplaced_reason,
            is_whole_genome=has_image and not classification.embedded,
        )

    def _find_verdict_neighbour(
        self, query: _ClassifiedQuery, neighbours: tuple[Neighbour, ...]
    ) -> Neighbour:
        """Return the record that the verdict cites: the unnamed match, or else the nearest hit.

        It is not the first of ``neighbours`` if those are ranked by DSSIM.
        """
        row, species = neighbours[0].row, query.classification.identification.species
        if not species.is_named:
            row = species.matched[0].hit.row
        elif self.ranks_by_dssim:
            (row,) = query.classification.find_nearest_rows(1)
        return (
            neighbours[0]
            if row == neighbours[0].row
            else self._build_neighbours(query, [row], {})[0]
        )

    def _build_neighbours(
        self, query: _ClassifiedQuery, rows: list[int], dssims: dict[int, float]
    ) -> tuple[Neighbour, ...]:
        """Return ``rows`` as neighbours of ``query``. ``dssims`` holds its DSSIMs, by row."""
        classification = query.classification
        contigs = classification.full_query.canonical.contigs
        longest = max(contigs, key=lambda contig: len(contig.bases))
        input_index = sum(contig.offset < longest.offset for contig in contigs)
        # Alignments are to the canonical strand, and ``same_strand`` is for the oriented query.
        is_query_reverse = longest.is_reverse != query.is_contig_reversed[input_index]
        alignments, scores = classification.align_rows(rows), classification.get_kmer_scores(rows)
        labels = map(self._get_label, rows)
        return tuple(
            [
                Neighbour(
                    label.accession,
                    label.organism,
                    label.lineage,
                    dssims.get(row),
                    alignment.identity,
                    alignment.coverage,
                    score,
                    (alignment.is_reverse != label.is_flipped) == is_query_reverse,
                    row,
                    label.extra,
                )
                for row, alignment, score, label in zip(
                    rows, alignments, scores, labels, strict=True
                )
            ]
        )
