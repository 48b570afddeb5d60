"""Inference for multilayer perceptrons (MLPs)."""

from typing import NamedTuple

import numpy as np

from placer.native.jit import jit_kernel
from placer.sequence.arrays import Float64Array


class Network(NamedTuple):
    """An ensemble of MLPs of one shape, with ReLU activations and one output each."""

    feature_bounds: Float64Array
    """Shape (2, features): the training minimum and maximum, to which inputs are clipped."""
    layers: tuple[Float64Array, ...]
    """Each of shape (members, inputs + 1, outputs). The last of the input rows holds the biases."""

    def predict_log_odds(self, features: Float64Array) -> Float64Array:
        """Return the members' mean output, of shape (rows,), for ``features`` (rows, features).

        A one-dimensional ``features`` counts as one row.

        >>> hidden, output = np.array([[[2.0], [-1.0]]]), np.array([[[1.0], [0.5]]])
        >>> network = Network(np.array([[0.0], [3.0]]), (hidden, output))
        >>> network.predict_log_odds(np.array([[0.0], [1.0], [9.0]])).tolist()
        [0.5, 1.5, 5.5]
        """
        rows = np.ascontiguousarray(np.atleast_2d(features), np.float64)
        if rows.shape[1] != (expected := self.feature_bounds.shape[1]):
            raise ValueError(f"features has {rows.shape[1]} columns, not {expected}.")
        layers = tuple([np.ascontiguousarray(layer, np.float64) for layer in self.layers])
        return _predict_rows(rows, self.feature_bounds, layers)


@jit_kernel(fastmath={"contract"})
def _predict_rows(
    features: Float64Array, bounds: Float64Array, layers: tuple[Float64Array, ...]
) -> Float64Array:
    """Return ``Network(bounds, layers).predict_log_odds(features)``.

    A query has only a few rows, for which these loops are faster than calls of BLAS.
    """
    member_count, width = len(layers[0]), 0
    for layer in layers:
        width = max(width, layer.shape[1])
    log_odds, inputs, outputs = np.zeros(len(features)), np.empty(width), np.empty(width)
    for member in range(member_count):
        for row in range(len(features)):
            for unit in range(features.shape[1]):
                inputs[unit] = min(max(features[row, unit], bounds[0, unit]), bounds[1, unit])
            for layer in layers:
                _, input_count, output_count = layer.shape
                for output in range(output_count):
                    outputs[output] = layer[member, input_count - 1, output]
                for unit in range(input_count - 1):
                    value = inputs[unit]
                    for output in range(output_count):
                        outputs[output] += value * layer[member, unit, output]
                for output in range(output_count):
                    inputs[output] = max(outputs[output], 0.0)
            log_odds[row] += outputs[0] / member_count
    return log_odds


def apply_sigmoid(log_odds: Float64Array) -> Float64Array:
    """Return the probabilities that correspond to ``log_odds``.

    >>> apply_sigmoid(np.log([1, 3])).round(3).tolist()
    [0.5, 0.75]
    """
    return (1 + np.tanh(log_odds / 2)) / 2
