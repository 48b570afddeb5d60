"""Validate output paths, and write output files atomically.

Every command and Python writer calls ``check_outputs`` before any work. The shell expands
``-o *.fasta`` to an output that is not among the inputs, so the check also inspects the existing
content: sequences, tables and databases are overwritten only if placer wrote them as that output.
"""

import hashlib
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TextIO, cast

import platformdirs

from placer.errors import UsageError
from placer.system import copy_permissions, replace_file

StrPath = str | os.PathLike[str]

_SAMPLE_BYTES = 1 << 19  # enough for the first row of the largest matrix
_MAX_SYMLINK_DEPTH = 8
_RESULT_SIGNATURE = re.compile(
    rb"""
      query\t(status|verdict)\t | id\tx\ty\tz\t      # place, skim, audit and map as TSV
    | id\t(?P<id>[^\t\n]++).*+\n(?P=id)\t0\.0+\s     # dist as TSV
    | query\tgene\t | \#\#gff-version\ 3\n\#!processor\ placer  # annotate as TSV and GFF3
    | (?s:.*\nAnnotated\ by\ placer\ )                # annotate as a table
    | \ *\d+\n.*\ 0\.0+\s                            # dist as PHYLIP
    | [ \d.]+\t\d+\t\d+\tU\t0\t                      # a Kraken report
    | \{\s*"schema" | \(.*\)[:\d.]*;\n               # JSON, Newick
    | \x89PNG | %PDF | <\?xml[^>]*>\s*<!DOCTYPE\ svg
    | (?s:<!doctype\ html.*?name="generator"\ content="placer)
    | (?s:.*\bReference(:.{1,99}?)?\sversion\s[0-9a-f]{12}\b)  # a human-readable table
    """,
    re.VERBOSE,
)
_MANIFEST_SIGNATURE = rb'\{\s*"format": ?"placer database"'
_PROTECTED_SIGNATURES = (
    (rb"\x93NUMPY|" + _MANIFEST_SIGNATURE, "is part of a database"),
    (rb"\x1f\x8b|BZh\d|\xfd7zXZ|\x28\xb5\x2f\xfd|(?s:.{257})ustar", "holds compressed data"),
    (rb'\x89HDF|\s*\{(?s:.*)"(matrix_type|Biological Observation)', "holds a table"),
    (rb"PK\x03\x04|\xd0\xcf\x11\xe0", "is a workbook, document or archive"),
    (rb"ABIF|CRAM|(?i:\s*(#nexus|clustal|# stockholm))|\s*\d+ +\d+\n", "holds sequences"),
    (rb"\s*>|(?ms:.*^(>|LOCUS  |ID   |@[^\n]*\n\S+\n\+|(?i:[acgtun]{50})))", "holds sequences"),
    (rb"(.*\n){0,20}([^\n\t,;]*+[\t,;].*+(\n|\Z)){2}", "holds a table"),
)


@dataclass(frozen=True)
class DataFile:
    """An output path whose content resembles user data, such as FASTA or a table of lineages.

    Its checksum is cached when it is written. Only an output of the same ``kind`` may overwrite it,
    and only if the checksum still matches.
    """

    path: StrPath
    kind: str

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    def __str__(self) -> str:
        return os.fspath(self.path)

    def save_checksum(self) -> None:
        """Cache the file's checksum. If the cache is unwritable, the file stays protected."""
        with suppress(OSError):
            self._get_checksum_path().parent.mkdir(parents=True, exist_ok=True)
            self._get_checksum_path().write_bytes(self._compute_checksum())

    def is_unchanged(self) -> bool:
        """Return whether the file is unmodified since placer wrote it as a ``kind`` output."""
        with suppress(OSError):
            return self._get_checksum_path().read_bytes() == self._compute_checksum()
        # Every header of a neighbours file has a tag, which survives a move or a copy.
        with Path(self).open("rb") as stream:
            headers = (
                line
                for line_index, line in enumerate(stream)
                if not line_index or line.startswith(b">")
            )
            return self.kind == "neighbours" and all(b"[near " in line for line in headers)

    def _get_checksum_path(self) -> Path:
        name = hashlib.sha256(bytes(_resolve_path(self))).hexdigest()[:32]
        return platformdirs.user_cache_path("placer", appauthor=False) / "outputs" / name

    def _compute_checksum(self) -> bytes:
        with Path(self).open("rb") as stream:
            return f"{self.kind} {hashlib.file_digest(stream, 'sha256').hexdigest()}".encode()


def check_outputs(outputs: Iterable[StrPath | None], inputs: Iterable[StrPath | None] = ()) -> None:
    """Raise UsageError if one of ``outputs`` is unwritable, repeated, or would overwrite user data.

    ``inputs`` are the files, directories and databases to be read. ``-`` is a standard stream.
    """
    sources = {Path("/dev/stdin" if str(path) == "-" else path) for path in inputs if path}
    seen_targets: set[Path] = set()
    for output in outputs:
        if output is None or str(output) == "-":
            continue
        path, target = Path(output), _resolve_path(output)
        try:
            if path.is_dir():
                raise UsageError(f"{output} is a directory. Pass a file path as the output.")
            if path.is_file() and any(_is_same_file(path, source) for source in sources):
                raise UsageError(f"{output} is one of the inputs. Choose another output path.")
            if _is_stream(path):
                continue
            if target in seen_targets:
                raise UsageError(
                    f"{output} is the path of two outputs. Use a different path for each."
                )
            seen_targets.add(target)
            if path.is_file() and (reason := _get_protection_reason(output, sources)):
                raise UsageError(
                    f"{output} {reason}, and would be overwritten. Choose another output path, or "
                    "delete that file first."
                )
            with suppress(FileNotFoundError):
                os.close(os.open(target, os.O_WRONLY))
            _create_temporary_file(target).unlink()
        except FileNotFoundError, NotADirectoryError:
            raise UsageError(
                f"Cannot write {output}: its directory does not exist. Create it first."
            ) from None
        except OSError as error:
            raise UsageError(
                f"Cannot write {output} ({error.strerror}). Choose a writable path in a "
                "writable directory."
            ) from error


