"""List and open input files, with bounded decompression, and detect documents and archives."""

import codecs
import io
import json
import lzma
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import IO, Any, TextIO

from xopen import xopen

from placer.errors import InputError
from placer.io import limits
from placer.io.outputs import StrPath

STDIN = "-"

_SYSTEM_FILES = {"Thumbs.db", "desktop.ini", "__MACOSX", "__pycache__"}
_CORRUPTION_ERRORS: tuple[type[Exception], ...] = (
    EOFError,
    OSError,
    UnicodeError,
    lzma.LZMAError,
    zipfile.BadZipFile,
    zlib.error,
    zstd.ZstdError,
)
# xopen installs and prefers these gzip backends on some platforms. Each has its own exception type.
for _backend in ("isal.isal_zlib", "zlib_ng.zlib_ng"):
    with suppress(ImportError):
        _CORRUPTION_ERRORS += (import_module(_backend).error,)

_SUFFIXES = re.compile(
    r"(?<=[^/])(\.(fa|fas|fasta|fna|fsa|mfa|seq|txt|gb|gbk|gbf|gbff|genbank|embl|fq|fastq|ab1|dna"
    r"|gfa|nex|nexus|phy|aln|meg|sto|csv|tsv|xlsx|qza))?(\.(gz|bgz|bz2|xz|zst))?$",
    re.IGNORECASE,
)
_PEEK_BYTES = 1 << 16
SIGNATURE_BYTES = 8192
"""The length of the file prefix that is searched for a format signature."""
_ZIP_UNSUPPORTED_FLAGS = 0x61
"""The general-purpose flag bits for encryption, patched data and strong encryption."""
_ARTIFACT_MEMBER = re.compile(
    rb"PK\x03\x04.{26}[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}/"
    rb"(?:VERSION|metadata\.yaml|checksums\.|data/|provenance/)",
    re.DOTALL,
)
_DOCUMENT_SIGNATURES = (
    (rb"PK\x03\x04.*word/", "a Word document. Save it as plain text"),
    (rb"PK\x03\x04", "a zip archive or an Office document. Extract it, or save it as plain text"),
    (
        rb".{2,6}\x11.{2,6}\x1a.{1,3}\x00{8}",
        "a Word or other Office document. Save it as plain text",
    ),
    (rb"\{\\rtf", "a rich-text (Word or TextEdit) document. Save it as plain text"),
    (rb"%PDF-", "a PDF document. Pass the original text file"),
    (rb".{257}ustar", "a tar archive. Extract it and pass the directory"),
    (rb"(?i)\s*<(!doctype|html|head|body|pre)", "an HTML page. Download the data as plain text"),
)


def format_path(path: StrPath) -> str:
    """Return ``path`` as valid Unicode for messages and results; ``-`` is "standard input"."""
    return "standard input" if path == STDIN else os.fsencode(path).decode(errors="replace")


def strip_format_suffix(name: str) -> str:
    """Return the file ``name`` without its format and compression suffixes.

    >>> strip_format_suffix("sample.v2.fasta.gz")
    'sample.v2'
    """
    return _SUFFIXES.sub("", name, count=1)


