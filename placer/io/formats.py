"""Detect the format of a file and split it into records, or report why it is unsupported."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TextIO

from placer.errors import InputError
from placer.io.biom_signature import is_biom
from placer.io.fasta import FastaRecord, read_fasta_record, read_simple_fasta_records
from placer.io.files import SIGNATURE_BYTES, InputFile, decode_stream, peek_text, reject_document
from placer.io.flatfile import RECORD_START_PATTERN, FlatRecord
from placer.io.headers import Header
from placer.io.iupac import RecordError
from placer.io.other_formats import read_other_format
from placer.io.qiime import open_payload
from placer.io.scanner import Scanner
from placer.io.table_schema import SEQUENCE_CELL, read_table_records
from placer.io.trace_records import TraceRecord
from placer.io.workbook import is_workbook
from placer.sequence.records import Genome

_RECORD_SEPARATOR = re.compile(rb"(?:[\s\x1a]++|\xef\xbb\xbf|;[^\n]*+)*+")
_FLAT_RECORD_START = re.compile(RECORD_START_PATTERN)
_NEXT_RECORD = re.compile(rb"\n(?:\xef\xbb\xbf)?(?:>|%s)" % RECORD_START_PATTERN)
_MAX_WRAP_COLUMNS = 150
"""In a file without headers, longer lines are taken to be separate sequences."""
_SUPPORTED_FORMATS_HINT = (
    "placer reads sequences as FASTA, GenBank or EMBL, or in an alignment or a table."
)
_UNSUPPORTED_FORMATS = (
    (
        r"@(HD|SQ|PG|RG)\t|BAM\x01|CRAM",
        "SAM or BAM. Pass unaligned BAM to skim, and save aligned reads as FASTQ first",
    ),
    (r"<\?xml|<[A-Za-z]", "an XML or HTML page. Download the sequences as plain text"),
    (r"(?s).*[\x00-\x08]", "a binary file. Export the sequences as FASTA"),
)


class EmptyFileError(InputError):
    """A file has no records, like that of a negative control."""


class UnreadableError(InputError):
    """The rest of a file cannot be read. ``line`` is None if the error concerns the whole file."""

    def __init__(self, cause: str, line: int | None) -> None:
        super().__init__(cause)
        self.line = line


@dataclass(frozen=True)
class UnparsedText:
    """Text that belongs to no record."""

    line: int
    text: bytes
    id: str = ""
    is_whole_file: bool = False

    def to_genome(self, id: str = "", source: str = "", position: int = 1) -> Genome:
        """Raise RecordError, or UnreadableError if the text is the whole file."""
        excerpt = self.text[:200].decode(errors="replace").partition("\n")[0][:30]
        cause = (
            f"{excerpt!r} does not start a FASTA, GenBank or EMBL record. If it starts a "
            "sequence, add a header line such as '>name' above it."
        )
        if self.is_whole_file:
            raise UnreadableError(cause, self.line)
        raise RecordError(self.line, cause)

    def is_single_sequence(self) -> bool:
        """Return whether the text is at least 90% nucleotides, wrapped at a constant width."""
        characters = self.text.translate(None, b" \t\r0123456789")
        if 10 * len(characters.translate(None, b"ACGTUNacgtun-\n")) > len(characters):
            return False
        *widths, last_width = map(len, characters.split()) if characters.strip() else [0]
        return last_width > 0 and all(
            last_width <= width == widths[0] <= _MAX_WRAP_COLUMNS for width in widths
        )


Record = FastaRecord | FlatRecord | TraceRecord | UnparsedText


def read_records(file: InputFile) -> Iterator[Record]:
    """Yield the unvalidated records of ``file``. Raise InputError if the rest cannot be read."""
    with open_payload(file, (".fasta", ".biom")) as stream:
        yield from _read_non_native_records(stream) or split_records(decode_stream(stream))


def _read_non_native_records(stream: io.BufferedReader) -> Iterator[Record] | None:
    """Return the records of an alignment, trace, graph, FASTQ, BIOM or table in ``stream``.

    Return None if ``split_records`` should parse it. Raise InputError for an unsupported format.
    """
    if is_workbook(stream.peek()):
        return read_table_records(stream)
    if is_biom(stream.peek()):
        from placer.io.biom import read_biom_records

        return read_biom_records(stream)
    text = peek_text(stream)
    prefix = text.encode()
    prefix = prefix[_RECORD_SEPARATOR.match(prefix).end() :]  # type: ignore[union-attr]
    if prefix.startswith(b">") or _FLAT_RECORD_START.match(prefix):
        return None
    if records := read_other_format(stream):
        return records
    try:
        reject_document(stream.peek())
    except InputError as error:
        raise InputError(f"{error} {_SUPPORTED_FORMATS_HINT}") from None
    for pattern, description in _UNSUPPORTED_FORMATS:
        if re.match(pattern, text.lstrip()[:SIGNATURE_BYTES]):
            raise InputError(f"this is {description}. {_SUPPORTED_FORMATS_HINT}")
    is_table = SEQUENCE_CELL.search(text) and not _NEXT_RECORD.search(prefix)
    return read_table_records(stream) if is_table else None


def split_records(stream: TextIO) -> Iterator[Record]:
    """Yield the FASTA, GenBank and EMBL records of ``stream``, whose line endings must be LF."""
    scanner = Scanner(stream)
    scanner.skip_pattern(_RECORD_SEPARATOR)
    if not scanner.peek_bytes(1):
        raise EmptyFileError("the file is empty. Check the step that wrote it.")
    first_body, has_started = b"", False
    while prefix := scanner.peek_bytes(6):
        line = scanner.line
        try:
            if prefix.startswith(b">"):
                if has_started:
                    yield from read_simple_fasta_records(scanner, first_body)
                    line = scanner.line
                record = read_fasta_record(scanner, first_body)
                first_body = first_body if has_started else record.body
                yield record
            elif _FLAT_RECORD_START.match(prefix):
                yield FlatRecord.read_next(scanner)
            else:
                text = scanner.read_until(_NEXT_RECORD)
                unparsed = UnparsedText(
                    line, text, is_whole_file=not has_started and not scanner.peek_bytes(1)
                )
                is_headerless_sequence = unparsed.is_whole_file and unparsed.is_single_sequence()
                yield FastaRecord(line, Header(""), text) if is_headerless_sequence else unparsed
            scanner.skip_pattern(_RECORD_SEPARATOR)
        except InputError as error:
            raise UnreadableError(str(error), line) from error
        has_started = True
