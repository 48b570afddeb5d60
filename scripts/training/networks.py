"""Fit a small ensemble of MLPs, and merge it into one Network."""

from collections.abc import Sequence

import numpy as np
from sklearn.neural_network import MLPClassifier

from placer.models.network import Network
from placer.sequence.arrays import Float64Array

ENSEMBLE_SIZE = 3
MLP_OPTIONS = {"hidden_layer_sizes": (16,), "batch_size": 256, "learning_rate_init": 4e-3}


def fit_merged_network(
    table: Float64Array,
    labels: Sequence[bool],
    weights: Sequence[float],
    *,
    l2_penalty: float,
    epoch_count: int,
) -> Network:
    """Return a Network for ``labels``, given ``table`` (rows, features) and ``weights``."""
    bounds = np.quantile(table, [0.001, 0.999], axis=0)
    table = np.clip(table, *bounds)
    mean, scale = table.mean(axis=0), table.std(axis=0) + 1e-3
    hidden_layers, output_weights, bias = [], [], 0.0
    for seed in range(ENSEMBLE_SIZE):
        network = MLPClassifier(**MLP_OPTIONS, alpha=l2_penalty, random_state=seed)
        for _ in range(epoch_count):
            network.partial_fit((table - mean) / scale, labels, np.array(weights), [False, True])
        hidden_weights = network.coefs_[0] / scale[:, None]
        hidden_layers.append(
            np.vstack([hidden_weights, network.intercepts_[0] - mean @ hidden_weights])
        )
        output_weights += (network.coefs_[1][:, 0] / ENSEMBLE_SIZE).tolist()
        bias += network.intercepts_[1][0] / ENSEMBLE_SIZE
    # The ensemble is merged into one wider MLP, whose output is the members' mean.
    return Network(
        bounds, (np.hstack(hidden_layers)[None], np.array([*output_weights, bias])[None, :, None])
    )
