"""Measure Sanger traces, as they are, degraded and mixed, and mixtures written as IUPAC codes.

Traces are mixed by adding the signal of one, warped to the base calls of another. The base caller
is not run again: the calls stay those of the major trace, with Phred 10 where the two differ.
"""

import random
from collections import Counter
from collections.abc import Iterator
from itertools import permutations
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from Bio import SeqIO
from Bio.Align import PairwiseAligner
from numpy.typing import NDArray

import placer
from placer.classify.pipeline import classify_genome
from placer.sequence.annotations import Flag
from placer.sequence.iupac_masks import decode_masks, encode_masks
from scripts.benchmarks.abif import encode_abif
from scripts.benchmarks.accuracy.markdown import format_table
from scripts.benchmarks.usage import create_parser
from scripts.dataset import build_classifier, group_by_data_set, load_records

_RNG = np.random.default_rng(0)
Row = tuple[str, str, int, int]
"""The input, the outcome, how often it occurred, and the number of trials."""


class Chromatogram(NamedTuple):
    """The arguments of ``encode_abif``."""

    bases: bytes
    qualities: NDArray[np.integer]
    signal: NDArray[np.floating]
    centers: NDArray[np.integer]


def read_chromatogram(path: Path) -> Chromatogram:
    record = SeqIO.read(path, "abi")
    tags = record.annotations["abif_raw"]
    signal = np.array([tags[f"DATA{9 + tags['FWO_1'].index(base)}"] for base in b"ACGT"], float).T
    qualities = np.array(record.letter_annotations["phred_quality"])
    return Chromatogram(bytes(record.seq), qualities, signal, np.array(tags["PLOC2"]))


def degrade_read(read: Chromatogram, start: int) -> Chromatogram:
    """Return ``read`` with Phred 3 to 14 from ``start``, and errors at the rates of that score."""
    qualities, bases = read.qualities.copy(), np.frombuffer(read.bases, np.uint8).copy()
    qualities[start:] = _RNG.integers(3, 15, len(qualities) - start)
    is_error = _RNG.random(len(bases)) < 10 ** (qualities / -10) * (np.arange(len(bases)) >= start)
    bases[is_error] = _RNG.choice(list(b"ACGT"), is_error.sum())
    return read._replace(bases=bases.tobytes(), qualities=qualities)


def mix_reads(major: Chromatogram, minor: Chromatogram, fraction: float) -> Chromatogram:
    """Return ``major`` with the ``fraction`` of its signal taken from ``minor``."""
    aligner = PairwiseAligner(mismatch_score=-1, gap_score=-4, wildcard="N", mode="local")
    indices = aligner.align(major.bases.decode(), minor.bases.decode())[0].indices
    first, second = indices[:, (indices >= 0).all(axis=0)]
    scans = np.interp(np.arange(len(major.signal)), major.centers[first], minor.centers[second])
    warped = minor.signal[np.minimum(scans.round().astype(int), len(minor.signal) - 1)]
    warped *= np.median(major.signal.max(axis=1)) / np.median(warped.max(axis=1))
    qualities = major.qualities.copy()
    qualities[first[encode_masks(major.bases)[first] & encode_masks(minor.bases)[second] == 0]] = 10
    signal = (1 - fraction) * major.signal + fraction * warped
    return major._replace(signal=signal, qualities=qualities)


def place_reads(reference: placer.Reference, reads: list[Chromatogram]) -> list[placer.Placement]:
    """Return the results of a forward and, if given, a reverse read of one sample."""
    with TemporaryDirectory() as directory:
        for name, read in zip(("S1F_A01_015", "S1R_B01_013"), reads, strict=False):
            Path(directory, f"{name}.ab1").write_bytes(encode_abif(*read))
        return list(placer.place(directory, reference, threads=1))


