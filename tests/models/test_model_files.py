"""Model files store their feature names, and load only for the same features."""

import numpy as np
import pytest

from placer.errors import PlacerError
from placer.models.files import compute_parameter_checksum, read_model_file, write_model_file
from placer.models.taxon import FEATURE_NAMES, load_placement_model, save_placement_model

NAMES = {"example": ("length", "distance")}
PARAMETERS = {"weights": np.array([1.0, -0.25])}


@pytest.fixture
def model_path(tmp_path):
    path = tmp_path / "model.json"
    write_model_file(path, NAMES, PARAMETERS)
    return path


@pytest.mark.parametrize(
    "names",
    [
        {"example": ("distance", "length")},
        {"example": ("length",)},
        {"example": ("length", "distance", "depth")},
        {"other": ("length", "distance")},
    ],
    ids=["reordered", "removed", "added", "missing model"],
)
def test_changed_features_are_rejected(model_path, names):
    with pytest.raises(PlacerError, match=r"Feature \d of the \w+ model"):
        read_model_file(model_path, names)


def test_checksum_depends_on_parameters_but_not_on_names(model_path):
    original = compute_parameter_checksum(model_path)
    write_model_file(model_path, {"example": ("base_count", "distance")}, PARAMETERS)
    assert compute_parameter_checksum(model_path) == original
    write_model_file(model_path, NAMES, {"weights": np.array([1.0, -0.26])})
    assert compute_parameter_checksum(model_path) != original


def test_shipped_model_round_trips(tmp_path):
    model = load_placement_model()
    save_placement_model(model, tmp_path / "model.json")
    np.testing.assert_equal(load_placement_model(tmp_path / "model.json"), model)


def test_every_shipped_input_has_a_unique_name():
    model = load_placement_model()
    inputs = {
        "ranking": model.ranking_weights[0],
        "taxon": model.network.feature_bounds[0],
    }
    for name, values in inputs.items():
        assert len(values) == len(FEATURE_NAMES[name]) == len(set(FEATURE_NAMES[name]))
