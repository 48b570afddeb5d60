"""Split a stream of four-line FASTQ into chunks, and find the fields of their records."""

import io
from collections.abc import Iterator

import numpy as np

from placer.errors import InputError
from placer.native.bits import BLOCK_BYTES, compare_block, count_trailing_zeros
from placer.native.jit import jit_kernel
from placer.sequence.arrays import Int64Array, UInt8Array

_NEWLINE, _AT_SIGN, _PLUS_SIGN = b"\n@+"
_IS_SPACE_BY_ASCII = np.array([bytes([value]).isspace() for value in range(256)])


def index_fastq(
    stream: io.BufferedIOBase, chunk_bytes: int
) -> Iterator[tuple[UInt8Array, Int64Array]]:
    """Yield ``stream`` in chunks of up to ``chunk_bytes``, each with its ``ReadBatch.offsets``.

    Each chunk but the last has an even number of records, so that interleaved mates stay together.
    Raise OverflowError if two records exceed ``chunk_bytes``, and InputError if one is malformed.
    """
    remainder, read_count, is_last = np.empty(0, np.uint8), 0, False
    while not is_last:
        text = np.empty(chunk_bytes + BLOCK_BYTES, np.uint8)
        text[: len(remainder)] = remainder
        size = len(remainder) + stream.readinto(text[len(remainder) : chunk_bytes].data)
        is_last = size < chunk_bytes
        offsets, end, is_malformed = _index_records(text, size, is_last)
        if is_malformed:
            read_index = read_count + len(offsets)
            raise InputError(
                f"the file is truncated or damaged at line {4 * read_index + 1:,}: "
                f"read {read_index + 1:,} is not four lines of name, bases, '+' and a quality "
                "for each base. Download or copy it again."
            )
        if len(offsets) % 2 and not is_last:
            offsets, end = offsets[:-1], offsets[-1, 0] - 1
        if not end and not is_last:
            raise OverflowError
        remainder = text[end:size]
        read_count += len(offsets)
        if len(offsets):
            yield text[:end], offsets


@jit_kernel(inline="always")
def _find_line_end(text: UInt8Array, start: int, size: int) -> tuple[int, int]:
    """Return the end of the line at ``start`` without trailing white space, and the next start.

    That start exceeds ``size`` if ``text[:size]`` has no further newline.
    """
    newline, mask = start, 0
    while newline < size and not mask:
        mask = compare_block(text, newline, _NEWLINE)
        newline += count_trailing_zeros(mask | 1 << BLOCK_BYTES)
    end = newline = max(start, min(newline, size))
    while end > start and _IS_SPACE_BY_ASCII[text[end - 1]]:
        end -= 1
    return end, newline + 1


@jit_kernel()
def _index_records(text: UInt8Array, size: int, is_last: bool) -> tuple[Int64Array, int, bool]:
    """Return the offsets and end of the records in ``text[:size]``, and if the next is malformed.

    Unless ``is_last``, an incomplete record is left for the next chunk. ``text`` must have
    BLOCK_BYTES more than ``size``. Blank lines between records are skipped.
    """
    offsets, count, start = np.empty((size // 6 + 1, 4), np.int64), 0, 0
    while True:
        while start < size and _IS_SPACE_BY_ASCII[text[start]]:
            start += 1
        sequence_start = _find_line_end(text, start, size)[1]
        sequence_end, separator_start = _find_line_end(text, sequence_start, size)
        quality_start = _find_line_end(text, separator_start, size)[1]
        quality_end, next_start = _find_line_end(text, quality_start, size)
        if start >= size or (next_start > size and not is_last):
            return offsets[:count], min(start, size), False
        if (
            separator_start >= size
            or text[start] != _AT_SIGN
            or text[separator_start] != _PLUS_SIGN
            or sequence_end - sequence_start != quality_end - quality_start
        ):
            return offsets[:count], start, True
        offsets[count, 0], offsets[count, 1] = start + 1, sequence_start
        offsets[count, 2], offsets[count, 3] = sequence_end, quality_start
        count, start = count + 1, next_start
