"""Open-set recall: the correct labels that a tool can call at a given error rate."""

from collections.abc import Sequence

import numpy as np

from placer.sequence.records import RANKS
from scripts.benchmarks.accuracy.answers import CaseResult, PlacerRunner
from scripts.benchmarks.accuracy.cases import OPEN_SET_LEVELS, Case, build_cases
from scripts.benchmarks.accuracy.markdown import format_ratio, format_table
from scripts.benchmarks.accuracy.peers import Peer
from scripts.benchmarks.accuracy.scoring import (
    RECALL_RANKS,
    count_allowed_errors,
    grade_calls,
    optimize_cutoffs,
    optimize_threshold,
)
from scripts.dataset import Record

ERROR_RATES = (0.02, 0.05)


def count_represented_labels(results: Sequence[CaseResult], ranks: Sequence[str]) -> int:
    """Return how many true taxa at ``ranks`` are in the reference, summed over ``results``."""
    return sum(len(result.represented_ranks.intersection(ranks)) for result in results)


def count_placer_labels(results: Sequence[CaseResult]) -> list[int]:
    """Return the correct label count at each of ERROR_RATES, with one threshold for all ranks."""
    correct_confidences = [
        confidence
        for result in results
        for confidence in result.list_correct_confidences(RECALL_RANKS)
    ]
    error_confidences = [result.get_error_confidence() for result in results]
    return [
        optimize_threshold(
            correct_confidences, error_confidences, count_allowed_errors(len(results), error_rate)
        )
        for error_rate in ERROR_RATES
    ]


def count_peer_labels(peer: Peer, cases: Sequence[Case]) -> list[int]:
    """Return the correct label count of ``peer`` on ``cases`` at each of ERROR_RATES.

    The peer calls the taxa of its top hit, with its best measure and optimal cutoffs.
    """
    measures, gains, is_error = [], [], []
    for case in cases:
        if (top_row := peer.find_top_hit(case)) is None:
            continue
        ranked_taxa = [node for node in peer.panel.records[top_row].lineage if node.rank]
        grades = {
            taxon.rank: grade
            for taxon, grade in zip(
                ranked_taxa, grade_calls(ranked_taxa, case.query.lineage), strict=True
            )
        }
        depths = [RANKS[: RANKS.index(rank) + 1] for rank in RECALL_RANKS]
        gains.append([sum(bool(grades.get(r)) for r in RECALL_RANKS if r in d) for d in depths])
        is_error.append([any(grades.get(rank) is False for rank in depth) for depth in depths])
        measures.append(peer.measures[case.query.id][:, top_row])
    return [
        max(
            optimize_cutoffs(
                scores,
                np.array(gains),
                np.array(is_error),
                count_allowed_errors(len(cases), error_rate),
            )
            for scores in np.transpose(measures)
        )
        for error_rate in ERROR_RATES
    ]


def format_recall_table(
    title: str, runner: PlacerRunner, peers: Sequence[Peer], queries: Sequence[Record]
) -> str:
    """Return a Markdown table of the open-set recall of ``runner`` and ``peers`` on ``queries``."""
    cases = build_cases(queries, OPEN_SET_LEVELS)
    results = runner.evaluate_cases(cases)
    represented_count = count_represented_labels(results, RECALL_RANKS)
    placer_counts = count_placer_labels(results)
    rows = [
        [
            "placer",
            *(
                cell
                for label_count in placer_counts
                for cell in (format_ratio(label_count, represented_count), "")
            ),
        ]
    ]
    for peer in peers:
        row = [peer.name]
        for placer_count, peer_count in zip(
            placer_counts, count_peer_labels(peer, cases), strict=True
        ):
            row += [
                format_ratio(peer_count, represented_count),
                format_ratio(placer_count, peer_count),
            ]
        rows.append(row)
    columns = (
        heading
        for error_rate in ERROR_RATES
        for heading in (f"recall at {error_rate:.0%} wrong", "placer ÷ tool")
    )
    return format_table(title, [f"{len(cases):,} cases", *columns], rows)
