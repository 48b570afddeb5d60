"""Convert Excel and OpenDocument workbooks to tab-separated text.

calamine allocates every cell in a sheet's bounding box, and aborts the process if that fails.
One outlying cell can require 500 GB, so it runs in a child process with memory and time limits.
"""

import csv
import io
import json
import re
import subprocess
import sys
from contextlib import suppress

from placer.errors import InputError
from placer.io import limits

_WORKBOOK_SIGNATURE = re.compile(
    rb"PK\x03\x04(?:.*\0xl/|.*opendocument\.spreadsheet|(?!.*word/).*\[Content_Types])"
    rb"|\xd0\xcf\x11\xe0",
    re.DOTALL,
)


def is_workbook(prefix: bytes) -> bool:
    """Return whether ``prefix``, a file's first bytes, has an .xlsx, .xls or .ods signature."""
    return bool(_WORKBOOK_SIGNATURE.match(prefix))


def read_sheet_texts(data: bytes) -> list[str]:
    """Return each visible sheet of the workbook ``data`` as TSV, converted in a child process.

    Raise InputError if the workbook is invalid or exceeds a size, memory or time limit.
    """
    command = [sys.executable, "-P", "-m", __name__]
    with suppress(subprocess.TimeoutExpired):
        child = subprocess.run(
            command, input=data, capture_output=True, timeout=limits.WORKBOOK_TIMEOUT_SECONDS
        )
        if child.returncode == 0:
            return json.loads(child.stdout)
        if child.returncode == 1 and b"limit exceeded" not in child.stderr:
            raise InputError(
                "this is a damaged or locked workbook, or a Word or other Office document. "
                "Save it again, or as plain text."
            )
    raise InputError(
        f"the workbook exceeds the limit of {limits.MAX_TABLE_CELLS:,} cells, "
        f"{limits.MAX_WORKBOOK_MEMORY_BYTES / 10**9} GB of memory or "
        f"{limits.WORKBOOK_TIMEOUT_SECONDS} seconds. "
        "Delete any cells far outside the table, or save it as CSV."
    )


def _convert_workbook(data: bytes) -> list[str]:
    """Return each visible sheet of ``data`` as TSV. Raise MemoryError above the table limits."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
    texts, remaining_bytes, remaining_cells = [], limits.MAX_TABLE_BYTES, limits.MAX_TABLE_CELLS
    for metadata in workbook.sheets_metadata:
        if metadata.visible != SheetVisibleEnum.Visible:
            continue
        sheet, text = workbook.get_sheet_by_name(metadata.name), io.StringIO()
        writer = csv.writer(text, delimiter="\t", lineterminator="\n")
        if (remaining_cells := remaining_cells - sheet.height * sheet.width) < 0:
            raise MemoryError
        rows = sheet.to_python(skip_empty_area=False)
        for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
            for row in rows[top + 1 : bottom + 1]:  # a family's name may span its species' rows
                row[left : left + 1] = rows[top][left : left + 1]
        for row in rows:
            is_empty = row.count("") == len(row)
            remaining_bytes -= writer.writerow([] if is_empty else map(_format_cell, row))
            if remaining_bytes < 0:
                raise MemoryError
        texts.append(text.getvalue())
    return texts


def _format_cell(value: object) -> str:
    """Return ``value`` as one line of text, with no decimal point in an integral float."""
    is_integer = isinstance(value, float) and value.is_integer()
    return f"{value:.0f}" if is_integer else " ".join(str(value).splitlines())


if __name__ == "__main__":
    with suppress(ImportError, ValueError):  # unavailable on Windows, or the limit is already lower
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (limits.MAX_WORKBOOK_MEMORY_BYTES,) * 2)
    try:
        json.dump(_convert_workbook(sys.stdin.buffer.read()), sys.stdout)
    except MemoryError:
        sys.exit(2)
