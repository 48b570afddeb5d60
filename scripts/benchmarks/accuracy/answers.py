"""Run placer on benchmark cases, and grade its calls."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from placer.classify.identify import identify_sequence
from placer.parallel import map_in_threads
from placer.sequence.records import RANKS, Taxon
from scripts.benchmarks.accuracy.cases import Case, ReferencePanel
from scripts.benchmarks.accuracy.scoring import grade_calls
from scripts.dataset import Record, build_classifier, exclude_rows


class GradedCall(NamedTuple):
    """One taxon of the lineage that placer reports, at any confidence, with its grade."""

    rank: str | None
    confidence: float
    is_correct: bool
    is_called: bool
    """Whether the taxon is called under the default settings."""


@dataclass(frozen=True)
class CaseResult:
    case: Case
    top_row: int | None
    """The row of the top hit; None if the query is unplaced."""
    calls: tuple[GradedCall, ...]
    """Broadest first, omitting calls below the depth of the query's true lineage."""
    represented_ranks: frozenset[str]
    """The ranks at which the query's taxon is in the reference."""

    def get_error_confidence(self) -> float:
        """Return the highest confidence of an incorrect call above the species, or -1 if none."""
        confidences = (
            call.confidence for call in self.calls if not call.is_correct and call.rank != "species"
        )
        return max(confidences, default=-1.0)

    def list_correct_confidences(self, ranks: Sequence[str]) -> list[float]:
        """Return the confidences of the correct calls at ``ranks``."""
        return [call.confidence for call in self.calls if call.is_correct and call.rank in ranks]


class PlacerRunner:
    """A classifier built from ``records``. With ``split``, it is calibrated on the tuning split."""

    def __init__(
        self, records: Sequence[Record], threads: int | None, *, split: bool = False
    ) -> None:
        self.panel = ReferencePanel(records)
        self._threads = threads
        self._results: dict[Case, CaseResult] = {}
        calibration_mask = [record.is_tuning for record in records] if split else None
        self._classifier = build_classifier(records, threads, calibration_mask=calibration_mask)

    def evaluate_cases(self, cases: Sequence[Case]) -> list[CaseResult]:
        """Return the result of each of ``cases``. Results are cached."""
        uncached = [case for case in cases if case not in self._results]
        self._results.update(
            zip(uncached, map_in_threads(self._evaluate_case, uncached, self._threads), strict=True)
        )
        return [self._results[case] for case in cases]

    def _evaluate_case(self, case: Case) -> CaseResult:
        """Classify the query of ``case`` without its excluded references, and grade the calls."""
        identification = identify_sequence(
            self._classifier,
            case.query.sequence,
            exclude_rows(self._classifier, self.panel.get_excluded_mask(case)),
        )
        called_count = len(identification.select_confident_calls())
        grades = grade_calls(
            [Taxon(call.rank, call.name) for call in identification.calls], case.query.lineage
        )
        calls = tuple(
            GradedCall(call.rank, call.confidence, is_correct, depth < called_count)
            for depth, (call, is_correct) in enumerate(
                zip(identification.calls, grades, strict=True)
            )
            if is_correct is not None
        )
        represented_ranks = frozenset(
            rank for rank in RANKS if self.panel.is_represented(case, rank)
        )
        return CaseResult(
            case,
            int(identification.rows[0]) if len(identification.rows) else None,
            calls,
            represented_ranks,
        )
