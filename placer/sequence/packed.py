"""Pack both strands of a sequence into three bit planes.

The planes mark the bases that are STRONG (C or G), KETO (G or T) and KNOWN (A, C, G or T). The
forward strand starts at bit FORWARD_START and the reverse complement is at the mirrored positions,
with zero padding around each. Extending an alignment to the left is therefore the same as extending
it to the right from the mirrored positions.
"""

import numpy as np

from placer.native.bits import BLOCK_BYTES, compare_block, load_bits, reverse_bits
from placer.native.jit import jit_kernel
from placer.sequence.arrays import Int64Array
from placer.sequence.encoding import AsciiBases

BitPlanes = Int64Array
"""Shape (3, 64-bit words). A position is a bit index into a plane."""
STRONG, KETO, KNOWN = range(3)
FORWARD_START = 64
"""The position of the first base of the forward strand."""


@jit_kernel(inline="always")
def pack_block(bases: AsciiBases, start: int) -> tuple[int, int, int]:
    """Return the STRONG, KETO and KNOWN bits of up to BLOCK_BYTES ``bases`` from ``start``.

    ``bases`` must be at least BLOCK_BYTES long.
    """
    load_start = min(start, len(bases) - BLOCK_BYTES)
    a, c = compare_block(bases, load_start, 65), compare_block(bases, load_start, 67)
    g, t = compare_block(bases, load_start, 71), compare_block(bases, load_start, 84)
    shift = start - load_start
    return (c | g) >> shift, (g | t) >> shift, (a | c | g | t) >> shift


@jit_kernel()
def pack_bit_planes(bases: AsciiBases) -> BitPlanes:
    """Return the bit planes of ``bases``, or zeros if there are fewer than BLOCK_BYTES."""
    word_count = len(bases) // 64 + 1
    planes = np.zeros((3, 2 * word_count + 3), np.int64)
    for start in range(0, len(bases) * (len(bases) >= BLOCK_BYTES), BLOCK_BYTES):
        strong, keto, known = pack_block(bases, start)
        planes[STRONG, 1 + start // 64] |= strong << start % 64
        planes[KETO, 1 + start // 64] |= keto << start % 64
        planes[KNOWN, 1 + start // 64] |= known << start % 64
    for index in range(1, word_count + 1):
        mirror_index = 2 * word_count + 2 - index
        planes[STRONG, mirror_index] = reverse_bits(planes[STRONG, index])
        planes[KETO, mirror_index] = reverse_bits(planes[KETO, index] ^ planes[KNOWN, index])
        planes[KNOWN, mirror_index] = reverse_bits(planes[KNOWN, index])
    return planes


@jit_kernel(inline="always")
def mirror_position(planes: BitPlanes, position: int) -> int:
    """Return the boundary on the opposite strand that matches the one before ``position``."""
    return 64 * planes.shape[1] - position


@jit_kernel(inline="always")
def get_strand_start(planes: BitPlanes, length: int, position: int) -> int:
    """Return the first position of the strand, ``length`` bases long, that holds ``position``."""
    is_forward = position < 32 * planes.shape[1]
    return FORWARD_START if is_forward else 64 * planes.shape[1] - FORWARD_START - length


@jit_kernel(inline="always")
def compare_planes(
    query: BitPlanes, query_position: int, target: BitPlanes, target_position: int
) -> tuple[int, int]:
    """Return two bit masks: the columns where both bases are known, and those that mismatch.

    Bit 0 compares ``query_position`` with ``target_position``. At least MIN_LOADED_BITS are valid.
    """
    known = load_bits(query, KNOWN, query_position) & load_bits(target, KNOWN, target_position)
    strong = load_bits(query, STRONG, query_position) ^ load_bits(target, STRONG, target_position)
    keto = load_bits(query, KETO, query_position) ^ load_bits(target, KETO, target_position)
    return known, known & (strong | keto)
