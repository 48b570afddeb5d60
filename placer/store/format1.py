"""Read a database of format 1 as one of the current format, without changing its files."""

from collections import ChainMap
from itertools import pairwise
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from placer.sequence.collection import Sequences
from placer.sequence.encoding import reverse_complement
from placer.sequence.records import Genome
from placer.store.columns import Arrays, decode_text, encode_metadata, encode_text, pack_strings


def convert_arrays(arrays: Arrays) -> Arrays:
    """Return the format 1 ``arrays`` under the current names; the map's names are unchanged."""
    ids_and_organisms = zip(
        _decode_strings(arrays, "records.ids"),
        _decode_strings(arrays, "records.organisms"),
        strict=True,
    )
    texts = [encode_metadata(Genome(id, b"", organism)) for id, organism in ids_and_organisms]
    taxon_names = [encode_text(name) for name in _decode_strings(arrays, "records.lineages.names")]
    rows = np.arange(len(texts))
    converted = {
        **pack_strings("sequences", _restore_deposited_strands(arrays)),
        **pack_strings("texts", Sequences.from_bytes(texts)),
        **pack_strings("nodes.names", Sequences.from_bytes(taxon_names)),
        **pack_strings("excluded", Sequences.from_bytes([])),
        "nodes.ranks": arrays["records.lineages.ranks"],
        "nodes.parents": arrays["records.lineages.parents"],
        "leaves": arrays["records.lineages.leaves"],
        "flipped": arrays["records.turned"],
        "landmarks.residuals": np.empty((0, 3)),
        "genome_rows": rows,
        "slots": rows.astype(np.int32),
    }
    return ChainMap(converted, cast(dict[str, NDArray[Any]], arrays))


def _decode_strings(arrays: Arrays, name: str) -> list[str]:
    """Return the strings stored as ``NAME.utf8``, with character offsets in ``NAME.starts``."""
    joined = decode_text(arrays[f"{name}.utf8"].tobytes())
    return [joined[start:end] for start, end in pairwise(arrays[f"{name}.starts"].tolist())]


def _restore_deposited_strands(arrays: Arrays) -> Sequences:
    """Return the sequences as deposited. Format 1 stores reoriented ones reverse-complemented."""
    bases, offsets = arrays["library.sequences.letters"], arrays["library.sequences.starts"]
    reversed_rows = np.flatnonzero(arrays["records.turned"])
    starts, ends = offsets[:-1].copy(), offsets[1:].copy()
    oriented = Sequences(bases, starts, ends).select_rows(reversed_rows)
    restored = Sequences.from_bytes([reverse_complement(sequence) for sequence in oriented])
    starts[reversed_rows] = restored.starts + len(bases)
    ends[reversed_rows] = restored.ends + len(bases)
    return Sequences(bases, starts, ends, restored.bases)
