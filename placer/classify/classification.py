"""The classification of one sequence, and what placements and findings derive from it."""

from dataclasses import dataclass
from functools import cached_property

from placer.classify.classifier import Classifier
from placer.classify.identify import Identification
from placer.classify.matches import find_species_matches
from placer.classify.mixed_bases import BaseMixture
from placer.classify.novelty import predict_novel_taxon
from placer.classify.results import (
    ContaminationResult,
    MixedSegment,
    Novelty,
    QueryInterval,
    SpeciesMatch,
)
from placer.classify.species import Checklist
from placer.classify.species_novelty import predict_novel_species
from placer.genes.analysis import NO_GENES, GeneAnalysis
from placer.search.hits import MAX_CLOSE_DISTANCE, SearchResult
from placer.search.query import AlignmentSummary, Query
from placer.sequence.annotations import Flag, Gene, Interval
from placer.sequence.encoding import BARCODE_LIMIT_BASES, count_bases
from placer.sequence.overlap import MIN_END_OVERLAP_BASES, measure_end_overlap

MIN_COMPLETE_FRACTION = 0.75
"""A query is partial below this fraction of the shortest genome among its nearest relatives."""
_NEAREST_CLUSTER_COUNT = 5
"""The relatives whose genome lengths a query is compared with."""
_MAX_LOG_SCORE_DEFICIT = 0.22
"""A relative's length counts only with about 80% of the nearest one's k-mer score, or more."""


