"""Lay out text for a terminal. Text that does not fit is wrapped, never truncated."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from itertools import accumulate

from placer.io.escaping import replace_control_characters

DEFAULT_PARAGRAPH_WIDTH = 80
"""Characters per line when the output is not a terminal."""
_MAX_PARAGRAPH_WIDTH = 120
_MAX_COLUMN_WIDTH = 60
"""In characters. A longer cell overflows instead of widening its column."""
_COLUMN_GAP = 2

Rows = Sequence[Sequence[str]]


def get_paragraph_width(width: int | None) -> int:
    """Return the characters per line of a paragraph, given the terminal ``width`` or None."""
    return min(width or DEFAULT_PARAGRAPH_WIDTH, _MAX_PARAGRAPH_WIDTH)


def wrap_paragraph(text: str, width: int | None, indent: str = "") -> list[str]:
    """Return ``text`` as lines that fit the terminal ``width``, each starting with ``indent``.

    >>> wrap_paragraph("It matches P. montanus.", 16)
    ['It matches', 'P. montanus.']
    """
    text, width = replace_control_characters(text), get_paragraph_width(width)
    if len(indent) + len(text) <= width:
        return [indent + text]
    text = re.sub(r"(?<=\b[A-Z]\.) (?=[a-z])", "\0", text)  # P. montanus stays on one line
    lines = textwrap.wrap(text, width - len(indent), break_on_hyphens=False)
    return [indent + line.replace("\0", " ") for line in lines]


def measure_table_width(rows: Rows) -> int:
    """Return the width in characters at which each of ``rows`` fits on one line."""
    return (
        sum(max(map(len, column)) + _COLUMN_GAP for column in zip(*rows, strict=True)) - _COLUMN_GAP
    )


def format_rows(
    rows: Rows, alignments: str, width: int | None, indent: str = ""
) -> Iterator[list[str]]:
    """Yield the lines of each of ``rows``, of which the first holds the headings.

    ``alignments`` has ``<`` or ``>`` for each column. Rows wrap at ``width`` characters, including
    ``indent``, unless it is None.

    >>> list(format_rows([["Name", "Reads"], ["Bos", "7"]], "<>", None))
    [['Name  Reads'], ['Bos       7']]
    """
    cells = [
        [cell if cell.isprintable() else replace_control_characters(cell) for cell in row]
        for row in rows
    ]
    column_widths = _fit_column_widths(cells, alignments, width and width - len(indent))
    starts = list(
        accumulate(
            (column_width + _COLUMN_GAP for column_width in column_widths), initial=len(indent)
        )
    )
    for row in cells:
        positioned_cells = [
            (start + column_width - len(cell) if alignment == ">" else start, cell)
            for cell, alignment, start, column_width in zip(
                row, alignments, starts, column_widths, strict=False
            )
            if cell
        ]
        line = ""
        for offset, cell in positioned_cells:  # a long cell shifts the following cells right
            line = (line and line + " " * _COLUMN_GAP).ljust(offset) + cell
        yield _wrap_row(positioned_cells, width) if width and len(line) > width else [line]


def _wrap_row(positioned_cells: Sequence[tuple[int, str]], width: int) -> list[str]:
    """Return lines of at most ``width`` characters for the (offset, text) ``positioned_cells``.

    A cell starts a new line if it would overlap the previous cell or exceed ``width``.
    """
    lines = [""]
    for offset, cell in positioned_cells:
        if lines[-1] and (len(lines[-1]) + _COLUMN_GAP > offset or offset + len(cell) > width):
            lines.append("")
        if len(cell) > width:
            lines[-1:] = textwrap.wrap(cell, width, break_on_hyphens=False) or [""]
        else:
            lines[-1] = lines[-1].ljust(min(offset, width - len(cell))) + cell
    return lines


def _fit_column_widths(rows: Rows, alignments: str, max_width: int | None) -> list[int]:
    """Return the width of each column of ``rows``, in characters.

    While the table exceeds ``max_width``, the widest left-aligned column shrinks to the length of
    its next longest cell, but never below that of its heading.
    """
    candidate_widths = []
    for column in zip(*rows, strict=True):
        heading_width = len(column[0])
        longer_widths = {
            width for width in map(len, column) if heading_width < width <= _MAX_COLUMN_WIDTH
        }
        candidate_widths.append([heading_width, *sorted(longer_widths)])
    while (
        max_width
        and sum(widths[-1] + _COLUMN_GAP for widths in candidate_widths) - _COLUMN_GAP > max_width
    ):
        shrinkable = [
            widths
            for widths, alignment in zip(candidate_widths, alignments, strict=True)
            if alignment == "<" and len(widths) > 1
        ]
        if not shrinkable:
            break
        max(shrinkable, key=lambda widths: widths[-1]).pop()
    return [widths[-1] for widths in candidate_widths]
