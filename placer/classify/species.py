"""Find the species that are close to a query, their probabilities, and which of them it matches.

The presence model gives the probability that the query belongs to any of them, and the choice model
divides it among them. models/species.py names the features of both.
"""

from collections.abc import Callable, Iterable, Sequence
from math import log, log1p
from typing import NamedTuple

from placer.classify import (
    DEFAULT_SPECIES_CONFIDENCE,
    SHORT_MARKER_BASES,
    SHORT_MARKER_CONFIDENCE,
    SHORT_MARKER_IDENTITY,
)
from placer.classify.classifier import Classifier
from placer.classify.species_features import (
    MAX_SUPPORT_RECORDS,
    MAX_TIE_DISTANCE,
    compute_log_shortness,
    compute_presence_features,
    count_tied_records,
)
from placer.models.species import (
    CHOICE_FEATURES,
    PriorFeatures,
    compute_odds,
    load_species_model,
    replace_prior,
)
from placer.search.hits import Hit, SearchResult
from placer.search.query import AlignmentSummary
from placer.sequence.encoding import BARCODE_LIMIT_BASES
from placer.taxonomy.tree import NO_NODE, SPECIES, Tree

MAX_CANDIDATES = 24
"""Only this many of the nearest species are scored, to bound the time for a query."""
MIN_TIE_PROBABILITY_RATIO = 0.1
"""A species with this fraction of the highest probability is not distinguished from the best."""
UNLISTED_PRIOR_RATIO = 0.1
"""The prior of a species that a checklist omits, relative to one that it lists."""

# Features. The model was fitted with these values, so changing one requires a refit.
MIN_MAJORITY_RATIO = 2
"""A candidate is a minority if another has over this many times its records near the query."""
_MAX_EFFECTIVE_COLUMNS = 2000
"""The cap on alignment length when an excess distance is converted to a count of differences."""

_MINORITY_FEATURE_INDEX = CHOICE_FEATURES.index("log_minority_ratio")


class SpeciesProbability(NamedTuple):
    """The probability that the query belongs to a named species or to an unnamed cluster."""

    node: int
    hit: Hit
    """Its nearest record."""
    probability: float


class SpeciesCandidates(NamedTuple):
    """The species, or unnamed clusters, that are close to a query."""

    hits: list[Hit]
    """The nearest record of each, nearest first."""
    is_named: bool
    """Whether all are named species. False if an unnamed record is clearly the nearest."""
    nearest_hit: Hit
    """The first of ``hits`` that is not an outlier."""
    outlier_clusters: list[int]
    """Tied clusters with far fewer near records than another, which are probably mislabelled."""
    choice_features: list[list[float]]
    """Shape (hits, CHOICE_FEATURES)."""
    choice_probabilities: list[float]
    """The probability of each, given that the query belongs to one of them."""


class SpeciesPosterior(NamedTuple):
    """The probabilities of the candidates for the query's species."""

    candidates: list[SpeciesProbability]
    matched: list[SpeciesProbability]
    """None, one, or several candidates that cannot be distinguished."""
    is_named: bool
    """False if ``matched`` holds unnamed clusters instead of species."""
    called: list[SpeciesProbability]
    """The candidates whose common taxa are called: no others that a checklist makes improbable."""


EMPTY_POSTERIOR = SpeciesPosterior([], [], True, [])


class Checklist:
    """The species that can occur in a sample. Names are compared without regard to case."""

    def __init__(self, species: Iterable[str], tree: Tree) -> None:
        self._names = {name.casefold() for name in species}
        self._tree = tree
        self._names_by_genus: dict[str, list[str]] = {}
        for name in self._names:
            self._names_by_genus.setdefault(name.partition(" ")[0], []).append(name)
        self._log_odds_by_genus: dict[str, float] = {}

    def __contains__(self, species: str) -> bool:
        return species.casefold() in self._names

    def compute_prior(self, species: str) -> PriorFeatures:
        """Return the prior features for a query whose most probable match is ``species``."""
        genus = species.casefold().partition(" ")[0]
        if genus not in self._log_odds_by_genus:
            names = self._names_by_genus.get(genus, ())
            stored_count = sum(bool(self._tree.find_by_name(name)) for name in names)
            odds = (stored_count + 0.5) / (len(names) - stored_count + 0.5)
            self._log_odds_by_genus[genus] = log(odds)
        return PriorFeatures(has_checklist=1, listed_genus_log_odds=self._log_odds_by_genus[genus])


