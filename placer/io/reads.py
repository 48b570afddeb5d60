"""Stream FASTQ, FASTA or unaligned BAM reads in batches, without a Python object per read."""

import io
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, starmap

import dnaio
import numpy as np
from numpy.typing import NDArray

from placer.errors import InputError
from placer.io.fastq_chunks import index_fastq
from placer.io.files import STDIN, format_path, open_decompressed, reject_document
from placer.io.read_conversion import ALIGNED_READS_HINT, iter_fastq_chunks, needs_conversion

CHUNK_BYTES = 8 << 20
"""Fits two FASTQ records of two million bases, about the longest reads that are sequenced."""
_COMPARED_NAME_COUNT = 8
_SUPPORTED_FORMATS_HINT = "skim accepts reads as FASTQ or FASTA, or as unaligned BAM."


@dataclass(frozen=True)
class ReadBatch:
    """Consecutive reads of one file, as a byte buffer ``text`` and offsets into it."""

    text: NDArray[np.uint8]
    offsets: NDArray[np.int64]
    """Shape (reads, 4): the name start, sequence start, sequence end and quality start (0 in
    FASTA).
    """

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, rows: slice) -> ReadBatch:
        return replace(self, offsets=np.ascontiguousarray(self.offsets[rows]))

    def get_first_names(self) -> list[str]:
        """Return the names of the first _COMPARED_NAME_COUNT reads."""
        spans = self.offsets[:_COMPARED_NAME_COUNT, :2]
        return [
            self.text[start:end].tobytes().decode("ascii", "ignore").strip() for start, end in spans
        ]


MateBatches = tuple[ReadBatch, ...]
"""One batch of single-end reads, or two batches whose reads are mates at equal indices."""


def read_mates(paths: Sequence[str]) -> Iterator[MateBatches]:
    """Yield the reads of ``paths``: one file, optionally interleaved, or two paired-end files.

    Batches whose read names do not match are yielded as single-end reads.
    """
    for batches in _zip_batches(*paths) if paths[1:] else zip(read_batches(paths[0])):
        first, second = batches if paths[1:] else (batches[0][::2], batches[0][1::2])
        if len(first) == len(second) and are_mates(first, second):
            yield first, second
        else:
            yield from zip(batches)


def are_mates(first: ReadBatch, second: ReadBatch) -> bool:
    """Return whether the leading reads of both batches have equal ids, ignoring a final 1, 2 or
    3.
    """
    return all(
        dnaio.SequenceRecord(name, "").is_mate(dnaio.SequenceRecord(mate_name, ""))
        for name, mate_name in zip(first.get_first_names(), second.get_first_names(), strict=False)
    )


def read_batches(path: str) -> Iterator[ReadBatch]:
    """Yield all reads of ``path`` in batches. Raise InputError, naming the file, if it is
    invalid.
    """
    read_count = 0
    try:
        if path != STDIN and os.path.isdir(path):  # noqa: PTH112 (Path("") is ".")
            raise InputError(f"the directory contains no read files. {_SUPPORTED_FORMATS_HINT}")
        with open_decompressed(path, enforce_limits=False) as stream:
            for batch in _parse_stream(stream):
                read_count += len(batch)
                yield batch
    except InputError as error:
        raise InputError(f"{format_path(path)}: {error}") from error
    except OverflowError as error:
        raise InputError(
            f"{format_path(path)}: the record after read {read_count:,} is too long for a read. "
            "If this is an assembly, pass its mitochondrial contigs to 'placer place'."
        ) from error


def _parse_stream(stream: io.BufferedReader) -> Iterator[ReadBatch]:
    """Return the batches of ``stream``, in the format that its first bytes indicate."""
    prefix = stream.peek(1)
    if needs_conversion(prefix):
        chunks = (
            index_fastq(io.BytesIO(chunk), len(chunk) + 1)
            for chunk in iter_fastq_chunks(stream, CHUNK_BYTES)
        )
        return starmap(ReadBatch, chain.from_iterable(chunks))
    _reject_other_format(prefix)
    if prefix.startswith(b">"):
        return map(_parse_fasta_chunk, dnaio.read_chunks(stream, CHUNK_BYTES))
    return starmap(ReadBatch, index_fastq(stream, CHUNK_BYTES))


def _zip_batches(first_path: str, second_path: str) -> Iterator[MateBatches]:
    """Yield equal-length batches from two files. Raise InputError if their read counts differ."""
    streams = read_batches(first_path), read_batches(second_path)
    pending = [next(stream, None) for stream in streams]
    pair_count = 0
    while pending[0] and pending[1]:
        batch_size = min(len(pending[0]), len(pending[1]))
        yield pending[0][:batch_size], pending[1][:batch_size]
        pair_count += batch_size
        pending = [
            pending[0][batch_size:] or next(streams[0], None),
            pending[1][batch_size:] or next(streams[1], None),
        ]
    if any(pending):
        read_counts = [
            pair_count + sum(map(len, chain([remainder or ()], stream)))
            for remainder, stream in zip(pending, streams, strict=True)
        ]
        raise InputError(
            f"{format_path(first_path)} holds {read_counts[0]:,} reads but its mate "
            f"{format_path(second_path)} holds {read_counts[1]:,}. One file is truncated, or "
            "they were filtered separately. Copy them again, or concatenate them into "
            "one file of single-end reads."
        )


def _reject_other_format(prefix: bytes) -> None:
    """Raise InputError unless ``prefix``, a file's first bytes, is empty or starts FASTQ or
    FASTA.
    """
    reject_document(prefix)
    if prefix.startswith((b"CRAM", b"@HD\t", b"@SQ\t")):
        raise InputError(f"this is SAM or CRAM. {_SUPPORTED_FORMATS_HINT} {ALIGNED_READS_HINT}")
    if prefix and (len(prefix) < 4 or prefix[:1] not in b"@>"):
        raise InputError(
            f"the file starts with neither '@name' nor '>name'. {_SUPPORTED_FORMATS_HINT}"
        )


def _parse_fasta_chunk(chunk: memoryview) -> ReadBatch:
    """Return the batch of records in ``chunk``, without newlines so each sequence is contiguous."""
    text = np.frombuffer(chunk.tobytes().rstrip() + b"\n", np.uint8)
    text = text[text != ord("\r")]
    is_content = text != ord("\n")
    line_ends = np.flatnonzero(~is_content)
    line_starts = np.append(0, line_ends[:-1] + 1)
    header_lines = np.flatnonzero(text[line_starts] == ord(">"))
    name_starts, sequence_starts = (
        line_starts[header_lines] - header_lines,
        line_ends[header_lines] - header_lines,
    )
    sequence_ends = np.append(name_starts[1:], len(text) - len(line_ends))
    return ReadBatch(
        text[is_content],
        np.column_stack([name_starts + 1, sequence_starts, sequence_ends, 0 * name_starts]),
    )
