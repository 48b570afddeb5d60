"""Exact DSSIM = 1 − SSIM between CGR images.

Let a and b be 1 where a k-mer occurs, G the 11 × 11 Gaussian window, p = G∗a, q = G∗b, u = 1 − p
and v = 1 − q. The images are binary, so a window's variances are pu and qv, and

    t = (2uv + C1) / ((u² + v² + C1)(pu + qv + C2))
    Σ SSIM over windows = Σ t·(C2 − 2pq) + 2 Σ over shared pixels (G∗t)
"""

import numpy as np
from numpy.typing import NDArray

from placer.maps.cgr import PackedImages, get_image_size
from placer.maps.gaussian import (
    HALO,
    HEIGHT,
    STRIDE,
    STRIP,
    WIDTH,
    BlockBuffers,
    Float32Array,
    UInt8Array,
    allocate_aligned,
    allocate_buffers,
    blur_block,
    blur_column,
    blur_row,
    borrow_buffers,
    count_uint64s,
    load_block,
)
from placer.native.bits import count_trailing_zeros, popcount
from placer.native.jit import jit_kernel
from placer.native.simd import (
    broadcast_scalar,
    find_nonzero_spans,
    load_vector,
    multiply_add,
    negate_vector,
    store_vector,
    sum_lanes,
)
from placer.sequence.arrays import BoolArray

C1 = 0.01**2
C2 = 0.03**2

