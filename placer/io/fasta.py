"""Parse FASTA records. FastaRecord also represents the named sequences of other formats."""

import re
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from placer.errors import InputError
from placer.io import limits
from placer.io.headers import Header, parse_header
from placer.io.iupac import RecordError, expand_identity_dots, parse_dna
from placer.io.malavi import infer_malavi_lineage
from placer.io.scanner import Scanner
from placer.sequence.records import Genome

_LINE_END = re.compile(rb"\n")
_HEADER_START = re.compile(rb">")
_HEADER_OUTSIDE_COMMENT = re.compile(rb"\n[^\n;>]*+(?=>)")
_COMMENT = re.compile(rb"\n(?:\xef\xbb\xbf)?[ \t]*;[^\n]*")
_EMBEDDED_HEADER = re.compile(rb"[^-=]>\w")


class FastaRecord(NamedTuple):
    """An unvalidated record: the line number of its header, the header, and the text below it."""

    line: int
    header: Header
    body: bytes
    first_body: bytes = b""
    """The body of the file's first record, to which identity dots in an alignment refer."""

    @property
    def id(self) -> str:
        """The header's id or, if the header is only a lineage, its last taxon and a checksum."""
        id, (_, lineage, _), text, _, _ = self.header
        if id or not lineage:
            return id
        digest = zlib.crc32(text.encode() + b"".join(self.body.upper().split()))
        return f"{lineage[-1].name.replace(' ', '_')}_{digest:08x}"

    def to_genome(self, id: str = "", source: str = "", position: int = 1) -> Genome:
        """Validate the record and return it as a Genome, or raise RecordError.

        A non-empty ``id`` overrides the record's. ``position`` is its 1-based number in the file
        ``source``.
        """
        line, (_, (organism, lineage, taxid), text, extra, counts), body, first_body = self
        notes: tuple[str, ...] = ()
        if b";" in body:
            body = self._strip_comments()
        if b"." in body:
            body = expand_identity_dots(body, first_body)
            if 2 * body.strip(b".\n").count(b".") > len(body):
                notes += ("Most characters in its sequence are dots, which were read as gaps.",)
        if b"*" in body:
            notes += (
                f"Dropped {body.count(b'*')} '*', NOVOPlasty's marker for an uncertain base.",
            )
        lineage = lineage or infer_malavi_lineage(self.header.id, body)
        if lineage and not organism:
            organism = lineage[-1].name
        id, sequence = id or self.id, parse_dna(body, line)
        return Genome(
            id,
            sequence,
            organism,
            lineage,
            source,
            position,
            (),
            notes,
            taxid,
            extra,
            text,
            counts=counts,
        )

    def _strip_comments(self) -> bytes:
        """Return the body without ``;`` comment lines. Raise RecordError if one has a header."""
        for comment in _COMMENT.finditer(self.body) if b">" in self.body else ():
            if _EMBEDDED_HEADER.search(comment[0]) and all(
                _COMMENT.sub(b"", side).strip()
                for side in (self.body[: comment.start()], self.body[comment.end() :])
            ):
                raise RecordError(
                    self.line + self.body.count(b"\n", 0, comment.end()),
                    "a comment in the middle of the sequence appears to contain a header. "
                    "Start the header on a new line, or remove the comment.",
                )
        return _COMMENT.sub(b"\n", self.body)


def read_fasta_record(scanner: Scanner, first_body: bytes) -> FastaRecord:
    """Read the record at the cursor of ``scanner``. ``first_body`` is the file's first record body.

    Outside headers and comments, ``>`` starts a record even in the middle of a line, as it
    does after ``cat`` of a file without a final newline.
    """
    line = scanner.line
    header = scanner.read_until(_LINE_END)
    if len(header) > limits.MAX_HEADER_BYTES:
        raise InputError(
            f"the header exceeds the limit of {limits.MAX_HEADER_BYTES:,} characters. "
            "Start the sequence on a new line."
        )
    body = scanner.read_until(_HEADER_START)
    if _COMMENT.match(body, max(body.rfind(b"\n"), 0)):  # that ">" was inside a comment
        body += scanner.read_until(_LINE_END) + scanner.read_until(
            _HEADER_OUTSIDE_COMMENT, at_end=True
        )
    return FastaRecord(line, parse_header(header[1:].decode().strip()), body, first_body)


def read_simple_fasta_records(scanner: Scanner, first_body: bytes) -> Iterator[FastaRecord]:
    """Yield records from the current block of ``scanner``: the fast path of ``read_fasta_record``.

    Stop before a record that has a comment or an oversized header, and before the block's last
    record.
    """
    for line, header, body in scanner.iter_records(b">"):
        if b";" in body or len(header) > limits.MAX_HEADER_BYTES:
            return
        yield FastaRecord(line, parse_header(header[1:].decode().strip()), body, first_body)
