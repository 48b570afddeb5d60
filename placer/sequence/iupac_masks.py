"""Represent IUPAC codes as 4-bit sets, with A, C, G and T in bits 0 to 3."""

import numpy as np

from placer.sequence.arrays import UInt8Array

CODE_BY_MASK = b"-ACMGRSVTWYHKDBN"
ANY_BASE = 15
"""The mask of N."""
_MASK_TABLE = bytes(
    CODE_BY_MASK.index(byte) if byte in CODE_BY_MASK[1:] else ANY_BASE for byte in range(256)
)
MASK_BY_ASCII = np.array(list(_MASK_TABLE), np.uint8)
"""The mask of each byte value, as an array that kernels can index."""
COMPLEMENT_BY_MASK = np.array([int(f"{mask:04b}"[::-1], 2) for mask in range(16)], np.uint8)


def encode_masks(sequence: bytes) -> UInt8Array:
    """Return the mask of each code in an upper-case ``sequence``, as a read-only array.

    >>> encode_masks(b"AGRN").tolist()
    [1, 4, 5, 15]
    """
    return np.frombuffer(sequence.translate(_MASK_TABLE), np.uint8)


def decode_masks(masks: UInt8Array) -> bytes:
    """Return the IUPAC codes of ``masks``.

    >>> decode_masks(np.array([1, 10], np.uint8))
    b'AY'
    """
    return np.frombuffer(CODE_BY_MASK, np.uint8)[masks].tobytes()
