"""Score the extension of an alignment to each base of a query, to find where homology ends.

Scores are log odds in bits, of homology at a given divergence against random sequence. Unlike a
local alignment, the extension continues to the query's ends however low its score falls.
"""

import numpy as np

from placer.align.seeds import SeedIndex
from placer.align.ungapped import (
    SEGMENT_LENGTH,
    SEGMENT_QUERY_START,
    SEGMENT_TARGET_START,
    find_segments,
)
from placer.native.jit import jit_kernel
from placer.sequence.arrays import Float64Array
from placer.sequence.encoding import UNKNOWN_CODE, BaseCodes, encode_bases, reverse_complement
from placer.sequence.packed import FORWARD_START, get_strand_start, pack_bit_planes

_BAND_RADIUS = 24
"""The largest net indel length in an extension, in bases."""
_GAP_OPEN_BITS, _GAP_EXTENSION_BITS = 5.0, 1.0
"""The first column of a gap costs this much more than a mismatch; each further column, 1 bit."""
_NO_SCORE = -1e9


class Extender:
    """The extensions of the best ungapped segment between a query and one reference."""

    def __init__(self, query: bytes, seed_index: SeedIndex, reference: bytes) -> None:
        """Anchor ``reference`` on ``query``, whose index is ``seed_index``."""
        planes = pack_bit_planes(np.frombuffer(reference, np.uint8))
        segments = find_segments(seed_index, planes, len(reference))
        self.is_anchored = len(segments) > 0
        self._flanks: list[tuple[BaseCodes, BaseCodes]] = []
        if not self.is_anchored:
            return
        segment = segments[0].tolist()
        strand_start = get_strand_start(planes, len(reference), segment[SEGMENT_TARGET_START])
        anchor = segment[SEGMENT_QUERY_START] - FORWARD_START + segment[SEGMENT_LENGTH] // 2
        center = segment[SEGMENT_TARGET_START] - strand_start + segment[SEGMENT_LENGTH] // 2
        strand = reference if strand_start == FORWARD_START else reverse_complement(reference)
        radius = len(query) + _BAND_RADIUS
        self._flanks = [
            (encode_bases(query[:anchor][::-1]), encode_bases(strand[:center][-radius:][::-1])),
            (encode_bases(query[anchor:]), encode_bases(strand[center : center + radius])),
        ]

    def compute_scores(self, side: int, divergence: float) -> Float64Array:
        """Return the score of the extension that leaves i bases unaligned at ``side``, by i.

        ``side`` is 0 for the query's start and 1 for its end. ``divergence`` is the expected
        fraction of mismatches. Unknown bases, and those past the reference's end, score 0.
        """
        return _score_prefixes(*self._flanks[side], divergence)[::-1]


@jit_kernel()
def _score_prefixes(query: BaseCodes, target: BaseCodes, divergence: float) -> Float64Array:
    """Return the best banded, affine-gap score of each prefix of ``query``, by its length."""
    match, mismatch = np.log2(4 * (1 - divergence)), np.log2(4 * divergence / 3)
    gap_open = _GAP_OPEN_BITS - mismatch
    width = 2 * _BAND_RADIUS + 1
    # The score of each query code against each target column, with _BAND_RADIUS columns before it.
    profile = np.zeros((UNKNOWN_CODE + 1, len(query) + width))
    for column in range(min(len(target), len(query) + _BAND_RADIUS)):
        if target[column] != UNKNOWN_CODE:
            for code in range(UNKNOWN_CODE):
                profile[code, _BAND_RADIUS + column] = match if code == target[column] else mismatch
    best, inserted = np.full(width + 1, _NO_SCORE), np.full(width + 1, _NO_SCORE)
    best[_BAND_RADIUS] = 0.0
    scores = np.zeros(len(query) + 1)
    for position in range(len(query)):
        deleted = row_best = _NO_SCORE
        code = query[position]
        for band in range(np.uint64(max(0, _BAND_RADIUS - position)), np.uint64(width)):
            score = best[band] + profile[code, np.uint64(position) + band]
            next_band = band + np.uint64(1)
            insertion = max(best[next_band] - gap_open, inserted[next_band] - _GAP_EXTENSION_BITS)
            inserted[band], best[band] = insertion, max(score, insertion, deleted)
            deleted = max(score - gap_open, deleted - _GAP_EXTENSION_BITS)
            row_best = max(row_best, best[band])
        scores[position + 1] = row_best
    return scores
