"""Cache peer results on disk, one file per query, so that an interrupted run resumes."""

import subprocess
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from scripts.dataset import Record


def load_or_compute(
    directory: Path,
    queries: Sequence[Record],
    compute: Callable[[Sequence[Record]], Iterable[NDArray]],
    batch_size: int,
) -> list[NDArray]:
    """Return the array of each of ``queries``, cached in ``directory``.

    Missing arrays are computed by ``compute``, ``batch_size`` queries at a time.
    """
    directory.mkdir(parents=True, exist_ok=True)
    missing = [query for query in queries if not (directory / f"{query.id}.npy").exists()]
    for start in range(0, len(missing), batch_size):
        batch = missing[start : start + batch_size]
        for query, result in zip(batch, compute(batch), strict=True):
            np.save(directory / "partial.npy", result)
            (directory / "partial.npy").replace(directory / f"{query.id}.npy")
    return [np.load(directory / f"{query.id}.npy") for query in queries]


def format_fasta(records: Sequence[Record]) -> bytes:
    """Return ``records`` as FASTA, with ids ``r0``, ``r1`` and so on."""
    return b"".join(b">r%d\n%s\n" % (row, record.sequence) for row, record in enumerate(records))


def run_command(*command: object, stdin: bytes = b"") -> bytes:
    """Run ``command`` and return its standard output. Raises RuntimeError if it fails."""
    process = subprocess.run([*map(str, command)], input=stdin, capture_output=True, check=False)
    if process.returncode:
        raise RuntimeError(f"{command[0]} failed: {process.stderr.decode()}")
    return process.stdout
