"""Scan a text stream block by block, counting lines and enforcing size limits."""

import re
from collections.abc import Iterator
from typing import TextIO

from placer.errors import InputError
from placer.io import limits

_BLOCK_CHARACTERS = 1 << 18

RECORD_TOO_LONG_MESSAGE = (
    f"the record exceeds the limit of {limits.MAX_GENOME_BASES // 10**6} Mb for a "
    "mitochondrial genome. If this is a nuclear assembly, extract its mitochondrial contig."
)


def _count_newlines(text: bytes) -> int:
    """Return ``text.count(b"\\n")``, several times faster for lines as long as a sequence's."""
    return len(text) - len(text.replace(b"\n", b""))


class Scanner:
    """A cursor over UTF-8 text in which a newline precedes every line, including the first.

    Blocks contain whole lines, so a match within one line never spans two blocks.
    """

    def __init__(self, stream: TextIO) -> None:
        self.line = 0
        self._stream = stream
        self._block = b""
        self._offset = 0
        self._partial_line = b""

    def peek_bytes(self, size: int) -> bytes:
        """Return up to ``size`` bytes without consuming them; empty at the end of the stream."""
        return self._block[self._offset : self._offset + size] if self._fill_buffer() else b""

    def skip_pattern(self, pattern: re.Pattern[bytes]) -> None:
        """Consume the text that ``pattern`` matches at the cursor, continuing across blocks."""
        skipped_bytes = 0
        while self._fill_buffer() and (match := pattern.match(self._block, self._offset)):
            skipped_bytes += len(self._advance_to(match.end()))
            if skipped_bytes > limits.MAX_RECORD_BYTES:
                raise InputError(
                    f"over {limits.MAX_RECORD_BYTES // 10**6} MB of blank or comment lines exceed "
                    "the limit. Check that this is a sequence file."
                )
            if self._offset < len(self._block):
                return

    def read_until(self, pattern: re.Pattern[bytes], *, at_end: bool = False) -> bytes:
        """Consume and return the text before the next match of ``pattern``, or all remaining text.

        With ``at_end``, the match is included.
        """
        chunks, size, match = [], 0, None
        while not match and self._fill_buffer():
            match = pattern.search(self._block, self._offset)
            chunks.append(self._advance_to(match.span()[at_end] if match else len(self._block)))
            size += len(chunks[-1])
            if size > limits.MAX_RECORD_BYTES:
                raise InputError(RECORD_TOO_LONG_MESSAGE)
        return b"".join(chunks)

    def iter_records(self, delimiter: bytes) -> Iterator[tuple[int, bytes, bytes]]:
        """Yield (line number, header, body) for each record that ``delimiter`` starts.

        The cursor must be at a delimiter. A record is consumed only when the next is requested, and
        the block's last record, which may be incomplete, is not yielded.
        """
        block = self._block
        while (
            0
            < (header_end := block.find(b"\n", self._offset))
            < (end := block.find(delimiter, header_end))
        ):
            body = block[header_end:end]
            yield self.line, block[self._offset : header_end], body
            self._offset = end
            self.line += _count_newlines(body)

    def _advance_to(self, end: int) -> bytes:
        """Move the cursor to offset ``end`` of the block, and return the consumed bytes."""
        chunk = self._block[self._offset : end]
        self._offset = end
        self.line += _count_newlines(chunk)
        return chunk

    def _fill_buffer(self) -> bool:
        """Load the next block if this one is consumed. Return False at the end of the stream."""
        if self._offset < len(self._block):
            return True
        chunks, size = [b"\n", self._partial_line], len(self._partial_line)
        self._partial_line = b""
        while text := self._stream.read(_BLOCK_CHARACTERS).encode():
            lines, newline, rest = text.rpartition(b"\n")
            if newline:
                chunks.append(lines)
                self._partial_line = rest
                break
            chunks.append(text)
            size += len(text)
            if size > limits.MAX_RECORD_BYTES:
                raise InputError(RECORD_TOO_LONG_MESSAGE)
        if not text and not size:
            return False
        self._block, self._offset = b"".join(chunks), 0
        return True
