"""Detect queries that are entirely or mostly non-mitochondrial.

Mitochondria descend from bacteria, and plant mitogenomes contain plastid insertions, so such DNA
has hits in a reference. A barcode is first tested for bacterial COI. Unless its hit is convincing,
a query is then aligned to the decoys, and the contamination model weighs them against its hits.
"""

from math import asinh, log
from typing import NamedTuple

import numpy as np

from placer.classify.bacterial_coi import CoiSegment, find_coi_segment, is_prokaryote_lineage
from placer.classify.classifier import Classifier
from placer.classify.decoys import (
    Coverage,
    DecoyHit,
    compute_coverage,
    compute_record_decoy_score,
    count_set_bits,
    find_nearest_decoy,
)
from placer.classify.embedded import COMPACT_MITOGENOME_BASES, find_embedded_spans, has_flanks
from placer.classify.results import ContaminationResult, QueryInterval
from placer.models.contamination import ContaminationFeatures, load_contamination_model
from placer.search.hits import SearchResult
from placer.search.query import Query
from placer.sequence.annotations import Flag
from placer.sequence.encoding import BARCODE_LIMIT_BASES
from placer.sequence.records import Genome

BACTERIAL_COI = "bacterial COI"
"""The kind of contamination that is recognised without a decoy."""
FLAG_BY_KIND: dict[str | None, Flag] = {
    BACTERIAL_COI: Flag.BACTERIAL,
    "bacterial 16S": Flag.BACTERIAL,
    "bacterial": Flag.BACTERIAL,
    "plastid": Flag.PLASTID,
    "plastid rRNA": Flag.PLASTID,
    "nuclear rRNA": Flag.NUCLEAR,
    "nuclear": Flag.NUCLEAR,
}
"""The flag of each kind of contamination. A vector has none."""

MIN_CERTAIN_BARCODE_SCORE, MIN_CERTAIN_GENOME_SCORE = 0.6, 0.3
"""Decoys are skipped at this score per query base against a compact record: no contaminant in
the tuning data scored as high."""
MIN_MITOGENOME_MATCH_SCORE = 0.8
"""COI with this score per base (90% identity) against a whole mitogenome is mitochondrial, even if
it looks bacterial, as that of a few protists does."""
MIN_CERTAIN_DECOY_SCORE, MIN_REPORTED_DECOY_SCORE = 0.4, 0.03
"""Scores per query base from which a rejected query is said to be, or to contain, a decoy's kind of
DNA."""
MAX_LOW_COVERAGE = 0.5
"""A query that resembles no decoy can be rejected only if less than this fraction of it aligns."""
MIN_COMPETING_SCORE_RATIO = 0.5
"""Below this fraction of the best hit's score, a decoy is no reason to examine the hits, which
takes an alignment of each to the decoys."""
MAX_INSERT_VECTOR_FRACTION = 0.1
"""The fraction of a cloned insert's aligned bases that may also align to the vector, as alignments
overrun the junctions. More indicates that the reference record itself contains vector."""
LIBRARY_HIT_COUNT = 3
"""The top hits that are examined: one foreign record is a contaminant, and several a library."""


class ScreeningResult(NamedTuple):
    """The outcome of ``screen_contamination``. With all defaults, the query is mitochondrial."""

    contamination: ContaminationResult | None = None
    """Set if the query must get no taxon."""
    spans: tuple[QueryInterval, ...] = ()
    """The mitochondrial intervals, if they are embedded in other DNA."""
    kind: str | None = None
    """The kind of the foreign DNA: of the whole query, or of the flanks of ``spans``."""

    @property
    def flags(self) -> tuple[Flag, ...]:
        """The flag of ``kind``, if it has one."""
        return (FLAG_BY_KIND[self.kind],) if self.kind in FLAG_BY_KIND else ()


MITOCHONDRIAL = ScreeningResult()


class ContaminationEvidence(NamedTuple):
    """The features of a query, with what is reported if the model rejects or accepts it."""

    features: ContaminationFeatures
    rejection: ContaminationResult
    spans: tuple[QueryInterval, ...]