MAX_RESIDENT_IMAGES = 128
"""The maximum number of images whose blocks are in memory at once."""
_STREAMED_IMAGE_COUNT = 3
"""The number of streamed images whose blocks stay in the L2 cache during a pass over the resident
ones.
"""
_DENSE_PIXEL_RATIO = 16
"""A pair of blocks is dense when more than one pixel in this many is set in both."""
_MARGIN = HALO * STRIDE
"""The rows of zeros above and below a block's t, which stand for the windows of other blocks."""
_GROUP_SPAN_PIXELS = 8 + HALO
"""The number of pixels of a row that eight adjacent windows cover."""
_BYTE_INDICES = np.arange(((HEIGHT + HALO) * STRIDE // 512 + 1) * 64)
_WINDOW_START_MASK = np.packbits(
    _BYTE_INDICES % (STRIDE // 8) < WIDTH // 8, bitorder="little"
).view(np.int64)
"""A bit for each byte of a block, set where eight of its windows start."""


def compute_dssim(a: PackedImages, b: PackedImages, mask: BoolArray | None = None) -> Float32Array:
    """Return the (len(a), len(b)) DSSIM of each packed image in ``a`` to each in ``b``, computed on
    one thread.

    A pair's value is bit-identical in either order and in any batch, and is 0 for equal images.
    Given a ``mask`` of the result's shape, the pairs where it is False are skipped and get 0.
    """
    if a.shape[1] != b.shape[1]:
        raise ValueError("The two stacks of images have different k-mer lengths.")
    if mask is None:
        mask = np.broadcast_to(True, (len(a), len(b)))
    if len(a) > len(b):
        return np.ascontiguousarray(compute_dssim(b, a, mask.T).T)
    blocks = allocate_buffers(_STREAMED_IMAGE_COUNT + min(len(a), MAX_RESIDENT_IMAGES) + 1)
    t = allocate_aligned((HEIGHT * STRIDE + 2 * _MARGIN,), np.float32)
    t[:] = 0
    table = np.empty((len(a), len(b)), np.float32)
    streamed = _view_as_bytes(b)
    for first in range(0, len(a), MAX_RESIDENT_IMAGES):
        resident = _view_as_bytes(a[first : first + MAX_RESIDENT_IMAGES])
        loss = np.zeros((len(resident), len(b)))
        is_selected = mask[first : first + MAX_RESIDENT_IMAGES].copy()
        _add_losses(resident, streamed, is_selected, blocks, t, loss)
        table[first : first + MAX_RESIDENT_IMAGES] = (
            np.maximum(loss, 0) / (get_image_size(a) - HALO) ** 2
        )
    return table


def _view_as_bytes(stack: PackedImages) -> UInt8Array:
    """Return the packed images ``stack`` as a read-only (count, size, size / 8) array of bytes."""
    size = get_image_size(stack)
    images = np.ascontiguousarray(stack).view(np.uint8).reshape(len(stack), size, size // 8)
    images.flags.writeable = False  # like a memory map, so that numba compiles one version
    return images


@jit_kernel()
def _add_losses(
    resident: UInt8Array,
    streamed: UInt8Array,
    is_selected: BoolArray,
    blocks: BlockBuffers,
    t: Float32Array,
    loss: NDArray[np.float64],
) -> None:
    """Add Σ (1 − SSIM) over windows to ``loss[i, j]``, for images ``resident[i]`` and
    ``streamed[j]``, where ``is_selected[i, j]``.

    ``blocks`` and ``t`` are scratch buffers.
    """
    blocks, size = borrow_buffers(blocks), resident.shape[1]
    width = min(size, WIDTH)
    for top in range(0, size - HALO, HEIGHT):
        height = min(HEIGHT, size - HALO - top)
        for index in range(_MARGIN + height * STRIDE, len(t)):
            t[index] = 0
        for left in range(0, size, WIDTH):
            for i in range(len(resident)):
                load_block(resident[i], top, left, height, blocks, _STREAMED_IMAGE_COUNT + i)
            for first in range(0, len(streamed), _STREAMED_IMAGE_COUNT):
                streamed_count = min(_STREAMED_IMAGE_COUNT, len(streamed) - first)
                for j in range(streamed_count):
                    load_block(streamed[first + j], top, left, height, blocks, j)
                for i in range(len(resident)):
                    for j in range(streamed_count):
                        if is_selected[i, first + j]:
                            ssim = _sum_block_ssim(
                                blocks, _STREAMED_IMAGE_COUNT + i, j, height, width, t
                            )
                            loss[i, first + j] += height * width - ssim


@jit_kernel()
def _sum_block_ssim(
    blocks: BlockBuffers, i: int, j: int, height: int, width: int, t: Float32Array
) -> float:
    """Return Σ SSIM over the ``height`` × ``width`` windows of slots ``i`` and ``j`` of ``blocks``.
    The last slot is scratch.
    """
    if blocks.hashes[i] > blocks.hashes[j]:  # rounding must not depend on the order given
        i, j = j, i
    a, b = blocks.bits[i], blocks.bits[j]
    p, q = blocks.means[i], blocks.means[j]
    dense_count = height * width // _DENSE_PIXEL_RATIO
    is_same_hash = blocks.hashes[i] == blocks.hashes[j]
    if is_same_hash or min(blocks.pixel_counts[i], blocks.pixel_counts[j]) > dense_count:
        differing_count = 0
        for w in range(count_uint64s(height)):
            blocks.bits[-1, w] = a[w] ^ b[w]
            differing_count += popcount(a[w] ^ b[w])
        if differing_count == 0:
            return height * width
        if (
            is_same_hash
            or blocks.pixel_counts[i] + blocks.pixel_counts[j] - differing_count > 2 * dense_count
        ):
            blur_block(blocks, -1, height, width)
            return _sum_dense_block_ssim(p, q, blocks.means[-1], height, width)
    for w in range(count_uint64s(height)):
        blocks.bits[-1, w] = a[w] & b[w]
    window_terms = _sum_window_terms(p, q, height, width, t)
    return window_terms + _sum_shared_pixel_terms(
        blocks.pixel_bytes[-1], height, blocks.blur_table, t
    )


@jit_kernel()
def _sum_window_terms(
    ps: Float32Array, qs: Float32Array, height: int, width: int, t: Float32Array
) -> float:
    """Return Σ t·(C2 − 2pq) for the window means ``ps`` and ``qs``, and leave t/2 in ``t``.

    The terms are arranged to minimize the number of operations.
    """
    block_sum = broadcast_scalar(0.0, STRIP)
    for x in range(0, width, STRIP):
        strip_sum = broadcast_scalar(0.0, STRIP)
        for y in range(height):
            index = x * height + y * STRIP
            p, q = load_vector(ps, index, STRIP), load_vector(qs, index, STRIP)
            mean_sum = p + q
            complement = broadcast_scalar(1 + C1 / 2 + C2 / 2, STRIP) - mean_sum
            squares = multiply_add(p, p, multiply_add(q, q, broadcast_scalar(-C2, STRIP)))
            covariance_term = multiply_add(negate_vector(p), q, broadcast_scalar(C2 / 2, STRIP))
            luminance_numerator = complement - covariance_term  # uv + C1/2
            luminance_denominator = multiply_add(
                broadcast_scalar(2.0, STRIP), complement, squares
            )  # u² + v² + C1
            variance_sum = mean_sum - squares  # pu + qv + C2
            half_t = luminance_numerator / (luminance_denominator * variance_sum)
            store_vector(t, _MARGIN + y * STRIDE + x, half_t)
            strip_sum = multiply_add(half_t, covariance_term, strip_sum)
        block_sum = block_sum + strip_sum
    return 4 * sum_lanes(block_sum)


@jit_kernel()
def _sum_shared_pixel_terms(
    shared: UInt8Array, height: int, blur_table: Float32Array, t: Float32Array
) -> float:
    """Return 2 Σ (G∗t) over the pixels set in ``shared``, as Σ (``shared`` blurred along
    rows)·(``t`` blurred along columns).

    Only the groups of eight windows that cover a shared pixel are visited.
    """
    block_sum = broadcast_scalar(0.0, 8)
    for start in range(0, (height + HALO) * STRIDE // 8, 64):
        nonzero_mask = (
            find_nonzero_spans(shared, start, _GROUP_SPAN_PIXELS) & _WINDOW_START_MASK[start // 64]
        )
        row_sum = broadcast_scalar(0.0, 8)
        while nonzero_mask:
            byte = start + count_trailing_zeros(nonzero_mask)
            nonzero_mask &= nonzero_mask - 1
            index = 8 * byte
            column = blur_column(
                load_vector(t, index, 8) + load_vector(t, index + 10 * STRIDE, 8),
                load_vector(t, index + STRIDE, 8) + load_vector(t, index + 9 * STRIDE, 8),
                load_vector(t, index + 2 * STRIDE, 8) + load_vector(t, index + 8 * STRIDE, 8),
                load_vector(t, index + 3 * STRIDE, 8) + load_vector(t, index + 7 * STRIDE, 8),
                load_vector(t, index + 4 * STRIDE, 8) + load_vector(t, index + 6 * STRIDE, 8),
                load_vector(t, index + 5 * STRIDE, 8),
            )
            row_sum = multiply_add(column, blur_row(blur_table, shared, byte), row_sum)
        block_sum = block_sum + row_sum
    return 4 * sum_lanes(block_sum)


@jit_kernel()
def _sum_dense_block_ssim(
    ps: Float32Array, qs: Float32Array, xs: Float32Array, height: int, width: int
) -> float:
    """Return Σ t·(pu + qv + C2 − x + (p − q)²), where ``xs`` holds x = G∗(a xor b).

    This equals Σ SSIM. Its time is independent of the number of shared pixels, its rounding is
    symmetric, and it avoids cancellation where both images are nearly black.
    """
    ones = broadcast_scalar(1.0, STRIP)
    block_sum = broadcast_scalar(0.0, STRIP)
    for start in range(0, width * height, STRIP * height):
        strip_sum = broadcast_scalar(0.0, STRIP)
        for index in range(start, start + STRIP * height, STRIP):
            p, q = load_vector(ps, index, STRIP), load_vector(qs, index, STRIP)
            u, v, difference = ones - p, ones - q, p - q
            luminance_numerator = multiply_add(u + u, v, broadcast_scalar(C1, STRIP))
            variance_sum = p * u + q * v + broadcast_scalar(C2, STRIP)
            structure_numerator = multiply_add(
                difference, difference, variance_sum - load_vector(xs, index, STRIP)
            )
            strip_sum = strip_sum + luminance_numerator * structure_numerator / (
                multiply_add(difference, difference, luminance_numerator) * variance_sum
            )
        block_sum = block_sum + strip_sum
    return sum_lanes(block_sum)
