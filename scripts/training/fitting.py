"""Fit the ranking and taxon models."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from sklearn.neural_network import MLPClassifier

from placer.classify.identify import choose_anchor
from placer.classify.taxon_features import compute_taxon_features
from placer.models.features import NOVELTY_RANKS
from placer.models.network import Network
from placer.parallel import map_in_threads
from placer.search.hits import SearchResult, score_query
from placer.search.pipeline import search_references
from placer.search.query import Query
from placer.search.ranking import RANKING_FEATURES, blend_by_length
from placer.sequence.arrays import Float64Array
from scripts.benchmarks.accuracy.scoring import grade_calls
from scripts.training.cases import TrainingCase

TAXON_NETWORK_COUNT, ABSENCE_NETWORK_COUNT = 3, 2
NETWORK_PARAMETERS = {"hidden_layer_sizes": (48, 24), "learning_rate_init": 0.002}
PENALTY_PER_ROW = 2e-4
"""The L2 penalty on the weights of a network, relative to the loss of one taxon."""
BATCH_SIZES = (256,) * 8 + (1024,) * 4 + (4096,) * 3 + (16_384,) * 3
"""One for each epoch. Growing batches reduce the noise of the last steps."""
RIDGE_PENALTY = 1e-4
"""The coefficient of the squared weights, added to the mean negative log likelihood."""


class ChoiceSet(NamedTuple):
    """Alternatives with one row of ``features`` each, of which at least one should be correct."""

    features: Float64Array
    is_correct: list[bool]
    weight: float


def map_search_results[T](
    cases: Iterable[TrainingCase],
    ranking_weights: Float64Array,
    threads: int | None,
    extract: Callable[[TrainingCase, SearchResult], T | None],
) -> list[T]:
    """Search each of ``cases``, and return the values of ``extract`` that are not None."""

    def search_case(case: TrainingCase) -> T | None:
        search_index = case.classifier.search_index
        query = Query(case.sequence, search_index.sequences)
        scores = score_query(query, search_index, case.excluded)
        result = search_references(query, search_index, scores, ranking_weights, case.excluded)
        return extract(case, result) if result else None

    return [value for value in map_in_threads(search_case, cases, threads) if value is not None]


def fit_conditional_logit(choices: Sequence[ChoiceSet], signs: Sequence[int] = ()) -> Float64Array:
    """Return the weights that maximize the likelihood of a correct alternative in ``choices``.

    An alternative's odds are ``exp(features @ weights)``. ``signs``, if given, constrains each
    weight to be non-negative (1) or non-positive (-1), or leaves it free (0).
    """
    counts = np.array([len(choice.is_correct) for choice in choices])
    starts = np.cumsum(counts) - counts
    features = np.concatenate([choice.features for choice in choices], dtype=float)
    correct_mask = np.where(np.concatenate([choice.is_correct for choice in choices]), 0, -np.inf)
    case_weights = np.array([choice.weight for choice in choices], float)
    case_weights /= case_weights.sum()
    # Only differences within a case matter, so centring it changes no probability.
    scale = features.std(axis=0) + 1e-9
    features -= np.repeat(np.add.reduceat(features, starts) / counts[:, None], counts, axis=0)
    features /= scale

    def compute_loss(weights: Float64Array) -> tuple[float, Float64Array]:
        value, residuals = RIDGE_PENALTY * weights @ weights, np.zeros(len(features))
        scores = features @ weights
        for sign, log_odds in ((1, scores), (-1, scores + correct_mask)):
            maxima = np.maximum.reduceat(log_odds, starts)
            odds = np.exp(log_odds - np.repeat(maxima, counts))
            totals = np.add.reduceat(odds, starts)
            value += sign * case_weights @ (maxima + np.log(totals))
            residuals += sign * odds * np.repeat(case_weights / totals, counts)
        return float(value), residuals @ features + 2 * RIDGE_PENALTY * weights

    bounds = [(0 if sign > 0 else None, 0 if sign < 0 else None) for sign in signs] or None
    initial = np.zeros(len(scale))
    return minimize(compute_loss, initial, jac=True, method="L-BFGS-B", bounds=bounds).x / scale


def build_ranking_choice(case: TrainingCase, result: SearchResult) -> ChoiceSet | None:
    """Return the hits of ``result`` as alternatives, or None if they do not inform the ranking.

    The correct hits are those that share the most taxa with the query.
    """
    tree, query_taxa = case.classifier.tree, set(case.record.lineage)
    leaves = case.classifier.clusters.leaf_nodes[result.clusters]
    depths = [len(query_taxa.intersection(tree.get_lineage(leaf))) for leaf in leaves]
    is_correct = [depth == max(depths) for depth in depths]
    if all(is_correct) or result.close_hits:
        return None
    features = np.kron(blend_by_length(result.query.unmasked_count), result.ranking_features)
    return ChoiceSet(features.astype(np.float64), is_correct, case.weight)


def _get_ranking_sign(feature: str) -> int:
    """Return the required sign of the weight of ``feature``, so that nearer hits rank higher."""
    if feature.endswith("log_hit_count"):
        return 0
    is_distance = feature.endswith(("divergence", "transversions", "distance"))
    return -1 if is_distance else 1


def fit_ranking(cases: Iterable[TrainingCase], threads: int | None) -> Float64Array:
    """Return ``PlacementModel.ranking_weights``, fitted to ``cases``."""
    weights = np.zeros((2, len(RANKING_FEATURES)))
    choices = map_search_results(cases, weights, threads, build_ranking_choice)
    signs = [_get_ranking_sign(name) for name in RANKING_FEATURES]
    return fit_conditional_logit(choices, signs * 2).reshape(weights.shape)


class TaxonExample(NamedTuple):
    """The features of a candidate lineage, with each model's label: 1, 0, or NaN for none."""

    features: NDArray[np.float32]
    """Shape (taxa, TAXON_FEATURES)."""
    is_correct: Float64Array
    """Labelled down to the first incorrect taxon, or to the end of the query's lineage."""
    is_absent: Float64Array
    """Whether the reference lacks the query's own taxon. Labelled at NOVELTY_RANKS."""
    weight: float


