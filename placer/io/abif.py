"""Read a Sanger trace in the ABIF format: call its double peaks, and trim it by quality."""

import io
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from placer.io.trace_records import TraceRecord
from placer.sequence.annotations import Interval
from placer.sequence.arrays import BoolArray, Float64Array, UInt8Array
from placer.sequence.iupac_masks import ANY_BASE, decode_masks, encode_masks
from placer.sequence.traces import CONFIDENT_PHRED, MIN_RETAINED_BASES, TraceRead

MIN_CALL_PHRED = 15
"""A base with a lower score becomes N, since each wrong base would count as divergence."""
_MAX_ERROR_PROBABILITY = 0.1
"""The cap on one base's cost in trimming, so that a dye blob does not split a read."""

_MIN_SECONDARY_RATIO, _MIN_WEAK_RATIO = 0.25, 0.1
"""The relative height at which a second peak is called, or confirms one in the opposite read."""
_MIN_SIGNAL_TO_NOISE = 2.5
"""A called second peak is this many times as high as the upper quartile of the signal near it."""
_WINDOW_BASES = 31
_MIN_WINDOW_PHRED = 25
"""Double peaks are called only where the median score in _WINDOW_BASES is at least this."""


class _Peaks(NamedTuple):
    """The four channels at each base call, with shape (calls, ACGT)."""

    ratios: Float64Array
    """Heights relative to the highest channel."""
    is_concave: BoolArray
    """False where a channel only slopes through the call, as its neighbour's shoulder does."""


def parse_abif(content: bytes) -> TraceRecord:
    """Return the trace in ``content``. Raise any of Biopython's errors if it is malformed."""
    from Bio import SeqIO

    record = SeqIO.read(io.BytesIO(content), "abi")
    if not (masks := encode_masks(bytes(record.seq).upper())).size:
        raise ValueError("it contains no base calls")
    qualities = np.array(record.letter_annotations.get("phred_quality", ()), np.uint8)
    qualities = qualities if qualities.any() else qualities[:0]
    peak_masks = masks
    if peaks := _measure_peaks(record.annotations["abif_raw"], len(masks)):
        masks, peak_masks = _call_double_peaks(masks, qualities, peaks)
    sample_name = record.id.removeprefix("<unknown id>")
    retained = _trim_by_quality(masks, _compute_call_scores(masks, qualities.tobytes()))
    bases = decode_masks(masks)
    read = TraceRead("", "", bases, qualities.tobytes(), peak_masks.tobytes(), retained)
    return TraceRecord(sample_name, mask_unreliable_bases(read), read)


def compute_read_scores(read: TraceRead) -> UInt8Array:
    """Return the Phred score that trimming and merging use for each base of ``read``."""
    return _compute_call_scores(encode_masks(read.bases), read.qualities)


def mask_unreliable_bases(read: TraceRead) -> bytes:
    """Return the bases of ``read``, with N outside its retained part and below MIN_CALL_PHRED."""
    masks = np.full(len(read.bases), ANY_BASE, np.uint8)
    if read.retained:
        retained = slice(read.retained.start - 1, read.retained.end)
        is_reliable = compute_read_scores(read) >= MIN_CALL_PHRED
        masks[retained] = np.where(is_reliable, encode_masks(read.bases), ANY_BASE)[retained]
    return decode_masks(masks)


def _compute_call_scores(masks: UInt8Array, qualities: bytes) -> UInt8Array:
    """Return ``qualities``, with 0 for N. A double peak's low score is not that of an error."""
    if not qualities:
        return np.where(masks == ANY_BASE, 0, _MIN_WINDOW_PHRED).astype(np.uint8)
    scores = np.frombuffer(qualities, np.uint8)
    is_double = (np.bitwise_count(masks) == 2) & (
        _compute_window_percentiles(scores, 50) >= _MIN_WINDOW_PHRED
    )
    scores = np.where(is_double, np.maximum(scores, CONFIDENT_PHRED), scores)
    return np.where(masks == ANY_BASE, 0, scores)


def _trim_by_quality(masks: UInt8Array, scores: UInt8Array) -> Interval | None:
    """Return the interval that Mott's algorithm retains, or None if it is too short."""
    errors = np.minimum(10 ** (scores / -10), _MAX_ERROR_PROBABILITY)
    totals = np.append(0, np.cumsum(10 ** (CONFIDENT_PHRED / -10) - errors))
    end = int(np.argmax(totals - np.minimum.accumulate(totals)))
    start = int(np.argmin(totals[: end + 1]))
    base_count = np.count_nonzero(masks[start:end] != ANY_BASE)
    return Interval(start + 1, end) if base_count >= MIN_RETAINED_BASES else None


def _measure_peaks(tags: Mapping[str, Any], base_count: int) -> _Peaks | None:
    """Return the signal at each of ``base_count`` calls, or None if ``tags`` do not hold it."""
    try:
        order = tags["FWO_1"]
        signal = np.array([tags[f"DATA{9 + order.index(base)}"] for base in b"ACGT"], float).T
        centers = np.array(tags["PLOC2"], np.int64)
    except KeyError, ValueError, TypeError, AttributeError:
        return None
    if centers.shape != (base_count,) or base_count < 2 or signal.ndim != 2 or not len(signal):
        return None
    spacing = max(3, int(np.median(np.diff(centers))))

    def sample_signal(offset: int) -> Float64Array:
        return signal[np.clip(centers + offset, 0, len(signal) - 1)]

    heights = sample_signal(0)
    before = sample_signal(-(spacing // 2))
    after = sample_signal(spacing // 2)
    ratios = np.maximum(heights, 0) / np.maximum(heights.max(axis=1, keepdims=True), 1)
    return _Peaks(ratios, (ratios == 1) | (2 * heights > before + after))


def _call_double_peaks(
    masks: UInt8Array, qualities: UInt8Array, peaks: _Peaks
) -> tuple[UInt8Array, UInt8Array]:
    """Return ``masks`` with the double ones of ``peaks``, and ``TraceRead.peak_masks``."""
    noise = _compute_window_percentiles(np.sort(peaks.ratios)[:, -2], 75)
    ratios = peaks.ratios * peaks.is_concave
    _, third, second, _ = np.sort(ratios).T
    is_double = second >= np.maximum(
        _MIN_SECONDARY_RATIO, _MIN_SIGNAL_TO_NOISE * np.maximum(noise, third)
    )
    if len(qualities):
        is_double &= _compute_window_percentiles(qualities, 50) >= _MIN_WINDOW_PHRED
    pairs = np.packbits(ratios >= second[:, None], axis=1, bitorder="little")[:, 0]
    weak = np.packbits(ratios >= _MIN_WEAK_RATIO, axis=1, bitorder="little")[:, 0]
    return np.where(is_double & (pairs & masks > 0), pairs, masks), weak | masks


def _compute_window_percentiles(values: Float64Array | UInt8Array, percentile: int) -> Float64Array:
    """Return the ``percentile`` of the _WINDOW_BASES ``values`` around each one."""
    padded = np.pad(values, _WINDOW_BASES // 2, "symmetric")
    return np.percentile(sliding_window_view(padded, _WINDOW_BASES), percentile, axis=1)
