"""Count the distinct sequences of an amplicon sample, in bounded memory."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from xxhash import xxh3_64_intdigest

from placer.sequence.arrays import BoolArray, Float64Array, Int64Array, IntpArray

MAX_UNIQUE_SEQUENCES = 200_000
MAX_UNIQUE_BASES = 60_000_000
"""Beyond either limit, rare sequences are sampled, which bounds both memory and time."""
MIN_FRAGMENT_BASES = 50
"""A shorter fragment is a primer or adapter dimer."""


@dataclass(frozen=True)
class UniqueReads:
    """Distinct sequences, in descending order of count and then in the order of their hashes."""

    sequences: list[bytes]
    counts: Int64Array
    """The number of retained reads of each sequence: the evidence for it."""
    weights: Float64Array
    """The number of the sample's reads that each represents; above its count after sampling."""

    def __len__(self) -> int:
        return len(self.sequences)

    def __getitem__(self, selection: slice | IntpArray | BoolArray) -> UniqueReads:
        indices = np.arange(len(self))[selection]
        sequences = [self.sequences[index] for index in indices.tolist()]
        return UniqueReads(sequences, self.counts[indices], self.weights[indices])

    @classmethod
    def from_sequences(
        cls, sequences: Sequence[bytes], counts: Int64Array, weights: Float64Array
    ) -> UniqueReads:
        """Return ``sequences`` sorted, with the ``counts`` and ``weights`` of equal ones summed."""
        indices: dict[bytes, int] = {}
        labels = np.array([indices.setdefault(bases, len(indices)) for bases in sequences], np.intp)
        counts = np.bincount(labels, counts).astype(np.int64)
        hashes = np.fromiter(map(xxh3_64_intdigest, indices), np.uint64)
        unsorted = cls(list(indices), counts, np.bincount(labels, weights).astype(np.float64))
        return unsorted[np.lexsort([hashes, -counts])]


def dereplicate_fragments(batches: Iterable[list[bytes]]) -> tuple[UniqueReads, int]:
    """Return the distinct fragments of ``batches`` apart from dimers, and the number of all.

    Past the memory limits, priority sampling drops rare sequences and reweights the retained ones,
    so that the total weight of any set of sequences is an unbiased estimate of its reads.
    """
    counts = Counter[bytes]()
    added_weights: dict[bytes, float] = {}
    rng = np.random.default_rng(0)
    total = base_count = 0

    def get_weights() -> Float64Array:
        return np.array([count + added_weights.get(bases, 0.0) for bases, count in counts.items()])

    def downsample_sequences(capacity: int) -> None:
        nonlocal counts, added_weights
        weights = get_weights()
        priorities = weights / (1 - rng.random(len(weights)))
        threshold = np.partition(priorities, -capacity - 1)[-capacity - 1]
        is_kept = priorities > threshold
        counts = Counter(dict(compress(counts.items(), is_kept.tolist())))
        kept_weights = np.maximum(weights[is_kept], threshold).tolist()
        added_weights = {
            bases: weight - count
            for (bases, count), weight in zip(counts.items(), kept_weights, strict=True)
        }

    capacity = MAX_UNIQUE_SEQUENCES
    for fragments in batches:
        total += len(fragments)
        base_count += sum(map(len, fragments))
        counts.update([bases for bases in fragments if len(bases) >= MIN_FRAGMENT_BASES])
        capacity = min(MAX_UNIQUE_SEQUENCES, MAX_UNIQUE_BASES * total // max(base_count, 1))
        if len(counts) > 2 * capacity:
            downsample_sequences(capacity)
    if len(counts) > capacity:
        downsample_sequences(capacity)
    observed = np.fromiter(counts.values(), np.int64)
    return UniqueReads.from_sequences(list(counts), observed, get_weights()), total
