"""The network's kernel, checked against matrix products."""

from itertools import pairwise

import numpy as np
import pytest

from placer.models.network import Network


@pytest.mark.parametrize("widths", [(5, 9, 1), (82, 48, 24, 1)])
@pytest.mark.parametrize("row_count", [0, 1, 7])
def test_log_odds_match_matrix_products(widths, row_count):
    rng = np.random.default_rng(0)
    shapes = [(3, inputs + 1, outputs) for inputs, outputs in pairwise(widths)]
    layers = tuple(rng.normal(size=shape) for shape in shapes)
    features = rng.normal(size=(row_count, widths[0]))
    values = features.clip(-1, 2)
    for layer in layers:
        outputs = values @ layer[:, :-1] + layer[:, -1:]
        values = outputs.clip(0)
    network = Network(np.repeat([[-1.0], [2.0]], widths[0], axis=1), layers)
    assert network.predict_log_odds(features) == pytest.approx(outputs.mean(axis=(0, 2)))


def test_features_of_another_width_are_rejected():
    network = Network(np.zeros((2, 4)), (np.zeros((1, 5, 1)),))
    with pytest.raises(ValueError, match="3 columns, not 4"):
        network.predict_log_odds(np.zeros(3))