@dataclass(frozen=True)
class Classification:
    """The result of ``classify_genome``, from which placements and findings are built."""

    classifier: Classifier
    identification: Identification
    """Of the sequence with ``mixed_segments`` masked."""
    full_query: Query
    """The whole query but for its trimmed ends."""
    mixed_segments: tuple[MixedSegment, ...] = ()
    min_detectable_bases: int | None = None
    """The length of the shortest detectable chimeric segment; None if detection does not apply."""
    contamination: ContaminationResult | None = None
    """Set if the sequence does not appear to be mitochondrial. The identification is then empty."""
    embedded: tuple[QueryInterval, ...] = ()
    """The mitochondrial intervals, if other DNA surrounds them. Only they are identified."""
    gene_analysis: GeneAnalysis = NO_GENES
    """In the coordinates of ``full_query``."""
    flags: tuple[Flag, ...] = ()
    """Empty for a sequence without a known defect."""
    trimmed: Interval | None = None
    """The part that was classified, or None if that is the whole query."""
    mixture: BaseMixture | None = None
    """Set if the query's IUPAC codes show more than one template."""

    @property
    def ambiguous_fraction(self) -> float:
        """The fraction of the classified bases that are not A, C, G or T."""
        return 1 - self.full_query.canonical.known_count / count_bases(self.full_query.sequence)

    @property
    def genes(self) -> tuple[Gene, ...]:
        """The genes of ``gene_analysis``, in the coordinates of the untrimmed query."""
        return self.gene_analysis.list_genes(self.trimmed.start - 1 if self.trimmed else 0)

    @cached_property
    def is_region_based(self) -> bool:
        """Whether the call is based on a barcode region or on ``embedded``, not on the full
        query.
        """
        return self.identification.query.seed_index.length < self.full_query.seed_index.length

    @cached_property
    def search_results(self) -> tuple[SearchResult | None, SearchResult | None]:
        """The search of the full query, and that of its barcode or embedded region."""
        identification = self.identification
        return (
            (identification.alternative_result, identification.search_result)
            if self.is_region_based
            else (identification.search_result, identification.alternative_result)
        )

    @cached_property
    def is_partial(self) -> bool:
        """Whether the query is a barcode, or much shorter than its nearest relatives' genomes."""
        base_count, result = self.full_query.canonical.known_count, self.search_results[0]
        if base_count < BARCODE_LIMIT_BASES or not result:
            return base_count < BARCODE_LIMIT_BASES or bool(self.embedded)
        scores = result.log_kmer_scores[:_NEAREST_CLUSTER_COUNT]
        rows = result.rows[:_NEAREST_CLUSTER_COUNT][scores >= scores[0] - _MAX_LOG_SCORE_DEFICIT]
        lengths = [len(self.classifier.sequences[row]) for row in rows]
        return base_count < MIN_COMPLETE_FRACTION * min(lengths)

    @cached_property
    def end_overlap(self) -> int:
        """The number of final bases that repeat the start, as in an untrimmed circular assembly."""
        if self.full_query.canonical.repeat_count < MIN_END_OVERLAP_BASES // 2:
            return 0
        return measure_end_overlap(self.full_query.sequence)

    def find_nearest_genomes(self, count: int) -> list[int]:
        """Return up to ``count`` rows nearest to the full query, or none if it is a barcode."""
        result = self.search_results[0]
        return (
            result.find_nearest_rows(count)
            if result and self.full_query.unmasked_count >= BARCODE_LIMIT_BASES
            else []
        )

    def find_nearest_rows(self, count: int) -> list[int]:
        """Return up to ``count`` rows from both searches, nearest first.

        A close barcode precedes the more distant genomes of other species, except the first.
        """
        full, regional = self.search_results
        if not full or not regional or self.is_region_based:
            return result.find_nearest_rows(count) if (result := regional or full) else []
        rows = full.find_nearest_rows(count)
        barcode_rows = [
            row
            for row in regional.find_nearest_rows(count)
            if self._is_barcode(row) and row not in rows
        ]
        for row, alignment in zip(
            barcode_rows, self.full_query.align_references(barcode_rows), strict=True
        ):
            leaves = self.classifier.leaves
            further_indices = (
                index
                for index, other in enumerate(self.full_query.align_references(rows))
                if index
                and leaves[rows[index]] != leaves[row]
                and other.distance > alignment.distance
            )
            rows.insert(
                next(further_indices, len(rows))
                if alignment.distance < MAX_CLOSE_DISTANCE
                else len(rows),
                row,
            )
        return rows[:count]

    def align_rows(self, rows: list[int]) -> list[AlignmentSummary]:
        """Return the full query's alignment to each of ``rows``, with ``embedded``'s identity if
        set.
        """
        alignments = self.full_query.align_references(rows)
        if not self.embedded:
            return alignments
        embedded_alignments = self.identification.query.align_references(rows)
        return [
            full._replace(identity=embedded.identity)
            for full, embedded in zip(alignments, embedded_alignments, strict=True)
        ]

    def get_kmer_scores(self, rows: list[int]) -> list[float]:
        """Return the k-mer score (0 to 1) of each of ``rows`` for the identified sequence."""
        result = self.identification.search_result
        return result.get_kmer_scores(rows) if result else [0.0] * len(rows)

    def find_identical_rows(self) -> list[int]:
        """Return the rows that equal the full query wherever both have a base.

        A mixture equals each of its templates in that way, so it gets only its exact copies.
        """
        rows = [
            row for result in self.search_results if result for row in result.find_identical_rows()
        ]
        if self.mixture:
            rows = list(filter(self.full_query.is_exact_copy, rows))
        if self.mixed_segments or self.search_results[1]:
            rows = [
                row
                for row in dict.fromkeys(rows)
                if self.full_query.align_references([row])[0].is_identical
            ]
        return rows

    def find_species_matches(
        self, checklist: Checklist | None = None
    ) -> tuple[tuple[SpeciesMatch, ...], SpeciesMatch | None]:
        """Return the named species that the query matches, and the nearest that it does not.

        ``checklist`` only sets their ``listed`` field.
        """
        if self.mixture and not self.identification.species.matched:
            return (), None
        return find_species_matches(self.classifier, self.identification, checklist)

    def find_novelty(self, called_count: int) -> Novelty | None:
        """Return the claim of a missing taxon below the first ``called_count`` calls, or None."""
        uncalled = self.identification.calls[called_count:]
        if not called_count or not uncalled or self.find_identical_rows():
            return None
        if uncalled[0].rank == "species":
            return self.find_novel_species()
        novel = self.find_novel_taxon()
        # A new genus of a class says too little, so only the next two ranks qualify.
        next_ranks = [call.rank for call in uncalled if call.rank][:2]
        return novel if novel and novel.rank in next_ranks else None

    def find_novel_species(self) -> Novelty | None:
        """Return the claim of a new species; None if improbable, or if a flag may explain it."""
        return None if self.flags else predict_novel_species(self.classifier, self.identification)

    def find_novel_taxon(self) -> Novelty | None:
        """Return the claim of a new genus, family or order; None if improbable or unsupported."""
        # A fragment that barely aligns is uninformative, which is no evidence of novelty.
        novel = predict_novel_taxon(self.classifier, self.identification, self.flags)
        if novel and self.is_partial:
            return novel if self.align_rows(self.identification.rows[:1])[0].identity else None
        return novel

    def _is_barcode(self, row: int) -> bool:
        return len(self.classifier.sequences[row]) < BARCODE_LIMIT_BASES
