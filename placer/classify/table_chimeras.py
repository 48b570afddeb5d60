"""Detect the PCR chimeras of an ASV table, from the samples in which each ASV is most abundant."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from placer.classify.pcr_chimeras import ChimeraParents, find_pcr_chimeras
from placer.progress import Progress, ignore_progress
from placer.sequence.arrays import Int64Array
from placer.sequence.encoding import BARCODE_LIMIT_BASES

_MAX_TESTED_SAMPLES = 3
"""An ASV is tested in this many samples. A chimera forms only where its parents are, so an ASV
that lacks parents in one of the samples where it has most reads is a real sequence."""
_MIN_RELATIVE_COUNT = 0.1
"""A sample with a smaller fraction of the ASV's largest count may have it from tag jumps."""
_MAX_LENGTH_DIFFERENCE = 0.05
"""A chimera is as long as its parents, within this fraction. Others are another marker or trim."""


def find_table_chimeras(
    sequences: Sequence[bytes], counts: csr_array, progress: Progress = ignore_progress
) -> dict[int, tuple[ChimeraParents, int]]:
    """Return, by index into ``sequences``, each chimera's parents and the index of its sample.

    ``counts`` has the shape (sequences, samples). Rows with equal sequences are summed. Empty
    sequences, and those longer than a barcode, are ignored.
    """
    first_rows: dict[bytes, int] = {}
    representatives = np.array([first_rows.setdefault(s, row) for row, s in enumerate(sequences)])
    lengths = np.array(list(map(len, sequences)))
    rows = np.flatnonzero((lengths > 0) & (lengths < BARCODE_LIMIT_BASES))
    if len(first_rows) < len(sequences) or len(rows) < len(sequences):
        entries = np.ones(len(rows), np.int64), (representatives[rows], rows)
        counts = csr_array(entries, shape=(len(sequences),) * 2) @ counts
    samples_by_row = {
        row: samples for row in first_rows.values() if (samples := _select_samples(counts, row))
    }
    by_sample = counts.tocsc()
    chimeras: dict[int, tuple[ChimeraParents, int]] = {}
    for sample_rank in range(_MAX_TESTED_SAMPLES):
        rows_by_test = defaultdict(list)
        for row in chimeras if sample_rank else samples_by_row:
            for sample in samples_by_row[row][sample_rank : sample_rank + 1]:
                rows_by_test[sample, lengths[row]].append(row)
        for done_count, ((sample, length), tested_rows) in enumerate(rows_by_test.items(), 1):
            cells = slice(*by_sample.indptr[sample : sample + 2])
            present, abundances = by_sample.indices[cells], by_sample.data[cells]
            is_comparable = abs(lengths[present] - length) <= _MAX_LENGTH_DIFFERENCE * length
            parents_by_row = _test_rows(
                sequences, present[is_comparable], abundances[is_comparable], tested_rows
            )
            for row in tested_rows:
                if row in parents_by_row:
                    chimeras.setdefault(row, (parents_by_row[row], sample))
                else:
                    chimeras.pop(row, None)
            progress("Finding chimeras", done_count, len(rows_by_test))
    return {
        row: chimeras[first]
        for row, first in enumerate(representatives.tolist())
        if first in chimeras
    }


def _select_samples(counts: csr_array, row: int) -> list[int]:
    """Return the samples in which to test ``row`` of ``counts``, by descending count."""
    cells = slice(*counts.indptr[row : row + 2])
    values = counts.data[cells]
    order = np.argsort(-values, kind="stable")[:_MAX_TESTED_SAMPLES]
    order = order[values[order] >= _MIN_RELATIVE_COUNT * values.max(initial=0)]
    return counts.indices[cells][order].tolist()


def _test_rows(
    sequences: Sequence[bytes], present: Int64Array, abundances: Int64Array, tested_rows: list[int]
) -> dict[int, ChimeraParents]:
    """Return the parents of the chimeras in ``tested_rows``, as indices into ``sequences``.

    ``present`` are the rows of one sample, which have ``abundances`` reads.
    """
    rows = present.tolist()
    results = find_pcr_chimeras(
        [sequences[row] for row in rows], abundances, np.isin(present, tested_rows)
    )
    return {
        row: parents._replace(left=rows[parents.left], right=rows[parents.right])
        for row, parents in zip(rows, results, strict=True)
        if parents
    }
