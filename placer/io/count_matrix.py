"""A sparse table of read counts, with a row for each feature (ASV or OTU)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from placer.errors import InputError
from placer.io import limits
from placer.io.identifiers import make_names_unique
from placer.sequence.counts import SampleCounts

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True)
class CountMatrix:
    """The contents of a BIOM file or of a table of counts."""

    feature_ids: Sequence[str]
    sequences: Sequence[str]
    """The bases of each feature; empty strings if the table has none."""
    sample_names: tuple[str, ...]
    counts: csr_array
    """Shape (features, samples), without stored zeros."""

    def get_row(self, row: int) -> SampleCounts:
        """Return the counts of the feature at index ``row``, as a view."""
        cells = slice(*self.counts.indptr[row : row + 2])
        return SampleCounts(
            self.feature_ids[row],
            self.sample_names,
            self.counts.indices[cells],
            self.counts.data[cells],
        )


def build_count_matrix(
    feature_ids: Sequence[str], sequences: Sequence[str], sample_names: Sequence[str], cells: Any
) -> CountMatrix:
    """Return a validated matrix. ``cells`` is any first argument of ``scipy.sparse.csr_array``.

    Raise InputError if a cell is not a read count, and ValueError if the shapes disagree.
    """
    from scipy.sparse import csr_array

    if len(feature_ids) > limits.MAX_RECORDS or len(sample_names) > limits.MAX_SAMPLES:
        raise InputError(
            f"the table exceeds the limit of {limits.MAX_RECORDS:,} features or "
            f"{limits.MAX_SAMPLES:,} samples. Split it."
        )
    counts = csr_array(cells, shape=(len(feature_ids), len(sample_names)))
    counts.check_format()
    values = counts.data
    is_count = (values >= 0) & (values <= limits.MAX_READ_COUNT) & (values == np.floor(values))
    if not is_count.all():
        index = int(is_count.argmin())
        feature_id = feature_ids[int(np.searchsorted(counts.indptr, index, "right")) - 1]
        raise InputError(
            f"feature {feature_id[:60]!r} has the value {values[index]:g} in sample "
            f"{sample_names[counts.indices[index]]!r}. Pass read counts, not relative abundances."
        )
    counts.data = values.astype(np.int64, copy=False)
    counts.sum_duplicates()
    counts.eliminate_zeros()
    return CountMatrix(feature_ids, sequences, tuple(make_names_unique(sample_names)), counts)