def build_taxon_example(case: TrainingCase, result: SearchResult) -> TaxonExample | None:
    """Return the features and labels of the candidate lineage; None if it is empty."""
    lineage, features = compute_taxon_features(
        case.classifier, result, choose_anchor(case.classifier, result)
    )
    if not lineage.taxa:
        return None
    is_correct = np.array(grade_calls(lineage.taxa, case.record.lineage), float)
    is_correct[np.cumsum(is_correct == 0) - (is_correct == 0) > 0] = np.nan
    is_absent = np.full(len(is_correct), np.nan)
    tree, offsets = case.classifier.tree, case.classifier.clusters.node_offsets
    for depth, (rank, _) in enumerate(lineage.taxa):
        if rank in NOVELTY_RANKS and (name := case.record.get_name(rank)):
            ranges = (offsets[[node, tree.subtree_ends[node]]] for node in tree.find_by_name(name))
            is_absent[depth] = all(
                case.excluded.count_clusters_in_range(start, end) == end - start
                for start, end in ranges
            )
    return TaxonExample(features.astype(np.float32), is_correct, is_absent, case.weight)


def fit_networks(
    examples: Sequence[TaxonExample], labels: Sequence[Float64Array], member_count: int
) -> Network:
    """Return ``member_count`` MLPs fitted to the taxa of ``examples`` whose ``labels`` are not NaN.

    Standardization is folded into their first layer.
    """
    targets = np.concatenate(labels)
    is_labelled = ~np.isnan(targets)
    features = np.concatenate([example.features for example in examples])[is_labelled]
    case_weights = np.repeat([example.weight for example in examples], list(map(len, labels)))
    sample_weights = case_weights[is_labelled].astype(np.float32)
    bounds = np.quantile(features, [0.0005, 0.9995], axis=0).astype(float)
    features = np.clip(features, *bounds)
    mean, scale = features.mean(axis=0), features.std(axis=0) + 1e-3
    standardized = ((features - mean) / scale).astype(np.float32)
    layers = []
    for seed in range(member_count):
        network = MLPClassifier(**NETWORK_PARAMETERS, random_state=np.random.RandomState(seed))
        for batch_size in BATCH_SIZES:
            # scikit-learn divides the penalty by the batch's weight, so it must grow with it.
            alpha = PENALTY_PER_ROW * batch_size
            network.set_params(batch_size=min(batch_size, len(features)), alpha=alpha)
            network.partial_fit(
                standardized, targets[is_labelled] > 0, sample_weights, classes=[False, True]
            )
        weights = [matrix.astype(float) for matrix in network.coefs_]
        biases = list(network.intercepts_)
        weights[0] /= scale[:, None]
        biases[0] = biases[0] - mean @ weights[0]
        layers.append([np.vstack(layer) for layer in zip(weights, biases, strict=True)])
    return Network(bounds, tuple(map(np.array, zip(*layers, strict=True))))


def fit_taxa(examples: Sequence[TaxonExample]) -> tuple[Network, Network]:
    """Return the taxon network and the absence network, fitted to ``examples`` of novel species."""
    return (
        fit_networks(examples, [example.is_correct for example in examples], TAXON_NETWORK_COUNT),
        fit_networks(examples, [example.is_absent for example in examples], ABSENCE_NETWORK_COUNT),
    )