def walk_files(directory: Path, ancestors: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Yield the files under ``directory`` recursively, by name, except hidden and system files.

    An unreadable directory is yielded itself, so that the caller reports it. ``ancestors`` holds
    the resolved parent directories, which stops symbolic link loops.
    """
    resolved = directory.resolve()
    if resolved in ancestors:
        return
    try:
        with os.scandir(directory) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except OSError:
        yield directory
        return
    for entry in entries:
        if _is_hidden(entry.name):
            continue
        if Path(entry).is_dir():
            yield from walk_files(Path(entry), ancestors | {resolved})
        else:
            yield Path(entry)


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name in _SYSTEM_FILES


@dataclass
class _DecompressionCounter:
    """The bytes read from one file or archive, before and after decompression."""

    compressed_bytes: int = 0
    decompressed_bytes: int = 0

    def add_compressed(self, size: int) -> None:
        self.compressed_bytes += size

    def add_decompressed(self, size: int) -> None:
        """Count ``size`` more bytes. Raise InputError above the size or compression ratio limit."""
        self.decompressed_bytes += size
        allowed_bytes = max(
            limits.MAX_COMPRESSION_RATIO * self.compressed_bytes, limits.RATIO_EXEMPT_BYTES
        )
        if self.decompressed_bytes > min(allowed_bytes, limits.MAX_FILE_BYTES):
            raise InputError(
                f"the file exceeds the limit of {limits.MAX_FILE_BYTES // 10**9} GB, or of "
                f"{limits.MAX_COMPRESSION_RATIO} times its compressed size. "
                "If that size is expected, decompress it or split it."
            )


class CountingReader(io.RawIOBase):
    """A stream wrapper that calls ``on_read`` with the number of bytes in each read."""

    def __init__(self, stream: IO[bytes], on_read: Callable[[int], None]) -> None:
        self._stream = stream
        self._on_read = on_read

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = self._stream.readinto(buffer)  # type: ignore[attr-defined]
        self._on_read(size)
        return size


@dataclass(frozen=True)
class ZipMember:
    """A file in a zip archive. All members of an archive share one ``counter``."""

    archive: zipfile.ZipFile
    info: zipfile.ZipInfo
    counter: _DecompressionCounter

    def open(self) -> IO[bytes]:
        # zipfile bounds the decompressed size of one read only for these two methods.
        if self.info.flag_bits & _ZIP_UNSUPPORTED_FLAGS or self.info.compress_type not in (
            zipfile.ZIP_STORED,
            zipfile.ZIP_DEFLATED,
        ):
            raise InputError(
                "the zip member is encrypted, or its compression method is not Deflate. "
                "Extract the archive first."
            )
        return self.archive.open(self.info)


InputFile = StrPath | ZipMember


def is_artifact(prefix: bytes) -> bool:
    """Return whether ``prefix``, a file's first bytes, starts a QIIME 2 artifact."""
    return prefix.startswith(b"PK") and bool(_ARTIFACT_MEMBER.search(prefix, 0, SIGNATURE_BYTES))


def is_zip(path: StrPath) -> bool:
    """Return whether ``path`` is a zip archive other than a document or a QIIME 2 artifact."""
    if path == STDIN or not Path(path).is_file():
        return False
    try:
        with Path(path).open("rb") as stream:
            prefix = stream.read(SIGNATURE_BYTES)
    except OSError:
        return False
    office_signature = rb"mimetypeapplication/|\[Content_Types]\.xml|_rels/|docProps/|\0(word|xl)/"
    return prefix.startswith(b"PK\x03\x04") and not (
        re.search(office_signature, prefix) or is_artifact(prefix)
    )


@contextmanager
def open_zip_members(stream: IO[bytes]) -> Iterator[dict[str, ZipMember]]:
    """Yield the members of the zip archive in ``stream`` by path, filtered as in ``walk_files``.

    Raise InputError if the archive is corrupt, or its total size exceeds the decompression limits.
    """
    size = stream.seek(0, os.SEEK_END)
    try:
        archive = zipfile.ZipFile(stream)
    except (OSError, ValueError, NotImplementedError, zipfile.BadZipFile) as error:
        raise _make_corruption_error(error) from error
    with archive:
        _DecompressionCounter(size).add_decompressed(
            sum(info.file_size for info in archive.infolist())
        )
        counter = _DecompressionCounter(size)
        info_by_path = {info.filename.replace("\\", "/"): info for info in archive.infolist()}
        yield {
            path.removeprefix("./"): ZipMember(archive, info_by_path[path], counter)
            for path in sorted(info_by_path, key=lambda path: path.split("/"))
            if not path.endswith("/")
            and not any(map(_is_hidden, path.removeprefix("./").split("/")))
        }


@contextmanager
def open_decompressed(file: InputFile, enforce_limits: bool = True) -> Iterator[io.BufferedReader]:
    """Yield a decompressed binary stream of ``file``. Raise InputError if opening or reading fails.

    ``enforce_limits=False`` disables the size limits, for callers that use constant memory.
    """
    if file == STDIN and sys.stdin is None:
        raise InputError("the stream is closed. Pipe a file in, or pass its path.")
    with ExitStack() as stack:
        try:
            if isinstance(file, ZipMember):
                counter = file.counter
                counter.add_decompressed(0)
                compressed = CountingReader(stack.enter_context(file.open()), lambda size: None)
            else:
                counter = _DecompressionCounter()
                raw = sys.stdin.buffer if file == STDIN else stack.enter_context(open(file, "rb"))  # noqa: PTH123
                compressed = CountingReader(raw, counter.add_compressed)
        except OSError as error:
            raise InputError(
                f"cannot be opened ({error.strerror}). Check the path and its permissions."
            ) from error
        except (zipfile.BadZipFile, ValueError) as error:
            raise _make_corruption_error(error) from error
        try:
            # With no file name, xopen detects the format by content, so a wrong ".gz" is harmless.
            content = xopen(io.BufferedReader(compressed), "rb", threads=0)
            on_read = counter.add_decompressed if enforce_limits else lambda size: None
            yield io.BufferedReader(CountingReader(content, on_read), _PEEK_BYTES)
        except _CORRUPTION_ERRORS as error:
            raise _make_corruption_error(error) from error


def _make_corruption_error(error: Exception) -> InputError:
    return InputError(f"the file is truncated or damaged ({error}). Download or copy it again.")


def _decode_as_cp1252(error: Any) -> tuple[str, int]:
    """Codec error handler: decode the invalid bytes of ``error`` as Windows-1252."""
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("placer.cp1252", _decode_as_cp1252)


def decode_stream(stream: io.BufferedReader) -> TextIO:
    """Return ``stream`` as text from UTF-8, UTF-16 or Windows-1252, with universal newlines."""
    return io.TextIOWrapper(stream, json.detect_encoding(stream.peek()), "placer.cp1252")


def peek_text(stream: io.BufferedReader) -> str:
    """Return the buffered prefix of ``stream`` as text, without consuming it."""
    return decode_stream(io.BufferedReader(io.BytesIO(stream.peek()))).read()


def reject_document(prefix: bytes) -> None:
    """Raise InputError if ``prefix``, a file's first bytes, identifies a document or an archive."""
    for pattern, description in _DOCUMENT_SIGNATURES:
        if re.match(pattern, prefix[:SIGNATURE_BYTES], re.DOTALL):
            raise InputError(f"this is {description}.")