def _get_protection_reason(output: StrPath, sources: set[Path]) -> str | None:
    """Return why the existing file ``output`` must not be overwritten, or None if it may be.

    ``sources`` are the input paths. The reason is a predicate to follow the path in a message.
    """
    path, content = Path(output), _read_sample(Path(output))
    parent_directories = {
        *_resolve_path(path).parents,
        _resolve_path(path.parent),
        *_resolve_path(path.parent).parents,
    }
    is_in_input = not parent_directories.isdisjoint(map(_resolve_path, sources))
    if isinstance(output, DataFile) and output.is_unchanged():
        return "is among the inputs" if is_in_input and content.startswith(b">") else None
    if _RESULT_SIGNATURE.match(content):
        return None
    if any(map(_is_database, parent_directories)):
        return "is part of a database"
    for pattern, reason in _PROTECTED_SIGNATURES:
        if re.match(pattern, content):
            checksum_note = " (placer did not write it, or it was changed)"
            return reason + checksum_note if isinstance(output, DataFile) else reason
    # After ``-o *.txt`` expands, the inputs have the output's directory and suffix.
    siblings = (
        source
        for source in sources
        if source.suffix == path.suffix != "" and source.parent == path.parent
    )
    return "is among the inputs" if content and (is_in_input or any(siblings)) else None


def _is_database(directory: Path) -> bool:
    with suppress(OSError):
        return bool(re.match(_MANIFEST_SIGNATURE, _read_sample(directory / "manifest.json")))
    return False


def _read_sample(path: Path) -> bytes:
    """Return the first _SAMPLE_BYTES and last 1 KiB of ``path``, as UTF-8 with LF and no BOM."""
    with path.open("rb") as stream:
        content = stream.read(_SAMPLE_BYTES)
        stream.seek(max(len(content), stream.seek(0, os.SEEK_END) - 1024))
        content += stream.read()
    if content.startswith((b"\xff\xfe", b"\xfe\xff")):
        content = content.decode("utf-16", "replace").encode()
    return re.sub(rb"\r\n?", b"\n", content.removeprefix(b"\xef\xbb\xbf"))


def _resolve_path(path: StrPath) -> Path:
    return Path(os.path.realpath(path))  # unlike Path.resolve, it accepts symbolic link loops


def _is_same_file(path: Path, other: Path) -> bool:
    with suppress(OSError, ValueError):
        return path.samefile(other)
    return False


def _find_descriptor(path: Path) -> int | None:
    """Return the file descriptor to which a ``path`` such as ``/dev/stdout`` refers, or None."""
    for _ in range(_MAX_SYMLINK_DEPTH):
        if path.name.isdecimal() and _resolve_path(path.parent) == _resolve_path("/dev/fd"):
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def _is_stream(path: Path) -> bool:
    """Return whether ``path`` is a pipe, device or open descriptor, which is written in place."""
    return _find_descriptor(path) is not None or (path.exists() and not path.is_file())


def _open_stream(path: Path, mode: str, **options: Any) -> IO[Any]:
    """Open the stream ``path``, duplicating its descriptor if it has one.

    Reopening ``/dev/stdout`` would truncate a file that the shell opened with ``>>``.
    """
    descriptor = _find_descriptor(path)
    if descriptor is None:
        return path.open(mode, **options)
    return os.fdopen(os.dup(descriptor), mode, **options)


def _create_temporary_file(target: Path) -> Path:
    """Create and return an empty hidden file beside ``target``, copying any owner and mode."""
    temporary_path = target.with_name(f".placer-{secrets.token_hex(8)}{target.suffix[:16]}")
    target_stat = target.stat() if target.exists() else None
    temporary_path.touch(0o600 if target_stat else 0o666, exist_ok=False)
    if target_stat:
        copy_permissions(target_stat, temporary_path)
    return temporary_path


@contextmanager
def write_atomically(path: StrPath) -> Iterator[Path]:
    """Yield a temporary path to write to, which replaces ``path`` only if the block succeeds."""
    if _is_stream(Path(path)):
        with tempfile.TemporaryDirectory() as directory:
            yield (temporary_path := Path(directory, Path(path).name))
            with temporary_path.open("rb") as content, _open_stream(Path(path), "wb") as stream:
                shutil.copyfileobj(content, stream)
        return
    target = _resolve_path(path)
    temporary_path = _create_temporary_file(target)
    try:
        yield temporary_path
        replace_file(temporary_path, target)
    finally:
        temporary_path.unlink(missing_ok=True)
    if isinstance(path, DataFile):
        path.save_checksum()


@contextmanager
def open_text_output(path: StrPath) -> Iterator[TextIO]:
    """Yield a UTF-8 writer for ``path``: atomic for a regular file, direct for a stream."""
    options: dict[str, Any] = {"encoding": "utf-8", "errors": "replace", "newline": ""}
    if _is_stream(Path(path)):
        with _open_stream(Path(path), "w", **options) as stream:
            yield cast(TextIO, stream)
    else:
        with write_atomically(path) as temporary_path, temporary_path.open("w", **options) as file:
            yield file