def has_species_name(classifier: Classifier, cluster: int) -> bool:
    """Return whether the lineage of ``cluster`` reaches the species rank."""
    leaf = classifier.clusters.leaf_nodes.item(cluster)
    return leaf != NO_NODE and classifier.tree.ranks.item(leaf) == SPECIES


def find_species_candidates(
    classifier: Classifier, result: SearchResult
) -> SpeciesCandidates | None:
    """Return the candidates among the close hits of ``result``, or None if it has no close hit.

    They are the named species or, if an unnamed record is clearly nearer, all close clusters.
    """
    if not result.close_hits:
        return None
    hits = _deduplicate_hits(result.close_hits, lambda hit: hit.cluster)
    named_hits = [hit for hit in hits if has_species_name(classifier, hit.cluster)]
    max_distance = hits[0].alignment.distance + MAX_TIE_DISTANCE
    if is_named := bool(named_hits) and named_hits[0].alignment.distance <= max_distance:
        leaves = classifier.clusters.leaf_nodes
        hits = _deduplicate_hits(named_hits, lambda hit: leaves.item(hit.cluster))
    hits = hits[:MAX_CANDIDATES]
    excesses = [max(0.0, hit.alignment.distance - hits[0].alignment.distance) for hit in hits]
    features = _compute_choice_features(classifier, result, hits, excesses)
    odds = [compute_odds(load_species_model().choice_weights, row) for row in features]
    total_odds, min_odds = sum(odds), MIN_TIE_PROBABILITY_RATIO * max(odds)
    outliers = [
        hit.cluster
        for hit, row, hit_odds, excess in zip(hits, features, odds, excesses, strict=True)
        if row[_MINORITY_FEATURE_INDEX] > 0 and hit_odds < min_odds and excess <= MAX_TIE_DISTANCE
    ]
    nearest_hit = next(hit for hit in hits if hit.cluster not in outliers)
    probabilities = [hit_odds / total_odds for hit_odds in odds]
    return SpeciesCandidates(hits, is_named, nearest_hit, outliers, features, probabilities)


def _deduplicate_hits(hits: Sequence[Hit], get_key: Callable[[Hit], int]) -> list[Hit]:
    """Return the first of ``hits`` for each key, in their order."""
    first_hits: dict[int, Hit] = {}
    for hit in hits:
        first_hits.setdefault(get_key(hit), hit)
    return list(first_hits.values())


def choose_best_cluster(
    classifier: Classifier, candidates: SpeciesCandidates, checklist: Checklist | None = None
) -> int:
    """Return the cluster of the most probable of ``candidates`` that is not an outlier."""
    weights = _apply_checklist(classifier, candidates, checklist)
    weights = [
        0 if hit.cluster in candidates.outlier_clusters else weight
        for hit, weight in zip(candidates.hits, weights, strict=True)
    ]
    return candidates.hits[weights.index(max(weights))].cluster


def _apply_checklist(
    classifier: Classifier, candidates: SpeciesCandidates, checklist: Checklist | None
) -> list[float]:
    """Return the choice probabilities, times UNLISTED_PRIOR_RATIO where ``checklist`` omits one."""
    if not checklist or not candidates.is_named:
        return candidates.choice_probabilities
    leaves = classifier.clusters.leaf_nodes[[hit.cluster for hit in candidates.hits]]
    return [
        probability * (1 if classifier.tree.get_name(leaf) in checklist else UNLISTED_PRIOR_RATIO)
        for probability, leaf in zip(candidates.choice_probabilities, leaves, strict=True)
    ]


def _compute_choice_features(
    classifier: Classifier, result: SearchResult, hits: list[Hit], excesses: list[float]
) -> list[list[float]]:
    """Return CHOICE_FEATURES for ``hits``, whose distances exceed the first's by ``excesses``.

    A mislabelled record shows as a minority among many near records of another species or genus.
    """
    if len(hits) == 1:
        return [[0.0] * len(CHOICE_FEATURES)]
    nearest = hits[0].alignment
    scan_indices = dict(zip(result.clusters.tolist(), result.scan_indices.tolist(), strict=True))
    support = [count_tied_records(result.scan, scan_indices[hit.cluster]) for hit in hits]
    leaves = classifier.clusters.leaf_nodes[[hit.cluster for hit in hits]].tolist()
    genera = [leaf if leaf == NO_NODE else classifier.tree.parents.item(leaf) for leaf in leaves]
    tied = (index for index, excess in enumerate(excesses) if excess <= MAX_TIE_DISTANCE)
    majority = max(tied, key=lambda index: support[index])
    majority_count = min(support[majority], MAX_SUPPORT_RECORDS)
    rows, log_shortness = [], compute_log_shortness(nearest.columns)
    for near_count, excess, genus in zip(support, excesses, genera, strict=True):
        log_minority_ratio = log(max(1, majority_count / near_count / MIN_MAJORITY_RATIO))
        log_excess = log1p(excess * min(nearest.columns, _MAX_EFFECTIVE_COLUMNS))
        features = {
            "log_excess_differences": log_excess,
            "excess_distance": excess,
            "log_minority_ratio": log_minority_ratio,
            "log_minority_ratio_across_genera": log_minority_ratio * (genus != genera[majority]),
            "log_excess_differences_by_shortness": log_excess * log_shortness,
            "log_excess_differences_if_long": log_excess * (nearest.columns >= BARCODE_LIMIT_BASES),
            "log_minority_ratio_by_shortness": log_minority_ratio * min(log_shortness, 1),
        }
        rows.append([features[name] for name in CHOICE_FEATURES])
    return rows


