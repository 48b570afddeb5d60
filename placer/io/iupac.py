"""Normalize sequence text to upper-case IUPAC nucleotide codes, and reject invalid DNA."""

import operator
import re

from placer.errors import InputError
from placer.io import limits
from placer.io.scanner import RECORD_TOO_LONG_MESSAGE

_IUPAC_CODES = b"ACGTRYKMSWBDHVN"
_NORMALIZATION_TABLE = bytes.maketrans(_IUPAC_CODES.lower() + b"UuXx?", _IUPAC_CODES + b"TTNNN")
_INVALID_CODE = 0
_VALIDATION_TABLE = bytes(
    code if code in _IUPAC_CODES else _INVALID_CODE for code in _NORMALIZATION_TABLE
)
_GAP_MASK_TABLE = bytes.maketrans(b"-.~N", b"    ")
_IGNORED_BYTES = b" \t\n\r\v\f\x1a-.~*0123456789"
_UNICODE_SPACE = re.compile("\ufeff|\u00a0|\u200b|\u202f".encode())
_INVALID_BYTE = re.compile(
    b"[^%s]" % re.escape(_IUPAC_CODES + _IUPAC_CODES.lower() + b"UuXx?" + _IGNORED_BYTES)
)
_UNAMBIGUOUS_BASE = re.compile(b"[ACGT]")
_PROTEIN_ONLY_CODES = b"EFILPQJZOefilpqjzo"


class RecordError(Exception):
    """The record at ``line`` is invalid; later records in the file can still be read."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


class BlankRecordError(RecordError):
    """A record is well formed but contains no A, C, G or T."""


def parse_dna(text: bytes, line: int) -> bytes:
    """Return ``text`` as upper-case IUPAC codes, without gaps, whitespace and digits.

    Raise RecordError for invalid DNA, counting lines from ``line``, and InputError above the length
    limit.

    >>> parse_dna(b"1 acgu--x?", line=1)
    b'ACGTNN'
    """
    if not text.isascii():
        text = _UNICODE_SPACE.sub(b"", text)
    # Most text has only codes and newlines, and a translation without deletions is faster.
    sequence = text.replace(b"\n", b"").translate(_VALIDATION_TABLE)
    if has_other_bytes := _INVALID_CODE in sequence:
        sequence = text.translate(_NORMALIZATION_TABLE, _IGNORED_BYTES)
    if len(sequence) > limits.MAX_GENOME_BASES:
        raise InputError(RECORD_TOO_LONG_MESSAGE)
    if has_other_bytes and (invalid_bytes := sequence.translate(None, _IUPAC_CODES)):
        raise _make_invalid_dna_error(text, line, invalid_bytes, len(sequence))
    if not sequence:
        raise BlankRecordError(line, "the record is empty. Add its sequence or remove it.")
    if not _UNAMBIGUOUS_BASE.search(sequence):
        raise BlankRecordError(
            line, "the sequence is all N or other ambiguity codes. Check the assembly."
        )
    return sequence


def expand_identity_dots(text: bytes, first_body: bytes) -> bytes:
    """Return the alignment row ``text`` with identity dots replaced by the bases of ``first_body``.

    A row with identity dots spells out only the differing bases. If most of its bases equal the
    first row's, or the lengths differ, the dots are gaps and ``text`` is returned unchanged.
    """
    row, first_row = (
        body.translate(_NORMALIZATION_TABLE, b" \t\r\n0123456789") for body in (text, first_body)
    )
    base_count = len(row.translate(None, b"-.~N"))
    identical_count = sum(map(operator.eq, row.translate(_GAP_MASK_TABLE), first_row, strict=False))
    if len(row) != len(first_row) or 2 * identical_count > base_count:
        return text
    return re.sub(rb"\.+", lambda dots: first_row[dots.start() : dots.end()], row)


def _make_invalid_dna_error(
    text: bytes, line: int, invalid_bytes: bytes, sequence_length: int
) -> RecordError:
    """Return an error that reports ``text`` as protein, or locates its first invalid character."""
    if len(invalid_bytes) > sequence_length / 10 and not invalid_bytes.translate(
        None, _PROTEIN_ONLY_CODES
    ):
        return RecordError(line, "the sequence appears to be a protein. Pass the DNA sequence.")
    offset = next(_INVALID_BYTE.finditer(text)).start()
    character = text[offset : offset + 4].decode(errors="replace")[0]
    return RecordError(
        line + text.count(b"\n", 0, offset),
        f"{character!r} is not an IUPAC nucleotide code. Remove it or, if this line starts "
        "another record, begin it with '>' or move it to a separate file.",
    )
