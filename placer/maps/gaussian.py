"""Split CGR images into blocks that fit the CPU cache, and blur them with SSIM's Gaussian window.

A window is identified by its top left pixel. A block has up to HEIGHT × WIDTH windows, and so HALO
more rows and columns of pixels.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import carray
from numpy.typing import DTypeLike, NDArray

from placer.native.bits import popcount
from placer.native.jit import jit_kernel
from placer.native.simd import (
    broadcast_scalar,
    get_data_pointer,
    load_vector,
    multiply_add,
    store_vector,
)

Float32Array = NDArray[np.float32]
UInt8Array = NDArray[np.uint8]
Int64Array = NDArray[np.int64]

HALO = 10
_UNNORMALIZED_WINDOW = np.exp(-((np.arange(HALO + 1) - HALO / 2) ** 2) / (2 * 1.5**2))
GAUSSIAN = _UNNORMALIZED_WINDOW / _UNNORMALIZED_WINDOW.sum()
_G0, _G1, _G2, _G3, _G4, _G5 = GAUSSIAN[:6]

HEIGHT = 126
WIDTH = 128
STRIDE = WIDTH + 16
"""Bits from one row of a block's pixels to the next."""
STRIP = 16
"""A block's means are stored in strips this wide, each from top to bottom."""
OUT_OF_BOUNDS_MEAN = 2.0**26
"""The mean given to a window that is not wholly inside the image. It is so large that, in float32,
the window scores exactly 1 and its pixels have no weight, so no loop needs a mask."""
_BLOCK_UINT64_COUNT = (
    (HEIGHT + HALO) * STRIDE // 512 + 2
) * 8  # whole cache lines, and one to read beyond


class BlockBuffers(NamedTuple):
    """Buffers for the same block of several images, one slot per row."""

    bits: Int64Array
    """The pixels."""
    pixel_bytes: UInt8Array
    """The same memory, as bytes."""
    means: Float32Array
    """p = G∗pixels for each window."""
    pixel_counts: Int64Array
    """How many pixels are set."""
    hashes: Int64Array
    """A hash of the pixels."""
    blur_table: Float32Array
    """The lookup table of ``blur_row``. As a constant in a kernel, it would not be aligned."""


def allocate_buffers(slot_count: int) -> BlockBuffers:
    """Return buffers with ``slot_count`` slots."""
    bits = allocate_aligned((slot_count, _BLOCK_UINT64_COUNT), np.int64)
    bits[:] = 0
    means = allocate_aligned((slot_count, HEIGHT * WIDTH + STRIP), np.float32)
    pixel_counts, hashes = np.empty((2, slot_count), np.int64)
    return BlockBuffers(bits, bits.view(np.uint8), means, pixel_counts, hashes, _BLUR_TABLE)