def iter_trace_rows(directory: Path, reference: placer.Reference) -> Iterator[Row]:
    paths = sorted(directory.glob("*.ab1"))
    pairs = [[*map(read_chromatogram, paths[i : i + 2])] for i in range(0, len(paths), 2)]
    merged = list(placer.place(paths, reference, threads=1))
    singles = list(placer.place(paths, reference, per_file=True, threads=1))
    depths = np.array([len(result.lineage) for result in singles]).reshape(-1, 2).max(axis=1)
    yield "real pairs", "results", len(merged), len(pairs)
    deep_count = sum(len(r.lineage) >= depth for r, depth in zip(merged, depths, strict=True))
    yield "real pairs", "at least as deep as either read", deep_count, len(pairs)
    yield "real pairs", "flagged", sum(bool(result.flags) for result in merged), len(pairs)
    yield "real reads", "flagged", sum(bool(result.flags) for result in singles), len(paths)
    for title, starts in {
        "one read failed": (0, 600),
        "both reads poor after 420 bases": (420, 420),
        "both reads poor after 250 bases": (250, 250),
    }.items():
        count = 0
        for pair, expected in zip(pairs, merged, strict=True):
            results = place_reads(reference, [*map(degrade_read, pair, starts, strict=True)])
            names = [{call.name for call in r.lineage} for r in (results[0], expected)]
            is_consistent = names[0] <= names[1] or names[1] <= names[0]
            count += len(results) == 1 and results[0].status == "placed" and is_consistent
        yield title, "one result, consistent with the pair's", count, len(pairs)
    failures = [place_reads(reference, [degrade_read(r, 0) for r in pair]) for pair in pairs]
    count = sum(
        [result.flags for result in results] == [(Flag.LOW_QUALITY,)] for results in failures
    )
    yield "both reads failed", "one low_quality result", count, len(pairs)
    worms = [pair for pair, path in zip(pairs, paths[::2], strict=True) if "Achl" in path.name]
    mixes = [
        (major, minor)
        for major, minor in permutations(worms[::2], 2)
        if np.sum(mix_reads(major[0], minor[0], 0).qualities != major[0].qualities) >= 20
    ]
    for fraction in (0.5, 0.3, 0.15):
        count = 0
        for major, minor in mixes:
            reads = [mix_reads(*pair, fraction) for pair in zip(major, minor, strict=True)]
            count += Flag.MIXED_BASES in place_reads(reference, reads)[0].flags
        yield f"two earthworms, minor {fraction:.0%}", "mixed_bases", count, len(mixes)


def iter_code_rows(data: Path, trial_count: int) -> Iterator[Row]:
    """Yield how often IUPAC codes in MalAvi lineages are reported as a mixture."""
    records = group_by_data_set(load_records(data, "barcodes"))["malavi"]
    classifier = build_classifier(records, 1, calibration_mask=[False] * len(records))
    length = Counter(len(record.sequence) for record in records).most_common(1)[0][0]
    sequences = [r.sequence for r in records if len(r.sequence) == length]
    masks = np.array([encode_masks(s) for s in sequences if not s.translate(None, b"ACGT")])
    ids, rng = [record.id for record in records], random.Random(0)
    counts: Counter[tuple[str, str]] = Counter()
    for first in masks[rng.sample(range(len(masks)), trial_count)]:
        distances = (masks != first).sum(axis=1)
        nearest = masks[np.where(distances, distances, length).argmin()]
        second = masks[rng.choice(np.flatnonzero((distances > 10) & (distances < 60)))]
        partial, noisy = first.copy(), first.copy()
        sites = rng.sample([*np.flatnonzero(first != second)], 4)
        partial[sites] |= second[sites]
        noisy[rng.sample(range(length), 3)] |= np.array(rng.choices([1, 2, 4, 8], k=3), np.uint8)
        for title, query in {
            "two random lineages": first | second,
            "a lineage and its nearest": first | nearest,
            "two random lineages, coded at 4 sites": partial,
            "one lineage, up to 3 random codes": noisy,
        }.items():
            genome = placer.Genome("query", decode_masks(query))
            mixture = classify_genome(genome, classifier, ids).mixture
            counts[title, "mixed_bases"] += mixture is not None
            is_exact = mixture is not None and mixture.identities == (100, 100)
            counts[title, "a pair explains every base"] += is_exact
    for (title, outcome), count in counts.items():
        yield title, outcome, count, trial_count


def main(argv: list[str]) -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--db", type=Path, required=True, help="a database of the reference set")
    parser.add_argument("--trials", type=int, default=100, help="mixtures of each kind")
    options = parser.parse_args(argv)
    rows = [
        *iter_trace_rows(options.data / "traces", placer.open_reference(options.db)),
        *iter_code_rows(options.data, options.trials),
    ]
    print(format_table("Traces and mixed bases", ("input", "outcome", "count", "of"), rows))
