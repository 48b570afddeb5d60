"""The species model and its feature names. ``python -m scripts.training DATA`` fits it."""

from collections.abc import Sequence
from functools import cache
from math import exp, sumprod
from pathlib import Path
from typing import NamedTuple

from placer.models.files import MODEL_DIRECTORY, read_model_file, write_model_file
from placer.sequence.arrays import Float64Array

EVIDENCE_FEATURES = (
    "intercept",
    "is_barcode_record",  # the nearest species is stored only as barcodes
    # The alignment to the nearest record.
    "log_shortness",  # 0 from the length of a COI barcode
    "log_differences",
    "capped_distance",
    # How well the query's region separates the species around it.
    "log_next_species_distance",
    "log_barcode_gap",  # the distance to the third other species, over that to the nearest record
    "log_close_species_count",
    "log_next_family_distance",  # small where the region evolves slowly, as in corals
    # A nearest haplotype that is far from the others of its species may be mislabelled.
    "log_second_haplotype_ratio",  # the distance to its second nearest, over that to its nearest
    "log_congeners_if_identical",  # species of a large genus often share a haplotype
    # Confidence falls with distance at another rate over many genes than over one.
    "is_long_alignment",
    "log_distance_if_long",
)
"""What a query's hits say about its species. See classify/species_features.py."""


class PriorFeatures(NamedTuple):
    """How much of the nearest genus the reference holds: by NCBI's count, or by a checklist."""

    is_genus_counted: float = 0
    """Whether NCBI lists the genus. Otherwise the next is 0."""
    log_genus_coverage: float = 0
    has_checklist: float = 0
    listed_genus_log_odds: float = 0
    """That a listed species of the genus is in the reference."""


PRESENCE_FEATURES = (*EVIDENCE_FEATURES, *PriorFeatures._fields)
"""The inputs of the presence and absence models."""

CHOICE_FEATURES = (
    "log_excess_differences",  # bases that differ, beyond those of the nearest candidate
    "excess_distance",
    "log_minority_ratio",  # records of the best supported tied candidate, over this candidate's
    "log_minority_ratio_across_genera",  # the same if their genera differ, else 0
    "log_excess_differences_by_shortness",  # one base weighs more in a short marker
    "log_excess_differences_if_long",
    "log_minority_ratio_by_shortness",  # species often share a short haplotype without a mislabel
)
"""Which candidate species the query belongs to. See classify/species.py."""

MODEL_FILE = MODEL_DIRECTORY / "species.json"
FEATURE_NAMES = {
    "presence": PRESENCE_FEATURES,
    "choice": CHOICE_FEATURES,
    "absence": PRESENCE_FEATURES,
}


class SpeciesModel(NamedTuple):
    """The weights of three logistic models."""

    presence_weights: Float64Array
    """Whether the query belongs to any of the close species."""
    choice_weights: Float64Array
    """To which of them it belongs."""
    absence_weights: Float64Array
    """Whether its species is missing. A stored species may also be too distant to be close."""


def compute_odds(weights: Float64Array, features: Sequence[float]) -> float:
    """Return the odds that a model of ``weights`` gives to one row of ``features``."""
    return exp(sumprod(weights.tolist(), features))


def replace_prior(features: Sequence[float], prior: PriorFeatures) -> list[float]:
    """Return the PRESENCE_FEATURES ``features`` with ``prior`` instead of their own."""
    return [*features[: len(EVIDENCE_FEATURES)], *prior]


@cache
def load_species_model(path: Path = MODEL_FILE) -> SpeciesModel:
    """Return the model in ``path``. Raises PlacerError if its features are not FEATURE_NAMES."""
    arrays = read_model_file(path, FEATURE_NAMES)
    return SpeciesModel(*(arrays[name] for name in FEATURE_NAMES))


def save_species_model(model: SpeciesModel, path: Path = MODEL_FILE) -> None:
    """Write ``model`` to ``path``, and discard the cached model."""
    write_model_file(path, FEATURE_NAMES, dict(zip(FEATURE_NAMES, model, strict=True)))
    load_species_model.cache_clear()
