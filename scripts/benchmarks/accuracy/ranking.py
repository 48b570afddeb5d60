"""Top-hit error: how often the top hit belongs to a different taxon than the query."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from scripts.benchmarks.accuracy.answers import PlacerRunner
from scripts.benchmarks.accuracy.cases import TOP_HIT_LEVELS, Case, ReferencePanel, build_cases
from scripts.benchmarks.accuracy.markdown import (
    format_bold,
    format_percent,
    format_ratio,
    format_table,
)
from scripts.benchmarks.accuracy.peers import Peer
from scripts.benchmarks.accuracy.scoring import compute_paired_interval
from scripts.dataset import Record

ErrorsByRank = dict[str, NDArray[np.bool_]]
"""For each rank, whether each case's top hit is wrong."""


def find_top_hit_errors(tool: PlacerRunner | Peer, queries: Sequence[Record]) -> ErrorsByRank:
    """Return the errors of ``tool`` on those ``queries`` whose taxon remains in the reference.

    A query without a hit counts as an error.
    """
    errors = {}
    for rank, level in TOP_HIT_LEVELS.items():
        cases = [
            case for case in build_cases(queries, [level]) if tool.panel.is_represented(case, rank)
        ]
        top_rows = (
            map(tool.find_top_hit, cases)
            if isinstance(tool, Peer)
            else (result.top_row for result in tool.evaluate_cases(cases))
        )
        is_error = [
            _is_top_hit_error(tool.panel, case, top_row, rank)
            for case, top_row in zip(cases, top_rows, strict=True)
        ]
        errors[rank] = np.array(is_error, bool)
    return errors


def _is_top_hit_error(panel: ReferencePanel, case: Case, top_row: int | None, rank: str) -> bool:
    return top_row is None or not panel.get_taxon_mask(case.query, rank)[top_row]


def _format_error_rates(errors: ErrorsByRank) -> list[str]:
    return [format_percent(int(is_error.sum()), len(is_error)) for is_error in errors.values()]


def _format_comparison(placer_errors: NDArray[np.bool_], peer_errors: NDArray[np.bool_]) -> str:
    """Return a peer's error rate and the 95% interval of its excess; bold if placer is worse."""
    low, high = compute_paired_interval(peer_errors, placer_errors)
    rate = format_percent(int(peer_errors.sum()), len(peer_errors))
    return format_bold(f"{rate} ({100 * low:+.1f} to {100 * high:+.1f})", high < 0)


def _generate_rows(
    runner: PlacerRunner, peers: Sequence[Peer], queries: Sequence[Record]
) -> Iterator[list[str]]:
    """Yield the rows of the top-hit table: case counts, placer, then each of ``peers``."""
    placer_errors = find_top_hit_errors(runner, queries)
    yield ["cases", *(f"{len(is_error):,}" for is_error in placer_errors.values())]
    yield ["placer", *_format_error_rates(placer_errors)]
    for peer in peers:
        peer_errors = find_top_hit_errors(peer, queries)
        yield [
            peer.name,
            *(
                _format_comparison(placer_errors[rank], peer_errors[rank])
                for rank in TOP_HIT_LEVELS
            ),
        ]
        if peer.name == "megablast":
            ratios = (
                format_ratio(int(placer_errors[rank].sum()), int(peer_errors[rank].sum()))
                for rank in TOP_HIT_LEVELS
            )
            yield ["placer ÷ megablast", *ratios]


def format_top_hit_table(
    title: str, runner: PlacerRunner, peers: Sequence[Peer], queries: Sequence[Record]
) -> str:
    """Return a Markdown table of the top-hit error of ``runner`` and ``peers`` on ``queries``."""
    header = [f"{len(queries):,} queries", *TOP_HIT_LEVELS]
    return format_table(title, header, _generate_rows(runner, peers, queries))
