"""Simulate the reads of amplicon mixtures, with tags, PCR chimeras and platform errors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from placer.sequence.encoding import reverse_complement
from scripts.benchmarks.simulated import Fragments, ReadSimulator, read_fastq, run_command

CHIMERA_FRACTION = 0.03
_NANOPORE_ADAPTER = b"AATGTACTTCGTTCAGTTACGTATTGCT"
_ILLUMINA_ADAPTER = b"AGATCGGAAGAGCACACGTCTGAACTCCAGTCAC"
_ILLUMINA_READ_BASES = 250
_BASES = np.frombuffer(b"ACGT", np.uint8)


class ErrorProfile(NamedTuple):
    """The mean errors per base of a long-read platform."""

    substitution: float
    insertion: float
    deletion: float


ERROR_PROFILES = {
    "hifi": ErrorProfile(0.0004, 0.0008, 0.0008),
    "nanopore": ErrorProfile(0.02, 0.012, 0.018),
}


def add_long_read_errors(molecule: bytes, profile: ErrorProfile, rng: np.random.Generator) -> bytes:
    """Return ``molecule`` with errors that depend on the read, the 5-mer and homopolymer runs."""
    bases = np.frombuffer(molecule, np.uint8)
    codes = np.searchsorted(_BASES, bases)
    contexts = sum(np.roll(codes, shift - 2) << 2 * shift for shift in range(5))
    context_factors = np.random.default_rng(0).gamma(1, size=4**5)[contexts]
    read_factor = rng.gamma(8, 1 / 8)
    is_in_run = (codes == np.roll(codes, 1)) & (codes == np.roll(codes, 2))
    run_factors = np.where(is_in_run, 4, 0.7)
    draws = rng.random((3, len(bases))) / read_factor
    # Transitions are twice as frequent as both transversions together.
    substituted = codes ^ rng.choice([1, 2, 3], len(bases), p=[1 / 6, 2 / 3, 1 / 6])
    codes = np.where(draws[0] < profile.substitution * context_factors, substituted, codes)
    is_inserted = draws[1] < profile.insertion
    copies = 1 + is_inserted - (draws[2] < profile.deletion * run_factors)
    read = np.repeat(codes, copies)
    ends = copies.cumsum()[is_inserted] - 1
    read[ends] = np.where(rng.random(len(ends)) < 0.5, read[ends], rng.integers(4, size=len(ends)))
    return _BASES[read].tobytes()


def simulate_amplicon_reads(
    simulator: ReadSimulator, amplicons: Sequence[bytes], counts: Sequence[int], platform: str
) -> Fragments:
    """Return ``counts`` reads of each of ``amplicons``, and CHIMERA_FRACTION more of chimeras."""
    rng = simulator.rng
    molecules = [
        bases for bases, count in zip(amplicons, counts, strict=True) for _ in range(count)
    ]
    for left, right in rng.integers(len(molecules), size=(int(CHIMERA_FRACTION * sum(counts)), 2)):
        cut = rng.integers(len(molecules[left]))
        molecules.append(molecules[left][:cut] + molecules[right][cut - len(molecules[left]) :])
    if platform == "illumina":
        return _simulate_pairs(simulator, molecules)
    barcode = simulator.generate_dna(24).tobytes()
    tail = (_NANOPORE_ADAPTER if platform == "nanopore" else b"") + barcode
    reads = []
    for molecule in molecules:
        strand = reverse_complement(molecule) if rng.random() < 0.5 else molecule
        tailed = tail + strand + reverse_complement(tail)
        if platform == "nanopore":
            tailed = tailed[rng.integers(15) : -rng.integers(1, 25)]
        reads.append(add_long_read_errors(tailed, ERROR_PROFILES[platform], rng))
    return [((read, b"5" * len(read)),) for read in reads]


def _simulate_pairs(simulator: ReadSimulator, molecules: Sequence[bytes]) -> Fragments:
    """Return a MiSeq pair from ART for each of ``molecules``, with six random bases at each end."""
    tagged = [
        simulator.generate_dna(6).tobytes() + bases + simulator.generate_dna(6).tobytes()
        for bases in molecules
    ]
    read_through = _ILLUMINA_ADAPTER + b"G" * _ILLUMINA_READ_BASES
    source, prefix = simulator.directory / "source.fasta", simulator.directory / "simulated"
    source.write_bytes(
        b"".join(
            b">s%d\n%s%s\n"
            % (
                index,
                (bases + read_through)[:_ILLUMINA_READ_BASES],
                reverse_complement(
                    (reverse_complement(bases) + read_through)[:_ILLUMINA_READ_BASES]
                ),
            )
            for index, bases in enumerate(tagged)
        )
    )
    run_command(
        *("art_illumina", "-ss", "MSv1", "-amp", "-p", "-na", "-q", "-c", 1),
        *("-l", _ILLUMINA_READ_BASES, "-rs", simulator.rng.integers(1 << 30)),
        *("-i", source, "-o", prefix),
    )
    mates = (read_fastq(prefix.with_name(f"simulated{mate}.fq")) for mate in (1, 2))
    return list(zip(*mates, strict=True))