def screen_contamination(
    genome: Genome, classifier: Classifier, search_result: SearchResult | None, full_query: Query
) -> ScreeningResult:
    """Return whether ``genome`` is foreign, mitochondrial DNA embedded in other DNA, or neither.

    ``full_query`` is the whole sequence of ``genome``; ``search_result`` is None if it has no hits.
    """
    searched_query = search_result.query if search_result else full_query
    if not searched_query.unmasked_count:  # a pure tandem repeat has no bases to judge
        return MITOCHONDRIAL
    if screening := _screen_bacterial_coi(classifier, search_result, searched_query):
        return screening
    if search_result is None:
        coi = find_coi_segment(full_query.sequence)
        rejection = _describe_foreign_dna(full_query, find_nearest_decoy(full_query), coi)
        return ScreeningResult(rejection, kind=rejection.kind) if rejection.kind else MITOCHONDRIAL
    if not (evidence := collect_evidence(genome, classifier, search_result, full_query)):
        return MITOCHONDRIAL
    features, rejection, spans = evidence
    has_reason = rejection != ContaminationResult() and not _is_cloned_insert(evidence)
    if has_reason and load_contamination_model().predict_log_odds(np.array(features)).item() > 0:
        return ScreeningResult(rejection, kind=rejection.kind)
    return ScreeningResult(None, spans, rejection.kind or "nuclear") if spans else MITOCHONDRIAL


def collect_evidence(
    genome: Genome, classifier: Classifier, search_result: SearchResult, full_query: Query
) -> ContaminationEvidence | None:
    """Return the evidence on ``genome``; see ``screen_contamination`` for the parameters.

    Returns None, without loading the decoys, if it has a convincing hit to a compact record.
    """
    query = search_result.query
    hit_length = classifier.sequences.lengths.item(search_result.rows.item(0))
    reference = compute_coverage(query, search_result.alignment[:1])
    is_barcode = query.unmasked_count < BARCODE_LIMIT_BASES
    min_score = MIN_CERTAIN_BARCODE_SCORE if is_barcode else MIN_CERTAIN_GENOME_SCORE
    may_be_embedded = query is full_query and hit_length >= COMPACT_MITOGENOME_BASES[0]
    if (
        hit_length <= COMPACT_MITOGENOME_BASES[1]
        and reference.best_score >= min_score * query.unmasked_count
        and not (may_be_embedded and has_flanks(query, reference.best_aligned_bases))
    ):
        return None

    reference, decoy = compute_coverage(query, search_result.alignment), find_nearest_decoy(query)
    aligned_bases, kind = count_set_bits(reference.aligned_mask), decoy and decoy.kind
    spans: tuple[QueryInterval, ...] = ()
    if may_be_embedded and (kind == "vector" or has_flanks(query, aligned_bases)):
        repeats = decoy.coverage.aligned_mask if decoy and kind == "nuclear" else None
        spans = find_embedded_spans(genome, classifier, search_result, repeats)
    coi = find_coi_segment(query.sequence)
    features = _compute_features(classifier, search_result, reference, decoy, coi, bool(spans))
    rejection = _describe_foreign_dna(query, decoy, coi)
    if not rejection.kind and features.reference_coverage < MAX_LOW_COVERAGE:
        rejection = ContaminationResult(reference_coverage=100 * features.reference_coverage)
    return ContaminationEvidence(features, rejection, spans)


def _is_cloned_insert(evidence: ContaminationEvidence) -> bool:
    """Return whether ``evidence`` shows mitochondrial spans in a vector, and distinct from it.

    The contamination model does not decide this case: its training data has no cloned inserts.
    """
    return (
        evidence.rejection.kind == "vector"
        and bool(evidence.spans)
        and evidence.features.explained_fraction <= MAX_INSERT_VECTOR_FRACTION
        and not evidence.features.bacterial_coi_evidence
    )


