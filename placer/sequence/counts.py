"""The read counts of one sequence in the samples of a study."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # ``placer --help`` and ``placer info`` must not wait for numpy.
    import numpy as np

    from placer.sequence.arrays import Int64Array


@dataclass(frozen=True, slots=True, eq=False)
class SampleCounts(Mapping[str, int]):
    """A sparse row of a count table: a mapping from sample name to a positive read count.

    >>> dict(SampleCounts.from_dense("ASV1", ("pond", "blank"), [12, 0]))
    {'pond': 12}
    """

    feature_id: str
    """The row's id in its table; empty if that is the id of the sequence."""
    sample_names: tuple[str, ...]
    """All samples of the table, including those in which the sequence has no reads."""
    sample_indices: np.typing.NDArray[np.integer]
    """The ascending indices into ``sample_names`` of the samples in which it has reads."""
    read_counts: Int64Array
    """The reads in each of ``sample_indices``."""

    @classmethod
    def from_dense(
        cls, feature_id: str, sample_names: tuple[str, ...], read_counts: Sequence[int]
    ) -> SampleCounts:
        """Return the row that has one of ``read_counts`` for each of ``sample_names``."""
        import numpy as np

        counts = np.asarray(read_counts, np.int64)
        indices = np.flatnonzero(counts)
        return cls(feature_id, sample_names, indices, counts[indices])

    @property
    def total(self) -> int:
        """The reads in all samples."""
        return int(self.read_counts.sum())

    def to_dict(self) -> dict[str, int]:
        """Return the mapping as a dict, in linear time."""
        return dict(zip(self, self.read_counts.tolist(), strict=True))

    def __getitem__(self, sample_name: str) -> int:
        return self.to_dict()[sample_name]

    def __iter__(self) -> Iterator[str]:
        return map(self.sample_names.__getitem__, self.sample_indices.tolist())

    def __len__(self) -> int:
        return len(self.sample_indices)