def compute_species_posterior(
    classifier: Classifier,
    result: SearchResult,
    candidates: SpeciesCandidates,
    checklist: Checklist | None,
) -> SpeciesPosterior:
    """Return the probabilities of ``candidates``, and which of them are matched and called.

    ``result`` is the search without the candidates' outliers.
    """
    nearest = candidates.nearest_hit
    features = compute_presence_features(classifier, result, nearest.cluster, nearest.alignment)
    probabilities = _predict_probabilities(classifier, candidates, features, None)
    matched = called = select_matches(probabilities)
    if checklist and candidates.is_named:  # a checklist can add a match, but never removes one
        features = replace_prior(
            features, compute_checklist_prior(classifier, candidates, checklist)
        )
        probabilities = _predict_probabilities(classifier, candidates, features, checklist)
        called = select_matches(probabilities)
        matched_nodes = {candidate.node for candidate in (*matched, *called)}
        get_name = classifier.tree.get_name
        called = [entry for entry in called if get_name(entry.node) in checklist] or called
        matched = [candidate for candidate in probabilities if candidate.node in matched_nodes]
    is_named = not matched or has_species_name(classifier, matched[0].hit.cluster)
    matched = [
        candidate
        for candidate in matched
        if has_species_name(classifier, candidate.hit.cluster) == is_named
    ]
    return SpeciesPosterior(probabilities, matched, is_named, called)


def compute_checklist_prior(
    classifier: Classifier, candidates: SpeciesCandidates, checklist: Checklist
) -> PriorFeatures:
    """Return the prior features from ``checklist`` for the best of the named ``candidates``."""
    cluster = choose_best_cluster(classifier, candidates, checklist)
    species = classifier.tree.get_name(classifier.clusters.leaf_nodes.item(cluster))
    return checklist.compute_prior(species)


def _predict_probabilities(
    classifier: Classifier,
    candidates: SpeciesCandidates,
    presence_features: list[float],
    checklist: Checklist | None,
) -> list[SpeciesProbability]:
    """Return the probability of each of ``candidates``, highest first.

    The remainder to 1 is the probability that the query belongs to another species.
    """
    nodes = classifier.clusters.leaf_nodes[[hit.cluster for hit in candidates.hits]].tolist()
    presence_odds = compute_odds(load_species_model().presence_weights, presence_features)
    odds = [
        presence_odds * weight for weight in _apply_checklist(classifier, candidates, checklist)
    ]
    total_odds = sum(odds) + 1
    probabilities = [hit_odds / total_odds for hit_odds in odds]
    species = map(SpeciesProbability, nodes, candidates.hits, probabilities, strict=True)
    return sorted(species, key=lambda candidate: -round(candidate.probability, 9))


def select_matches(candidates: list[SpeciesProbability]) -> list[SpeciesProbability]:
    """Return the ``candidates`` tied with the first; none unless they are together probable."""
    min_probability = MIN_TIE_PROBABILITY_RATIO * candidates[0].probability
    tied = [candidate for candidate in candidates if candidate.probability >= min_probability]
    threshold = get_match_threshold(candidates[0].hit.alignment)
    return tied if sum(candidate.probability for candidate in tied) >= threshold else []


def get_match_threshold(alignment: AlignmentSummary) -> float:
    """Return the probability that a match needs, given the ``alignment`` to its best species."""
    is_short = alignment.columns < SHORT_MARKER_BASES
    is_divergent = (alignment.identity or 0) < SHORT_MARKER_IDENTITY
    return SHORT_MARKER_CONFIDENCE if is_short and is_divergent else DEFAULT_SPECIES_CONFIDENCE
