"""Mash and sourmash: the similarity of each query to every reference."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from scripts.benchmarks.accuracy.peers.cache import format_fasta, load_or_compute, run_command
from scripts.dataset import Record

_CHUNK_BASES = 20_000


def run_mash(
    directory: Path,
    references: Sequence[Record],
    queries: Sequence[Record],
    k: int,
    sketch_size: int,
) -> list[NDArray]:
    """Return, for each of ``queries``, one minus its Mash distance to each of ``references``.

    The value is 0 where no hash is shared. Results are cached in ``directory``.
    """
    sketch_path = directory / "reference.msh"

    def score_batch(batch: Sequence[Record]) -> NDArray:
        if not sketch_path.exists():
            partial_path = directory / "partial.msh"
            run_command(
                "mash",
                "sketch",
                "-i",
                "-k",
                k,
                "-s",
                sketch_size,
                "-o",
                partial_path,
                "-",
                stdin=format_fasta(references),
            )
            partial_path.replace(sketch_path)
        table = run_command(
            "mash", "dist", "-i", "-t", sketch_path, "-", stdin=format_fasta(batch)
        ).splitlines()
        return 1 - np.array([line.split(b"\t")[1:] for line in table[1:]], np.float32)

    return load_or_compute(directory, queries, score_batch, batch_size=100)


def compute_sourmash_hashes(
    sequence: bytes, k: int, scaled: int, protein: bool
) -> NDArray[np.uint64]:
    """Return the sorted sourmash hashes of ``sequence``; ``protein`` translates all six frames.

    Growing an in-memory sketch takes quadratic time, so overlapping chunks are sketched separately.
    """
    from sourmash import MinHash

    span = 3 * k if protein else k
    hashes: list[int] = []
    for start in range(0, len(sequence) - span + 1, _CHUNK_BASES):
        sketch = MinHash(0, k, scaled=scaled, is_protein=protein)
        sketch.add_sequence(sequence[start : start + _CHUNK_BASES + span - 1], force=True)
        hashes.extend(sketch.hashes)
    return np.unique(np.array(hashes, np.uint64))


def compute_jaccard(queries: Sequence[NDArray], references: Sequence[NDArray]) -> Iterator[NDArray]:
    """Yield the Jaccard index of each hash array in ``queries`` with each in ``references``.

    ``sourmash search`` ranks by this value.
    """
    sizes = np.array([len(hashes) for hashes in references])
    pooled = np.concatenate(references)
    order = np.argsort(pooled)
    pooled, hash_rows = (
        pooled[order],
        np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)[order],
    )
    for hashes in queries:
        spans = zip(pooled.searchsorted(hashes), pooled.searchsorted(hashes, "right"), strict=True)
        matching_rows = np.concatenate(
            [hash_rows[:0], *(hash_rows[first:last] for first, last in spans)]
        )
        shared_counts = np.bincount(matching_rows, minlength=len(sizes))
        yield (shared_counts / np.maximum(len(hashes) + sizes - shared_counts, 1)).astype(
            np.float32
        )


def run_sourmash(
    directory: Path,
    references: Sequence[Record],
    queries: Sequence[Record],
    k: int,
    scaled: int,
    protein: bool = False,
) -> list[NDArray]:
    """Return, for each of ``queries``, its sourmash Jaccard index with each of ``references``.

    No threshold is applied. Results are cached in ``directory``.
    """

    def sketch_records(records: Sequence[Record]) -> list[NDArray]:
        return [compute_sourmash_hashes(record.sequence, k, scaled, protein) for record in records]

    def score_batch(batch: Sequence[Record]) -> Iterator[NDArray]:
        return compute_jaccard(sketch_records(batch), sketch_records(references))

    return load_or_compute(directory, queries, score_batch, batch_size=len(queries))
