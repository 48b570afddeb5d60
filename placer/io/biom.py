"""Read BIOM tables, in JSON (version 1) or HDF5 (version 2)."""

import io
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from placer.errors import InputError
from placer.io import limits
from placer.io.biom_signature import HDF5_SIGNATURE
from placer.io.count_matrix import CountMatrix, build_count_matrix
from placer.io.fasta import FastaRecord
from placer.io.headers import Header
from placer.io.tables import DNA_CELL_PATTERN

_JSON_MATRIX = re.compile(rb'"data"\s*:\s*(\[(?:\s*+\[[\d\s,.eE+-]*+\]\s*+,?)++\s*\])')
_SEPARATORS_TO_SPACES = bytes.maketrans(b"[],", b"   ")
_SEQUENCE_KEYS = ("sequence", "Sequence", "seq")
"""The keys of observation metadata that can hold a feature's bases."""


def read_biom(stream: io.BufferedReader) -> CountMatrix:
    """Return the BIOM table in ``stream``. Raise InputError if it is invalid or too large."""
    content = stream.read(limits.MAX_TABLE_BYTES + 1)
    if len(content) > limits.MAX_TABLE_BYTES:
        raise InputError(
            f"the BIOM table exceeds the limit of {limits.MAX_TABLE_BYTES // 10**6} MB. Split it."
        )
    try:
        return (_parse_hdf5 if content.startswith(HDF5_SIGNATURE) else _parse_json)(content)
    except (OSError, LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise InputError(
            f"this is not a valid BIOM table ({type(error).__name__}: {str(error)[:200]}). "
            "Check it with 'biom validate-table'."
        ) from error


def read_biom_records(stream: io.BufferedReader) -> Iterator[FastaRecord]:
    """Yield a record with counts for each feature of the BIOM table in ``stream``."""
    matrix = read_biom(stream)
    if not any(matrix.sequences):
        raise InputError(
            "this feature table has no sequences. Pass the representative sequences as the "
            "query, and this file as --counts."
        )
    yield from iter_feature_records(matrix)


def iter_feature_records(matrix: CountMatrix) -> Iterator[FastaRecord]:
    """Yield a record with counts for each feature of ``matrix``.

    A feature whose id is its sequence is named ``ASV1``, ``ASV2`` and so on.
    """
    for row, (id, sequence) in enumerate(zip(matrix.feature_ids, matrix.sequences, strict=True)):
        header = Header(f"ASV{row + 1}" if id == sequence else id, counts=matrix.get_row(row))
        yield FastaRecord(0, header, sequence.encode())


def select_sequence_ids(feature_ids: Sequence[str]) -> Sequence[str]:
    """Return ``feature_ids`` if they are DNA sequences, and otherwise an empty string for each."""
    has_sequences = any(map(re.compile(DNA_CELL_PATTERN).fullmatch, feature_ids))
    is_dna = re.compile(r"(?i)[ACGTUNRYKMSWBDHV-]{10,}").fullmatch
    # An MD5 hash or a UUID has digits, so it never matches.
    return [id if has_sequences and is_dna(id) else "" for id in feature_ids]


def _parse_json(content: bytes) -> CountMatrix:
    """Return the table in ``content``. numpy parses the matrix, in a tenth of json's memory."""
    values = np.empty(0)
    if match := max(
        _JSON_MATRIX.finditer(content), key=lambda m: m.end() - m.start(), default=None
    ):
        values = np.fromstring(match[1].translate(_SEPARATORS_TO_SPACES), sep=" ")
        content = content[: match.start(1)] + b"[]" + content[match.end(1) :]
    document = json.loads(content)
    if document["data"]:
        raise ValueError("'data' is not a list of rows of numbers")
    feature_ids = [str(row["id"]) for row in document["rows"]]
    sample_names = [str(column["id"]) for column in document["columns"]]
    sequences = [
        next((str(metadata[key]) for key in _SEQUENCE_KEYS if key in metadata), default)
        for row, default in zip(document["rows"], select_sequence_ids(feature_ids), strict=True)
        for metadata in [row.get("metadata") or {}]
    ]
    shape = len(feature_ids), len(sample_names)
    cells: Any
    if document["matrix_type"] == "dense":
        cells = values.reshape(shape)
    else:
        triples = values.reshape(-1, 3)
        cells = triples[:, 2], (triples[:, 0].astype(np.int32), triples[:, 1].astype(np.int32))
    return build_count_matrix(feature_ids, sequences, sample_names, cells)


def _parse_hdf5(content: bytes) -> CountMatrix:
    """Return the table in ``content``, from its observation-major matrix."""
    import h5py

    with h5py.File(io.BytesIO(content)) as file:

        def read_dataset(name: str, is_text: bool = False) -> Any:
            dataset = file[name]
            if dataset.nbytes > limits.MAX_TABLE_BYTES or dataset.external or dataset.is_virtual:
                raise InputError(
                    f"the dataset {name} exceeds the limit of {limits.MAX_TABLE_BYTES // 10**6} "
                    "MB, or is stored in another file. Split the table, or save it again."
                )
            if is_text:
                return dataset.asstr("utf-8", "replace")[:].ravel().tolist() if dataset.size else []
            return dataset[:]

        feature_ids = read_dataset("observation/ids", is_text=True)
        names = [f"observation/metadata/{key}" for key in _SEQUENCE_KEYS]
        sequences = next((read_dataset(name, True) for name in names if name in file), None)
        if sequences is None or len(sequences) != len(feature_ids):
            sequences = select_sequence_ids(feature_ids)
        cells = tuple(
            read_dataset(f"observation/matrix/{name}") for name in ("data", "indices", "indptr")
        )
        return build_count_matrix(feature_ids, sequences, read_dataset("sample/ids", True), cells)
