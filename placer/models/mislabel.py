"""The model of the probability that a label is wrong. ``python -m scripts.training`` fits it."""

from collections.abc import Mapping
from enum import StrEnum, auto
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from placer.models.files import MODEL_DIRECTORY, read_model_file, write_model_file
from placer.models.network import apply_sigmoid

MISLABEL_MODEL_FILE = MODEL_DIRECTORY / "mislabel.json"


class LabelCoverage(StrEnum):
    """What the reference contains of a label. Each case has a separate logistic regression."""

    CONGENERS = auto()
    """The label's species, and the query's nearest records are in the same genus."""
    SPECIES = auto()
    """The label's species, but the query's nearest records are in another genus."""
    RELATIVES = auto()
    """Only relatives of the label's species, which are not the query's nearest records."""
    NEITHER = auto()
    """Neither the label's species nor comparable relatives."""


class MislabelFeatures(NamedTuple):
    """The inputs of the model. ``placer.classify.label_check`` computes and scales them."""

    other_taxon_log_odds: float
    """The log odds that the query belongs to a taxon outside its label."""
    log_member_distance_ratio: float
    """The log of the p-distance to the label's nearest record over that to the nearest of all."""
    log_nearest_distance: float
    """The log of the p-distance to the nearest record."""
    log_aligned_bases: float
    """The log of the length of the alignment to the nearest record."""


_FEATURE_NAMES = {"mislabel": ("intercept", *MislabelFeatures._fields)}


class MislabelModel(NamedTuple):
    """One logistic regression for each LabelCoverage."""

    weights: Mapping[LabelCoverage, NDArray[np.float64]]
    """The intercept, then the weight of each of MislabelFeatures."""

    def predict_probability(self, coverage: LabelCoverage, features: MislabelFeatures) -> float:
        """Return the probability that a label with this ``coverage`` and ``features`` is wrong."""
        return float(apply_sigmoid(self.weights[coverage] @ np.array([1, *features])))


@cache
def load_mislabel_model(path: Path = MISLABEL_MODEL_FILE) -> MislabelModel:
    """Return the model in ``path``. Raises PlacerError if it was fitted on other features."""
    parameters = read_model_file(path, _FEATURE_NAMES)
    return MislabelModel({coverage: parameters[coverage] for coverage in LabelCoverage})


def save_mislabel_model(model: MislabelModel, path: Path = MISLABEL_MODEL_FILE) -> None:
    """Write ``model`` to ``path``, which by default replaces the shipped model."""
    parameters = {coverage.value: weights for coverage, weights in model.weights.items()}
    write_model_file(path, _FEATURE_NAMES, parameters, decimals=2)
    load_mislabel_model.cache_clear()
