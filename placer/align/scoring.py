"""The scoring schemes of the three aligners."""

from math import log2
from typing import NamedTuple


class Scoring(NamedTuple):
    """Integer alignment scores. Penalties are positive, and each scheme has its own unit."""

    match: int
    """For a base of frequency 1/4. The ungapped and read aligners adjust it for composition."""
    mismatch_penalty: int
    x_drop: int
    """An extension stops when its score falls this far below its maximum."""
    gap_open_penalty: int = 0
    """For the first column of a gap."""
    gap_extension_penalty: int = 0
    """For each further column."""


CONSERVATION_PROBABILITY = 0.6
"""Ungapped scores are the log odds that a base is conserved with this probability, not random."""
SCORE_UNITS_PER_BIT = 16

UNGAPPED_SCORING = Scoring(
    match=int(SCORE_UNITS_PER_BIT * log2(1 + 3 * CONSERVATION_PROBABILITY)),
    mismatch_penalty=-round(SCORE_UNITS_PER_BIT * log2(1 - CONSERVATION_PROBABILITY)),
    x_drop=16 * SCORE_UNITS_PER_BIT,
)
"""For the ungapped aligner, in units of 1 / SCORE_UNITS_PER_BIT bits."""

# The greedy algorithm requires a match of 2, and gap penalties of mismatch_penalty + 1.
MEGABLAST_SCORING = Scoring(
    match=2, mismatch_penalty=4, x_drop=108, gap_open_penalty=5, gap_extension_penalty=5
)
"""For the gapped aligner on close relatives: megablast's scores, doubled."""
BLASTN_SCORING = Scoring(
    match=2, mismatch_penalty=3, x_drop=28, gap_open_penalty=4, gap_extension_penalty=4
)
"""For the gapped aligner on distant relatives: blastn's mismatch, and a low X-drop for speed."""

READ_SCORING = Scoring(
    match=8, mismatch_penalty=12, x_drop=80, gap_open_penalty=24, gap_extension_penalty=8
)
"""For the read aligner: blastn's match and mismatch times four, with affine gaps."""
