"""Convert unaligned BAM and wrapped FASTQ to chunks of four-line FASTQ, in constant memory."""

import io
import re
from collections.abc import Iterator

import dnaio

from placer.errors import InputError
from placer.io import limits
from placer.io.files import CountingReader

ALIGNED_READS_HINT = "Pipe in 'samtools fastq FILE'."

_BAM_SIGNATURE = b"BAM\x01"
_WRAPPED_RECORD = re.compile(rb"(?m)^@.*+\n(?:[A-Za-z]++\r?\n){2}")
_CARRIAGE_RETURN_RECORD = re.compile(rb"@[^\r\n]*+\r[^\r\n]*+\r[^\n]")
_DEFAULT_QUALITY = "?"
"""Phred 30, for a BAM record that stores no qualities."""


def needs_conversion(prefix: bytes) -> bool:
    """Return whether ``prefix``, a file's first bytes, starts BAM or irregular FASTQ.

    That is FASTQ with wrapped lines, or with carriage returns alone as line ends.
    """
    return prefix.startswith(_BAM_SIGNATURE) or (
        prefix.startswith(b"@")
        and bool(_WRAPPED_RECORD.search(prefix) or _CARRIAGE_RETURN_RECORD.match(prefix))
    )


def iter_fastq_chunks(stream: io.BufferedReader, chunk_bytes: int) -> Iterator[bytearray]:
    """Yield the reads of ``stream`` as four-line FASTQ, in chunks of about ``chunk_bytes``.

    Raise OverflowError if a record exceeds MAX_RECORD_BYTES, and InputError if one is malformed.
    """
    record_bytes = 0

    def count_record_bytes(size: int) -> None:
        nonlocal record_bytes
        record_bytes += size
        if record_bytes > limits.MAX_RECORD_BYTES:
            raise OverflowError

    is_bam = stream.peek().startswith(_BAM_SIGNATURE)
    parse_records = _iter_bam_records if is_bam else _iter_wrapped_records
    chunk = bytearray()
    for record in parse_records(io.BufferedReader(CountingReader(stream, count_record_bytes))):
        record_bytes = 0
        chunk += record.fastq_bytes()
        if len(chunk) >= chunk_bytes:
            yield chunk
            chunk = bytearray()
    yield chunk


def _iter_bam_records(stream: io.BufferedReader) -> Iterator[dnaio.SequenceRecord]:
    try:
        for record in dnaio.BamReader(stream):
            if record.qualities is None:
                record.qualities = _DEFAULT_QUALITY * len(record)
            yield record
    except NotImplementedError as error:
        raise InputError(
            f"this BAM file contains aligned or paired reads. {ALIGNED_READS_HINT}"
        ) from error
    except (dnaio.FileFormatError, ValueError) as error:
        raise InputError(f"the BAM file is damaged ({error}). Copy it again.") from error


def _iter_wrapped_records(stream: io.BufferedReader) -> Iterator[dnaio.SequenceRecord]:
    from Bio.SeqIO.QualityIO import FastqGeneralIterator

    read_count = 0
    try:
        for fields in FastqGeneralIterator(io.TextIOWrapper(stream, "ascii", "ignore")):
            yield dnaio.SequenceRecord(*fields)
            read_count += 1
    except ValueError as error:
        raise InputError(
            f"the file is truncated or damaged at read {read_count + 1:,} "
            f"({str(error)[:200]}). Download or copy it again."
        ) from error
