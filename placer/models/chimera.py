"""The model that scores candidate chimeric segments. ``python -m scripts.training`` fits it."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from placer.models.files import MODEL_DIRECTORY, read_model_file, write_model_file
from placer.models.network import Network

CHIMERA_MODEL_FILE = MODEL_DIRECTORY / "chimera.json"

SEQUENCE_PAIRS = (
    "query_donor",
    "query_host",
    "host_donor",
    "host_background",
    "query_background",
    "donor_sister",
    "query_sister",
)
"""The compared sequences. The background is the other hits; the sister is the donor's relative."""
PAIR_FEATURE_NAMES = (
    "log_distance_ratio",  # p-distance in the segment over that in the remainder of the query
    "log_remainder_distance",
    "segment_coverage",  # the fraction of the segment at which both sequences have a base
    "remainder_coverage",
)
"""The features computed for each of SEQUENCE_PAIRS."""
SCALAR_FEATURE_NAMES = (
    "log_segment_bases",
    "log_remainder_bases",
    "log_donor_z_score",  # how much better the donor matches the segment than the host does
    "arcsinh_remainder_host_z_score",  # how much better the host matches the remainder
    "is_whole_contig",
    "log_host_length",
    "log_donor_to_host_length_ratio",
    "log_query_to_host_length_ratio",
    "is_same_family",
    "is_same_genus",
    "has_sister",
)
SEGMENT_FEATURE_NAMES = (
    *(f"{pair}_{feature}" for pair in SEQUENCE_PAIRS for feature in PAIR_FEATURE_NAMES),
    *SCALAR_FEATURE_NAMES,
)
"""The inputs of the network, in column order."""


class DetectionLimitFeatures(NamedTuple):
    """The properties of a query that make a chimeric segment harder to detect."""

    host_distance: float
    """The p-distance from the query to the host."""
    unaligned_fraction: float
    """The fraction of the query that does not align to the host."""
    log_excess_length: float
    """The logarithm of the query's length over that of an animal mitogenome; at least 0."""


_FEATURE_NAMES = {
    "segment": SEGMENT_FEATURE_NAMES,
    "detection_limit": ("intercept", *DetectionLimitFeatures._fields),
}


class ChimeraModel(NamedTuple):
    """The fitted parameters of chimera detection."""

    network: Network
    """Maps SEGMENT_FEATURE_NAMES to log odds, shifted so that a segment above 0 is chimeric."""
    detection_limit_weights: NDArray[np.float64]
    """The intercept, then the weight of each of DetectionLimitFeatures."""

    def predict_detection_limit(self, features: DetectionLimitFeatures) -> float:
        """Return the length in bases from which most segments of another family are detected."""
        return float(np.exp(self.detection_limit_weights @ [1, *features]))


@cache
def load_chimera_model(path: Path = CHIMERA_MODEL_FILE) -> ChimeraModel:
    """Return the model in ``path``. Raises PlacerError if it was fitted on other features."""
    parameters = read_model_file(path, _FEATURE_NAMES)
    layers = parameters["hidden_layer"], parameters["output_layer"]
    network = Network(parameters["feature_bounds"], layers)
    return ChimeraModel(network, parameters["detection_limit_weights"])


def save_chimera_model(model: ChimeraModel, path: Path = CHIMERA_MODEL_FILE) -> None:
    """Write ``model`` to ``path``, which by default replaces the shipped model."""
    hidden_layer, output_layer = model.network.layers
    parameters = {
        "feature_bounds": model.network.feature_bounds,
        "hidden_layer": hidden_layer,
        "output_layer": output_layer,
        "detection_limit_weights": model.detection_limit_weights,
    }
    write_model_file(path, _FEATURE_NAMES, parameters, decimals=4)
    load_chimera_model.cache_clear()
