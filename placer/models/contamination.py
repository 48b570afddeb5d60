"""The model that rejects non-mitochondrial queries. ``python -m scripts.training`` fits it."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

from placer.models.files import MODEL_DIRECTORY, read_model_file, write_model_file
from placer.models.network import Network

CONTAMINATION_MODEL_FILE = MODEL_DIRECTORY / "contamination.json"


class ContaminationFeatures(NamedTuple):
    """The inputs of the model. A score is matches minus mismatches in an ungapped alignment."""

    log_query_bases: float
    log_hit_length: float
    """Of the nearest record. Long mitogenomes contain plastid and nuclear insertions."""
    log_aligned_bases: float
    """The query bases that align to any hit."""
    reference_coverage: float
    """Their fraction of the query."""
    reference_score: float
    """The best hit's score per query base."""
    reference_similarity: float
    """The best hit's score per aligned base."""
    decoy_coverage: float
    decoy_score: float
    decoy_similarity: float
    """These three are as for the reference, and 0 without a decoy hit."""
    decoy_score_share: float
    """``decoy_score`` over the sum of it and ``reference_score``."""
    explained_fraction: float
    """The fraction of the bases aligned to the reference that also align to a decoy."""
    is_bacterial_decoy: float
    is_plastid_decoy: float
    is_repeat_decoy: float
    hit_decoy_score: float
    """The best decoy's score per base of the nearest record, which may itself be foreign."""
    library_decoy_score: float
    """The minimum of that over the top hits. It is high in a library of 16S or rbcL."""
    has_embedded_spans: float
    """Whether the aligned bases form a few dense intervals, as in a NUMT or a cloned gene."""
    bacterial_coi_evidence: float
    """The arcsinh of the log odds that the query contains bacterial COI; at least 0."""


_FEATURE_NAMES = {"contamination": ContaminationFeatures._fields}


@cache
def load_contamination_model(path: Path = CONTAMINATION_MODEL_FILE) -> Network:
    """Return the network in ``path``, whose log odds are above 0 for a contaminant."""
    parameters = read_model_file(path, _FEATURE_NAMES)
    layers = parameters["hidden_layer"], parameters["output_layer"]
    return Network(parameters["feature_bounds"], layers)


def save_contamination_model(network: Network, path: Path = CONTAMINATION_MODEL_FILE) -> None:
    """Write ``network`` to ``path``, which by default replaces the shipped model."""
    hidden_layer, output_layer = network.layers
    parameters = {
        "feature_bounds": network.feature_bounds,
        "hidden_layer": hidden_layer,
        "output_layer": output_layer,
    }
    write_model_file(path, _FEATURE_NAMES, parameters, decimals=4)
    load_contamination_model.cache_clear()
