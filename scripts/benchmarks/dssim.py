"""Exact DSSIM beside scikit-image, on genomes drawn at random from the reference."""

from collections.abc import Sequence
from functools import partial
from statistics import median
from typing import NamedTuple

import numpy as np
from skimage.metrics import structural_similarity

from placer.io.sequences import read_genomes
from placer.maps.cgr import PackedImages, compute_cgr, unpack_pixels
from placer.maps.dssim import compute_dssim
from placer.parallel import map_in_threads, resolve_thread_count
from placer.sequence.records import Genome
from scripts.benchmarks.accuracy.markdown import format_table
from scripts.benchmarks.usage import create_parser, time_call

K = 9
TILE_EDGE = 256
"""The edge of build-db's tiles on a large reference."""
ORACLE_PAIRS = 20


class PairSpeed(NamedTuple):
    """Seconds of wall time a pair."""

    oracle: float
    one_thread: float
    all_threads: float
    threads: int
    largest_difference: float


def compute_skimage_dssim(a: PackedImages, b: PackedImages) -> float:
    """Return the DSSIM of images ``a`` and ``b`` by scikit-image, in float32 for speed."""
    x, y = ((~unpack_pixels(image)).astype(np.float32) for image in (a, b))
    return 1 - structural_similarity(
        x, y, data_range=1, gaussian_weights=True, use_sample_covariance=False
    )


def measure_pair_speed(
    sequences: Sequence[bytes], threads: int, edge: int = TILE_EDGE
) -> PairSpeed:
    """Return the time per pair in an ``edge`` × ``edge`` tile, on one thread and on ``threads``."""
    rows = np.random.default_rng(0).choice(len(sequences), 2 * edge, len(sequences) < 2 * edge)
    a, b = np.split(np.array([compute_cgr(sequences[row], K) for row in rows]), 2)
    pairs = list(zip(a, b, strict=True))[:ORACLE_PAIRS]
    difference = max(
        abs(compute_skimage_dssim(x, y) - compute_dssim(x[None], y[None])[0, 0]) for x, y in pairs
    )
    one_thread_seconds = time_call(lambda: compute_dssim(a, b))
    skimage_seconds = median(time_call(partial(compute_skimage_dssim, x, y)) for x, y in pairs)
    all_threads_seconds = time_call(
        lambda: list(map_in_threads(partial(compute_dssim, a), [b] * threads, threads))
    )
    return PairSpeed(
        skimage_seconds,
        one_thread_seconds / edge**2,
        all_threads_seconds / edge**2 / threads,
        threads,
        difference,
    )


def format_report(speed: PairSpeed) -> str:
    """Return ``speed`` as a Markdown table."""
    rows = [
        (name, f"{1e6 * time:,.1f} µs", f"{speed.oracle / time:.0f}")
        for name, time in (
            ("scikit-image, float32, one thread", speed.oracle),
            ("placer, one thread", speed.one_thread),
            (f"placer, {speed.threads} threads", speed.all_threads),
        )
    ]
    agreement = f"\nThe largest difference from scikit-image was {speed.largest_difference:.0e}.\n"
    return (
        format_table(f"Exact DSSIM, k = {K}", ("", "a pair", "times scikit-image"), rows)
        + agreement
    )


def main(argv: Sequence[str]) -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--threads", type=int, default=resolve_thread_count(None))
    parser.add_argument(
        "--edge", type=int, default=TILE_EDGE, help="genomes on each side of the tile"
    )
    options = parser.parse_args(argv)
    items = read_genomes(options.data / "reference.fasta.xz")
    sequences = [item.sequence for item in items if isinstance(item, Genome)]
    print(format_report(measure_pair_speed(sequences, options.threads, options.edge)))
