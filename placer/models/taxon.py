"""The ranking, taxon and absence models. ``python -m scripts.training DATA`` fits them."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

from placer.models.features import TAXON_FEATURES
from placer.models.files import (
    MODEL_DIRECTORY,
    compute_parameter_checksum,
    read_model_file,
    write_model_file,
)
from placer.models.network import Network
from placer.search.ranking import RANKING_FEATURES
from placer.sequence.arrays import Float64Array

MODEL_FILE = MODEL_DIRECTORY / "model.json"
FEATURE_NAMES = {
    "ranking": RANKING_FEATURES,
    "taxon": TAXON_FEATURES,
}
_NETWORK_KEYS = ("bounds", "first", "second", "last")
_NETWORK_NAMES = ("taxon", "absence")


class PlacementModel(NamedTuple):
    """The fitted parameters that rank hits and give the confidence of each call."""

    ranking_weights: Float64Array
    """Shape (2, RANKING_FEATURES): for short queries, then for long ones."""
    network: Network
    """From TAXON_FEATURES, the log odds that a novel species is in a taxon, given its parent."""
    absence_network: Network
    """From the same, the log odds that the reference lacks its taxon of that rank."""


@cache
def load_placement_model(path: Path = MODEL_FILE) -> PlacementModel:
    """Return the model in ``path``. Raises PlacerError if its features are not FEATURE_NAMES."""
    arrays = read_model_file(path, FEATURE_NAMES)
    parts = ([arrays[f"{name}.{key}"] for key in _NETWORK_KEYS] for name in _NETWORK_NAMES)
    network, absence_network = (Network(bounds, tuple(layers)) for bounds, *layers in parts)
    return PlacementModel(arrays["ranking"], network, absence_network)


def save_placement_model(model: PlacementModel, path: Path = MODEL_FILE) -> None:
    """Write ``model`` to ``path``, and discard the cached model and version."""
    parameters = {"ranking": model.ranking_weights}
    for name, network in zip(_NETWORK_NAMES, (model.network, model.absence_network), strict=True):
        arrays = network.feature_bounds, *network.layers
        parameters |= zip([f"{name}.{key}" for key in _NETWORK_KEYS], arrays, strict=True)
    write_model_file(path, FEATURE_NAMES, parameters)
    load_placement_model.cache_clear()
    get_model_version.cache_clear()


@cache
def get_model_version() -> str:
    """Return the checksum of the shipped parameters, which a database stores with its index."""
    return compute_parameter_checksum(MODEL_FILE)
