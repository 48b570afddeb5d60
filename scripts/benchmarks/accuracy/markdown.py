"""Format Markdown tables for the docs."""

from collections.abc import Iterable, Sequence


def format_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a Markdown section ``title`` with a table whose later columns are right-aligned."""
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    return f"### {title}\n\n" + "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def format_percent(numerator: float, denominator: float = 1) -> str:
    return f"{100 * numerator / denominator:.1f}" if denominator else "–"


def format_ratio(numerator: float, denominator: float) -> str:
    return f"{numerator / denominator:.2f}" if denominator else "–"


def format_bold(text: str, misses_target: bool) -> str:
    """Return ``text``, in bold if ``misses_target`` is set."""
    return f"**{text}**" if misses_target else text
