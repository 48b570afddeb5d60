"""Store the files of a request in a private directory, under sanitized names."""

import ntpath
import os
import re
import shutil
import tempfile
from collections.abc import Iterable
from itertools import count
from pathlib import Path
from typing import BinaryIO

_UNSAFE_CHARACTERS = re.compile(r'[\x00-\x1f\x7f<>:"|?*]')
_MAX_NAME_BYTES = 200
"""File systems allow 255 bytes in a name."""
_MAX_PATH_DEPTH = 8


def sanitize_relative_path(filename: str) -> Path:
    """Return the client's ``filename`` as a relative path that is valid on every platform.

    Directories are kept, because they name samples and assembler runs.

    >>> sanitize_relative_path("../../run 1/a:b.fastq").as_posix()
    'run 1/a_b.fastq'
    """
    names = []
    for component in re.split(r"[/\\]", filename):
        encoded = _UNSAFE_CHARACTERS.sub("_", component).encode(errors="replace")
        if name := encoded[-_MAX_NAME_BYTES:].decode(errors="ignore").rstrip(". "):
            names.append(f"_{name}" if ntpath.isreserved(name) else name)
    return Path(*names[-_MAX_PATH_DEPTH:] or ["upload"])


class UploadDirectory:
    """A temporary directory with the uploads of one job."""

    def __init__(self, parent: Path) -> None:
        self.path = Path(tempfile.mkdtemp(dir=parent))

    def save_files(self, files: Iterable[tuple[str, BinaryIO]]) -> list[Path]:
        """Save each (file name, stream) of ``files``. Return the top-level files and directories.

        Files share a numbered subdirectory, so that mates and traces are paired. A repeated name
        goes to the next subdirectory.
        """
        top_level_paths: dict[Path, None] = {}
        for filename, stream in files:
            relative_path = sanitize_relative_path(filename)
            roots = (self.path / str(number) for number in count(1))
            root = next(root for root in roots if not (root / relative_path).exists())
            (root / relative_path).parent.mkdir(parents=True, exist_ok=True)
            with (root / relative_path).open("xb") as output:
                shutil.copyfileobj(stream, output)
            top_level_paths[root / relative_path.parts[0]] = None
        return list(top_level_paths)

    def strip_prefix(self, message: str) -> str:
        """Return ``message`` with each path in this directory reduced to the uploaded name."""
        separator = re.escape(os.sep)
        return re.sub(rf"{re.escape(str(self.path))}{separator}\d+{separator}", "", message)

    def delete_files(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
