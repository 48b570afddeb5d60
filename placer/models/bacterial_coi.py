"""Peptide k-mer weights that recognise bacterial COI. ``python -m scripts.training`` fits them."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from placer.models.files import MODEL_DIRECTORY, read_model_file, write_model_file

BACTERIAL_COI_MODEL_FILE = MODEL_DIRECTORY / "bacterial_coi.json"

RESIDUES = "ACDEFGHIKLMNPQRSTVWYU"
"""The amino acids of the standard code. U is TGA: tryptophan in many mitochondria, and a stop codon
in bacteria."""
KMER_RESIDUES = 4
"""The k-mer length. A k-mer's index is its residues as a number in base ``len(RESIDUES)``."""
STOP_KMER = len(RESIDUES) ** KMER_RESIDUES
UNKNOWN_KMER = STOP_KMER + 1
"""The indices of the k-mers that end in TAA or TAG, and of the other incomplete ones."""
WEIGHT_COLUMNS = (
    "homology",  # log likelihood ratio of bacterial COI to any other reading frame
    "bacterial",  # logistic regression of bacterial against mitochondrial COI
)
HOMOLOGY, BACTERIAL = range(len(WEIGHT_COLUMNS))
_FEATURE_NAMES = {"weights": WEIGHT_COLUMNS, "residues": tuple(RESIDUES)}
_WEIGHT_SCALE = 1000
"""Weights are stored as integers in units of 1 / _WEIGHT_SCALE, which parse quickly."""


class BacterialCoiModel(NamedTuple):
    """The fitted parameters of the search for bacterial COI."""

    kmer_weights: NDArray[np.float32]
    """Shape (UNKNOWN_KMER + 1, WEIGHT_COLUMNS)."""
    intercept: float
    """Added to a segment's summed BACTERIAL weights, so that it is bacterial above 0."""


@cache
def load_bacterial_coi_model(path: Path = BACTERIAL_COI_MODEL_FILE) -> BacterialCoiModel:
    """Return the model in ``path``. Raises PlacerError if it was fitted on other features."""
    parameters = read_model_file(path, _FEATURE_NAMES)
    weights = np.empty((UNKNOWN_KMER + 1, len(WEIGHT_COLUMNS)), np.float32)
    weights[:] = parameters["default_weights"] / _WEIGHT_SCALE
    weights[parameters["kmer_steps"].cumsum().astype(np.intp)] = (
        parameters["weights"].T / _WEIGHT_SCALE
    )
    return BacterialCoiModel(weights, parameters["intercept"].item() / _WEIGHT_SCALE)


def save_bacterial_coi_model(
    model: BacterialCoiModel, path: Path = BACTERIAL_COI_MODEL_FILE
) -> None:
    """Write ``model`` to ``path``, listing only the k-mers whose weights are not the median."""
    weights = np.round(model.kmer_weights.astype(np.float64) * _WEIGHT_SCALE)
    default_weights = np.median(weights, axis=0)
    kmers = np.flatnonzero((weights != default_weights).any(axis=1))
    parameters = {
        "intercept": np.array([model.intercept * _WEIGHT_SCALE]),
        "default_weights": default_weights,
        "kmer_steps": np.diff(kmers, prepend=0).astype(np.float64),
        "weights": weights[kmers].T,
    }
    write_model_file(path, _FEATURE_NAMES, parameters, decimals=0)
    load_bacterial_coi_model.cache_clear()
