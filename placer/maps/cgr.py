"""Chaos Game Representation (CGR): a genome as a binary image of the k-mers that occur in it."""

import re

import numpy as np
from numpy.typing import NDArray

from placer.errors import UsageError
from placer.native.jit import jit_kernel
from placer.sequence.encoding import UNKNOWN_CODE, BaseCodes, encode_bases
from placer.sequence.records import Genome, Unusable

PackedImages = NDArray[np.uint64]
"""One image, or a stack with one a row. Pixel (y, x) is bit ``y * 2**k + x``, lowest bit first."""

KMER_LENGTHS = range(5, 12)


def check_kmer_length(k: int) -> None:
    """Raise UsageError unless ``k`` is in KMER_LENGTHS."""
    if k not in KMER_LENGTHS:
        raise UsageError(f"k must be from {KMER_LENGTHS[0]} to {KMER_LENGTHS[-1]}, not {k}.")


def require_cgr_kmer(item: Genome | Unusable, k: int) -> Genome | Unusable:
    """Return ``item``, or an Unusable if it has no unambiguous k-mer and so a blank image."""
    check_kmer_length(k)
    if isinstance(item, Unusable) or re.search(b"[ACGT]{%d}" % k, item.sequence):
        return item
    reason = f"Too short for a CGR: it needs {k} consecutive bases of A, C, G or T."
    return Unusable(item.id, reason, item.source, item.position)


def compute_cgr(sequence: bytes, k: int) -> PackedImages:
    """Return the packed 2^k × 2^k image of upper-case ``sequence``, with a bit set for each k-mer.

    A is bottom left, C top left, G top right and T bottom right; the last base of a k-mer selects
    the quadrant. K-mers that contain any other symbol are skipped.

    >>> np.argwhere(unpack_pixels(compute_cgr(b"CCCCC", 5))).tolist()
    [[0, 0]]
    """
    check_kmer_length(k)
    bits = np.zeros(4**k // 64, np.uint64)
    _set_kmer_pixels(encode_bases(sequence), k, bits.view(np.uint8))
    return bits


def get_image_size(images: PackedImages) -> int:
    """Return the width, which is also the height, of the packed ``images``, in pixels."""
    return round((64 * images.shape[-1]) ** 0.5)


def unpack_pixels(image: PackedImages) -> NDArray[np.bool_]:
    """Return the packed ``image`` as a square array with row 0 on top, True where a k-mer
    occurs."""
    bits = np.unpackbits(np.ascontiguousarray(image).view(np.uint8), bitorder="little")
    return bits.view(np.bool_).reshape(-1, get_image_size(image))


@jit_kernel()
def _set_kmer_pixels(codes: BaseCodes, k: int, image: NDArray[np.uint8]) -> None:
    """Set the bit of each unambiguous k-mer of ``codes`` in ``image``, by playing the chaos
    game."""
    half = 1 << (k - 1)
    x = y = valid_count = 0
    for code in codes:
        valid_count = 0 if code == UNKNOWN_CODE else valid_count + 1
        x = (x >> 1) + half * (code >> 1 & 1)  # G and T are on the right
        y = (y >> 1) + half * ((code + 3) >> 1 & 1)  # A and T are at the bottom
        if valid_count >= k:
            pixel = (y << k) + x
            image[pixel >> 3] |= 1 << (pixel & 7)
