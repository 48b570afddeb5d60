"""Encode DNA bases as small integers."""

import numpy as np

from placer.sequence.arrays import UInt8Array
from placer.sequence.records import CONTIG_BREAK

AsciiBases = UInt8Array
"""Upper-case IUPAC characters."""
BaseCodes = UInt8Array
"""A, C, G, T as 0 to 3, so that a complement is 3 minus the code; otherwise UNKNOWN_CODE."""

BARCODE_LIMIT_BASES = 2000
"""A shorter record is a barcode: complete COI, cytb and 16S genes are all below this length."""
UNKNOWN_CODE = 4
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
"""Multiplying a packed k-mer by this mixes it into the high bits (Fibonacci hashing)."""

_ENCODING_TABLE = bytes(
    b"ACGT".index(byte) if byte in b"ACGT" else UNKNOWN_CODE for byte in range(256)
)
CODE_BY_ASCII = np.array(list(_ENCODING_TABLE), np.uint8)
"""The code of each byte value, as an array that kernels can index."""
_NON_ACGT_BYTES = bytes(set(range(256)) - set(b"ACGT"))
_COMPLEMENT_TABLE = bytes.maketrans(b"ACGTRYKMBVDH", b"TGCAYRMKVBHD")


def encode_bases(sequence: bytes) -> BaseCodes:
    """Return the codes of an upper-case ``sequence``, as a read-only array.

    >>> encode_bases(b"ACGTN").tolist()
    [0, 1, 2, 3, 4]
    """
    return np.frombuffer(sequence.translate(_ENCODING_TABLE), np.uint8)


def build_codon_mask(span: int) -> int:
    """Return a spaced-seed mask over ``span`` 2-bit codes that omits every third base.

    >>> bin(build_codon_mask(5))
    '0b1111001111'
    """
    return int("".join("11" if position % 3 < 2 else "00" for position in range(span)), 2)


def reverse_complement(sequence: bytes) -> bytes:
    """Return the reverse complement of an upper-case IUPAC ``sequence``.

    >>> reverse_complement(b"AACGR")
    b'YCGTT'
    """
    return sequence.translate(_COMPLEMENT_TABLE)[::-1]


def count_bases(sequence: bytes) -> int:
    """Return the length of ``sequence`` without its contig separators."""
    return len(sequence.replace(CONTIG_BREAK, b""))  # much faster than bytes.count


def count_unambiguous_bases(sequence: bytes, max_count: int) -> int:
    """Return the number of upper-case A, C, G and T in ``sequence``, up to ``max_count``.

    >>> count_unambiguous_bases(b"ACGTNNRY", 9), count_unambiguous_bases(b"ACGTNNRY", 2)
    (4, 2)
    """
    if len(sequence[:max_count].translate(None, _NON_ACGT_BYTES)) == max_count:
        return max_count
    return min(max_count, len(sequence.translate(None, _NON_ACGT_BYTES)))
