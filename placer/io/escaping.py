"""Escape user-supplied text so that terminals and spreadsheets do not interpret it."""

import csv
import re
from collections.abc import Iterable
from typing import TextIO

NEWICK_RESERVED_PATTERN = re.compile(r"""[\s()\[\]{}:;,=\\'"]""")
"""Matches a character that Newick, or DendroPy's NEXUS tokenizer, forbids in an unquoted label."""
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def replace_control_characters(text: str) -> str:
    """Return ``text`` with a space in place of each tab, line break or other control character."""
    return text if text.isprintable() else _CONTROL_CHARACTER.sub(" ", text)


def write_row(stream: TextIO, cells: Iterable[object]) -> None:
    """Write ``cells`` to ``stream`` as one escaped TSV row. None becomes an empty cell."""
    csv.writer(stream, delimiter="\t", lineterminator="\n").writerow(map(_escape_cell, cells))


def _escape_cell(value: object) -> object:
    """Return ``value`` on one line, after an apostrophe if a spreadsheet would evaluate it.

    >>> _escape_cell("=1+1"), _escape_cell("-"), _escape_cell(-1)
    ("'=1+1", '-', -1)
    """
    if not isinstance(value, str) or (value.isprintable() and value[:1].isalnum()):
        return value
    text = replace_control_characters(value)
    is_formula = len(text) > 1 and text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if is_formula else text