def allocate_aligned(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Return an uninitialised array of ``shape`` and ``dtype`` that starts on a cache line."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


def _build_blur_table() -> Float32Array:
    """Return a (3, 256, 8) table: [i, v] is the contribution of byte value v, i bytes to the right,
    to the row means of eight windows.
    """
    bits = np.arange(256)[:, None] >> np.arange(8) & 1
    weights = np.array([np.pad(GAUSSIAN, (x, 13 - x)) for x in range(8)]).T
    table = allocate_aligned((3, 256, 8), np.float32)
    table[:] = bits @ weights.reshape(3, 8, 8)
    return table


_BLUR_TABLE = _build_blur_table()


@jit_kernel(inline="always")
def borrow_buffers(blocks: BlockBuffers) -> BlockBuffers:
    """Return views of ``blocks`` without reference counting, which saves 3% of a DSSIM."""
    bits, pixel_bytes, means, pixel_counts, hashes, blur_table = blocks
    return BlockBuffers(
        carray(get_data_pointer(bits), bits.shape),
        carray(get_data_pointer(pixel_bytes), pixel_bytes.shape),
        carray(get_data_pointer(means), means.shape),
        carray(get_data_pointer(pixel_counts), pixel_counts.shape),
        carray(get_data_pointer(hashes), hashes.shape),
        carray(get_data_pointer(blur_table), blur_table.shape),
    )


@jit_kernel(forceinline=True)
def count_uint64s(height: int) -> int:
    """Return the number of 64-bit integers that hold the pixels of ``height`` rows of windows."""
    return ((height + HALO) * STRIDE + 63) // 64


@jit_kernel()
def load_block(
    image: UInt8Array, top: int, left: int, height: int, blocks: BlockBuffers, slot: int
) -> None:
    """Fill ``slot`` of ``blocks`` with the block of ``image`` whose first window is at ``top``,
    ``left``.
    """
    size = len(image)
    width = min(size, WIDTH)
    bits, pixel_bytes, means = blocks.bits[slot], blocks.pixel_bytes[slot], blocks.means[slot]
    for w in range(count_uint64s(height)):
        bits[w] = 0
    count = min(STRIDE, size - left) // 8
    for y in range(height + HALO):
        for x in range(STRIDE // 8):
            if x < count:
                byte = image[np.uintp(top + y), np.uintp(left // 8 + x)]
                byte_mask = (1 << min(8, WIDTH + HALO - 8 * x)) - 1
                pixel_bytes[np.uintp(y * (STRIDE // 8) + x)] = byte & byte_mask
    pixel_count = digest = 0
    for w in range(count_uint64s(height)):
        pixel_count += popcount(bits[w])
        mixed = bits[w] * (0x2545F4914F6CDD1D * (2 * w + 1))
        digest += mixed ^ (mixed >> 29)
    blocks.pixel_counts[slot], blocks.hashes[slot] = pixel_count, digest
    blur_block(blocks, slot, height, width)
    if left + width == size:
        for y in range(height):
            end = (width - STRIP) * height + (y + 1) * STRIP
            store_vector(means, end - HALO, broadcast_scalar(OUT_OF_BOUNDS_MEAN, 8))
            store_vector(means, end - 8, broadcast_scalar(OUT_OF_BOUNDS_MEAN, 8))


@jit_kernel()
def blur_block(blocks: BlockBuffers, slot: int, height: int, width: int) -> None:
    """Compute the window means G∗pixels of ``slot``: along rows by table lookup, then along
    columns.
    """
    pixel_bytes, means = blocks.pixel_bytes[slot], blocks.means[slot]
    for x in range(0, width, 8):
        r0 = r1 = r2 = r3 = r4 = r5 = r6 = r7 = r8 = r9 = broadcast_scalar(0.0, 8)
        for y in range(height + HALO):
            r10 = blur_row(blocks.blur_table, pixel_bytes, y * (STRIDE // 8) + x // 8)
            if y >= HALO:
                mean = blur_column(r0 + r10, r1 + r9, r2 + r8, r3 + r7, r4 + r6, r5)
                store_vector(
                    means, x // STRIP * STRIP * height + (y - HALO) * STRIP + x % STRIP, mean
                )
            r0, r1, r2, r3, r4, r5, r6, r7, r8, r9 = r1, r2, r3, r4, r5, r6, r7, r8, r9, r10


@jit_kernel(forceinline=True)
def blur_row(blur_table: Float32Array, pixel_bytes: UInt8Array, byte_index: int) -> Any:
    """Return the Gaussian means along one pixel row, for the eight windows that start at
    ``byte_index``.
    """
    return (
        load_vector(blur_table, 8 * pixel_bytes[np.uintp(byte_index)], 8)
        + load_vector(blur_table, 8 * (256 + pixel_bytes[np.uintp(byte_index + 1)]), 8)
        + load_vector(blur_table, 8 * (512 + (pixel_bytes[np.uintp(byte_index + 2)] & 3)), 8)
    )


@jit_kernel(forceinline=True)
def blur_column(r0: Any, r1: Any, r2: Any, r3: Any, r4: Any, middle: Any) -> Any:
    """Return the Gaussian mean of eleven rows, from the sums ``r0`` to ``r4`` of mirrored rows
    (outermost first) and the ``middle`` row.
    """
    outer = multiply_add(
        broadcast_scalar(_G2, 8),
        r2,
        multiply_add(broadcast_scalar(_G1, 8), r1, broadcast_scalar(_G0, 8) * r0),
    )
    return outer + multiply_add(
        broadcast_scalar(_G3, 8),
        r3,
        multiply_add(broadcast_scalar(_G4, 8), r4, broadcast_scalar(_G5, 8) * middle),
    )