def _screen_bacterial_coi(
    classifier: Classifier, search_result: SearchResult | None, query: Query
) -> ScreeningResult | None:
    """Return the result for a barcode ``query`` of bacterial COI, or None for any other query.

    It is rejected unless its nearest records are all labelled as bacteria.
    """
    if query.unmasked_count >= BARCODE_LIMIT_BASES:
        return None
    if (coi := find_coi_segment(query.sequence)).log_odds <= 0:
        return None
    if search_result:
        is_mitogenome = (
            classifier.sequences.lengths[search_result.rows] >= COMPACT_MITOGENOME_BASES[0]
        )
        scores = compute_coverage(query, search_result.alignment).scores
        if (scores[is_mitogenome] >= MIN_MITOGENOME_MATCH_SCORE * query.unmasked_count).any():
            return None
        tree = classifier.tree
        rows = [search_result.rows.item(0), *(hit.row for hit in search_result.close_hits)]
        if all(
            is_prokaryote_lineage(map(tree.get_name, tree.get_path(leaf)))
            for leaf in set(classifier.leaves[rows].tolist())
        ):
            return ScreeningResult(kind=BACTERIAL_COI)
    coverage = 100 * min(coi.base_count / query.unmasked_count, 1)
    return ScreeningResult(ContaminationResult(BACTERIAL_COI, coverage, True), kind=BACTERIAL_COI)


def _compute_features(
    classifier: Classifier,
    search_result: SearchResult,
    reference: Coverage,
    decoy_hit: DecoyHit | None,
    coi: CoiSegment,
    has_spans: bool,
) -> ContaminationFeatures:
    """Return the features of a query, whose hits have the coverage ``reference``."""
    base_count = search_result.query.unmasked_count
    kind, decoy = decoy_hit or DecoyHit(
        "", Coverage(0, 0, 0, np.zeros_like(reference.aligned_mask), np.zeros(1, np.int64))
    )
    aligned_bases = max(count_set_bits(reference.aligned_mask), 1)
    reference_score, decoy_score = max(reference.best_score, 1), max(decoy.best_score, 0)
    hit_scores = [0.0]
    if decoy_score > MIN_COMPETING_SCORE_RATIO * reference_score:
        rows = search_result.rows[:LIBRARY_HIT_COUNT].tolist()
        hit_scores = [compute_record_decoy_score(classifier, row) for row in rows]
        if len(rows) < min(LIBRARY_HIT_COUNT, len(classifier.clusters.leaf_nodes)):
            hit_scores.append(0.0)  # the other records are unrelated to the query
    return ContaminationFeatures(
        log_query_bases=log(base_count),
        log_hit_length=log(classifier.sequences.lengths.item(search_result.rows.item(0))),
        log_aligned_bases=log(aligned_bases),
        reference_coverage=aligned_bases / base_count,
        reference_score=reference_score / base_count,
        reference_similarity=reference_score / max(reference.best_aligned_bases, 1),
        decoy_coverage=count_set_bits(decoy.aligned_mask) / base_count,
        decoy_score=decoy_score / base_count,
        decoy_similarity=decoy_score / max(decoy.best_aligned_bases, 1),
        decoy_score_share=decoy_score / (decoy_score + reference_score),
        explained_fraction=count_set_bits(reference.aligned_mask & decoy.aligned_mask)
        / aligned_bases,
        is_bacterial_decoy=FLAG_BY_KIND.get(kind) is Flag.BACTERIAL,
        is_plastid_decoy=FLAG_BY_KIND.get(kind) is Flag.PLASTID,
        is_repeat_decoy=kind == "nuclear",
        hit_decoy_score=hit_scores[0],
        library_decoy_score=min(hit_scores),
        has_embedded_spans=has_spans,
        bacterial_coi_evidence=asinh(max(coi.log_odds, 0)),
    )


def _describe_foreign_dna(
    query: Query, decoy_hit: DecoyHit | None, coi: CoiSegment
) -> ContaminationResult:
    """Return the kind and extent of the foreign DNA in ``query``; empty if none is recognised."""
    if decoy_hit:
        kind, decoy = decoy_hit
        score_per_base = decoy.best_score / query.unmasked_count
        # A nuclear repeat is reported at any score, since no mitogenome should contain an Alu.
        if kind == "nuclear" or score_per_base >= MIN_REPORTED_DECOY_SCORE:
            coverage = 100 * count_set_bits(decoy.aligned_mask) / query.unmasked_count
            return ContaminationResult(kind, coverage, score_per_base >= MIN_CERTAIN_DECOY_SCORE)
    if coi.log_odds > 0:
        return ContaminationResult("bacterial", 100 * coi.base_count / query.unmasked_count)
    return ContaminationResult()
