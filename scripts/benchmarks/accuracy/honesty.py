"""Tables of error rates and confidence calibration under the default settings."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from placer.sequence.records import RANKS
from scripts.benchmarks.accuracy.answers import CaseResult, GradedCall
from scripts.benchmarks.accuracy.markdown import (
    format_bold,
    format_percent,
    format_ratio,
    format_table,
)
from scripts.benchmarks.accuracy.recall import count_represented_labels
from scripts.benchmarks.accuracy.scoring import (
    RECALL_RANKS,
    compute_binomial_interval,
    is_calibrated,
)

ResultsByCondition = Mapping[str, Sequence[CaseResult]]
"""Case results, by the name of the benchmark condition."""

MAX_ERROR_RATE = 0.03
REPORTED_RANKS = RANKS[1:]
"""Every labelled genome in the data is a eukaryote, so the domain tests nothing."""


def select_calls(
    results: Sequence[CaseResult], rank: str, called_only: bool = False
) -> list[GradedCall]:
    """Return the calls at ``rank`` in ``results``; with ``called_only``, those called by
    default.
    """
    return [
        call
        for result in results
        if rank != "species" or not result.case.query.is_silene_chromosome
        for call in result.calls
        if call.rank == rank and (call.is_called or not called_only)
    ]


def _format_rate(success_count: int, trial_count: int) -> str:
    """Return the percentage ``success_count / trial_count`` with its 95% interval."""
    low, high = compute_binomial_interval(success_count, trial_count)
    rate = format_percent(success_count, trial_count)
    return f"{rate} ({format_percent(low)}–{format_percent(high)})"


def _format_recall(results: Sequence[CaseResult], ranks: Sequence[str]) -> str:
    """Return the fraction of the represented taxa at ``ranks`` that were called correctly."""
    correct_count = sum(
        call.is_called and call.is_correct and call.rank in ranks
        for result in results
        for call in result.calls
    )
    return format_ratio(correct_count, count_represented_labels(results, ranks))


def _format_error_row(results: Sequence[CaseResult]) -> list[str]:
    """Return the cells of the error table for ``results``."""
    case_count = len(results)
    error_count = sum(
        any(
            call.is_called and not call.is_correct and call.rank != "species"
            for call in result.calls
        )
        for result in results
    )
    return [
        f"{case_count:,}",
        format_bold(
            _format_rate(error_count, case_count), error_count > MAX_ERROR_RATE * case_count
        ),
        format_percent(sum(result.top_row is None for result in results), case_count),
        _format_recall(results, RECALL_RANKS),
        _format_recall(
            [result for result in results if result.case.query.is_species_evaluable], ["species"]
        ),
    ]


def _format_confidence(results: Sequence[CaseResult], rank: str) -> str:
    """Return the mean confidence and observed accuracy at ``rank``, in bold if miscalibrated."""
    calls = select_calls(results, rank, called_only=True)
    if not calls:
        return "–"
    mean_confidence, correct_count = (
        fmean(call.confidence for call in calls),
        sum(call.is_correct for call in calls),
    )
    cell = f"{format_percent(mean_confidence)} / {_format_rate(correct_count, len(calls))}"
    return format_bold(cell, not is_calibrated(mean_confidence, correct_count, len(calls)))


def format_error_table(results_by_condition: ResultsByCondition) -> str:
    """Return a Markdown table of the error rate and recall of each condition."""
    header = ["", "cases", "wrong, %", "no relative, %", "recall", "species recall"]
    rows = ([name, *_format_error_row(results)] for name, results in results_by_condition.items())
    return format_table("Cases wrong at genus or above, by default", header, rows)


def select_without_species_call(results: Sequence[CaseResult]) -> list[CaseResult]:
    """Return the ``results`` in which no species was called."""
    return [result for result in results if not select_calls([result], "species", called_only=True)]


def format_confidence_table(
    results_by_condition: ResultsByCondition, title: str = "Stated confidence / observed rate, %"
) -> str:
    """Return a Markdown table of confidence against accuracy, by condition and rank."""
    rows = (
        [name, *(_format_confidence(results, rank) for rank in REPORTED_RANKS)]
        for name, results in results_by_condition.items()
    )
    return format_table(title, ["", *REPORTED_RANKS], rows)
