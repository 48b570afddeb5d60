"""Decide whether a sequence is too poor for its label to be checked."""

from enum import Enum, auto
from typing import NamedTuple

from placer.classify.classification import Classification
from placer.sequence.encoding import BARCODE_LIMIT_BASES, count_bases

MIN_INFORMATIVE_BASES = 150
"""A shorter sequence without a species match is poor. Barcode standards require 500 bases."""
MAX_AMBIGUOUS_FRACTION = 0.03
"""A sequence with more ambiguous bases is poor. Barcode standards allow 1%."""
MIN_UNMASKED_FRACTION = 0.2
"""A sequence is poor if masking repeats and low complexity leaves less than this fraction."""


class QualityIssue(Enum):
    """Why a sequence is too poor for its label to be checked."""

    AMBIGUOUS_BASES = auto()
    LOW_COMPLEXITY = auto()
    TOO_SHORT = auto()


class QualityProblem(NamedTuple):
    """A quality issue of a sequence, with its measurements."""

    issue: QualityIssue
    ambiguous_percent: float
    unmasked_bases: int


def find_quality_problem(classification: Classification) -> QualityProblem | None:
    """Return why the classified sequence is too poor for a label check, or None if it is not."""
    query, identification = classification.full_query, classification.identification
    known_count, length = query.canonical.known_count, count_bases(query.sequence)
    # A genome with gaps or repeats is usable if enough of the remainder aligns.
    alignments = query.align_references(identification.rows[:1])
    has_short_alignment = sum(alignment.columns for alignment in alignments) < BARCODE_LIMIT_BASES
    if known_count < (1 - MAX_AMBIGUOUS_FRACTION) * length and has_short_alignment:
        issue = QualityIssue.AMBIGUOUS_BASES
    elif query.unmasked_count < MIN_UNMASKED_FRACTION * known_count and has_short_alignment:
        issue = QualityIssue.LOW_COMPLEXITY
    elif query.unmasked_count < MIN_INFORMATIVE_BASES and not identification.species.matched:
        issue = QualityIssue.TOO_SHORT
    else:
        return None
    return QualityProblem(issue, 100 - 100 * known_count / length, query.unmasked_count)
