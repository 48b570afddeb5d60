"""The argument types that kernels are called with, as JSON, so that they can be compiled ahead.

``python -m scripts.record_signatures`` writes the list. If it is outdated, the kernels that it
lacks are compiled when they are called.
"""

import json
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

SIGNATURES_PATH = Path(__file__).with_name("signatures.json")

Signatures = dict[str, list[list[Any]]]
"""The encoded argument types of each version of each kernel, by ``module:function``."""


def read_signatures(jobs: tuple[str, ...]) -> Signatures:
    """Return the signatures that are recorded for the sample ``jobs``."""
    recorded = json.loads(SIGNATURES_PATH.read_bytes())
    merged: Signatures = {}
    for job in jobs:
        for name, signatures in recorded.get(job, {}).items():
            merged.setdefault(name, []).extend(signatures)
    return merged


def get_qualified_name(definition: Any) -> str:
    """Return ``module:name`` for a function or class, as ``pkgutil.resolve_name`` takes it."""
    return f"{definition.__module__}:{definition.__qualname__}"


def encode_type(numba_type: Any) -> Any:
    """Return ``numba_type`` as JSON data: a string for a scalar, a list for an array, or a dict.

    >>> from numba import types
    >>> encode_type(types.Tuple([types.int64, types.Array(types.uint8, 2, "C", readonly=True)]))
    {'tuple': ['int64', ['uint8', 2, 'C', 'readonly']]}
    """
    from numba import types

    match numba_type:
        case types.Array(dtype=dtype, ndim=ndim, layout=layout, mutable=is_mutable):
            return [encode_type(dtype), ndim, layout, *([] if is_mutable else ["readonly"])]
        case types.NamedTuple() | types.NamedUniTuple():
            class_name = get_qualified_name(numba_type.instance_class)
            return {"class": class_name, "tuple": [encode_type(item) for item in numba_type.types]}
        case types.Tuple() | types.UniTuple():
            return {"tuple": [encode_type(item) for item in numba_type.types]}
        case types.Record():
            return {"record": dict(numba_type.dtype.descr)}
        case types.Omitted(value=value):
            return {"default": value}
    return str(numba_type)


def decode_type(encoded: Any) -> Any:
    """Return the numba type that ``encode_type`` turned into ``encoded``."""
    import numpy as np
    from numba import from_dtype, types

    match encoded:
        case [dtype, ndim, layout, *flags]:
            return types.Array(decode_type(dtype), ndim, layout, readonly=bool(flags))
        case {"tuple": items}:
            tuple_class = resolve_name(encoded["class"]) if "class" in encoded else None
            return types.BaseTuple.from_types([decode_type(item) for item in items], tuple_class)
        case {"record": fields}:
            return from_dtype(np.dtype(list(fields.items())))
        case {"default": value}:
            return types.Omitted(value)
    return getattr(types, encoded)
