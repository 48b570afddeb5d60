"""Read and write model files: fitted parameters, with the names of the features they expect.

A model file is a JSON object of two keys, on one line each. ``features`` maps each model in the
file to its feature names in column order. ``parameters`` maps names to nested lists of numbers.
"""

import json
import zlib
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from pathlib import Path

import numpy as np

from placer.errors import PlacerError
from placer.sequence.arrays import Float64Array

MODEL_DIRECTORY = Path(__file__).parent

type FeatureNames = Mapping[str, Sequence[str]]


def read_model_file(path: Path, feature_names: FeatureNames) -> dict[str, Float64Array]:
    """Return the parameter arrays in ``path``, by name.

    Raises PlacerError unless the file lists the same ``feature_names``, in the same order.
    """
    content = json.loads(path.read_bytes())
    for model, expected_names in feature_names.items():
        stored_names = content["features"].get(model, ())
        for index, (stored, expected) in enumerate(zip_longest(stored_names, expected_names)):
            if stored != expected:
                raise PlacerError(
                    f"Feature {index} of the {model} model is {stored!r} in {path}, but the code "
                    f"computes {expected!r}. Reinstall placer or, if you changed the features, "
                    "refit with 'python -m scripts.training DATA'."
                )
    return {name: np.array(values, float) for name, values in content["parameters"].items()}


def write_model_file(
    path: Path,
    feature_names: FeatureNames,
    parameters: Mapping[str, Float64Array],
    decimals: int = 6,
) -> None:
    """Replace ``path`` with ``feature_names`` and ``parameters``, rounded to ``decimals``."""
    rounded = {  # adding 0.0 removes negative zeros, which would not survive a reload
        name: (np.round(values, decimals) + 0.0).tolist() for name, values in parameters.items()
    }
    parameter_json = json.dumps(rounded, separators=(",", ":")).replace(".0,", ",")
    feature_json = json.dumps(dict(feature_names))
    path.write_text(f'{{"features":{feature_json},\n"parameters":{parameter_json}\n}}\n', "utf-8")


def compute_parameter_checksum(path: Path) -> str:
    """Return the CRC-32 of the parameters in ``path``, as 8 hexadecimal digits.

    Feature names are left out, so that renaming one does not make databases stale.
    """
    parameter_line = path.read_bytes().splitlines()[1]
    return f"{zlib.crc32(parameter_line.removeprefix(b'"parameters":')):08x}"
