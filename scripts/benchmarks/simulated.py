"""Simulate the reads of each sequencing platform from given sequences."""

import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from placer.sequence.encoding import reverse_complement

_PBSIM_PROFILES = {
    "hifi": (0.998, "20:40:40", 9000),
    "nanopore": (0.92, "23:31:46", 3000),
}
"""Accuracy, substitutions : insertions : deletions, and mean length."""
_ADAPTER = b"AGATCGGAAGAGCACACGTCTGAACTCCAGTCACATCACGATCTCGTATGCCGTCTTCTGCTTG"

Read = tuple[bytes, bytes]
Fragments = list[tuple[Read, ...]]


def run_command(*command: object) -> None:
    subprocess.run([*map(str, command)], check=True, capture_output=True)


def read_fastq(path: Path) -> list[Read]:
    """Return the bases and qualities of each record in the four-line FASTQ file ``path``."""
    lines = path.read_bytes().split(b"\n")
    return list(zip(lines[1::4], lines[3::4], strict=True))


@dataclass
class ReadSimulator:
    """Runs ART and PBSIM, with temporary files in ``directory``."""

    directory: Path
    rng: np.random.Generator

    def simulate_reads(self, sequences: Sequence[bytes], fold: float, platform: str) -> Fragments:
        """Return reads of ``sequences`` to a depth of ``fold``, with the errors of ``platform``."""
        if platform == "ancient":
            return [
                read for bases in sequences for read in self._simulate_ancient_reads(bases, fold)
            ]
        source, output_prefix = self.directory / "source.fasta", self.directory / "simulated"
        seed = self.rng.integers(1 << 30)
        if platform in _PBSIM_PROFILES:
            accuracy, ratio, length = _PBSIM_PROFILES[platform]
            source.write_bytes(b">s\n" + b"".join(sequences) + b"\n")
            run_command(
                *("pbsim", "--prefix", output_prefix, "--depth", fold, "--seed", seed),
                *("--model_qc", "/usr/share/pbsim/models/model_qc_clr", "--accuracy-sd", 0.01),
                *("--accuracy-mean", accuracy, "--difference-ratio", ratio),
                *("--length-mean", length, "--length-max", 15_000, source),
            )
            return list(zip(read_fastq(Path(f"{output_prefix}_0001.fastq"))))
        source.write_bytes(b"".join(b">s%d\n%s\n" % record for record in enumerate(sequences)))
        paired_options = ("-p", "-m", 350, "-s", 50) if platform == "illumina" else ()
        art_command = ("art_illumina", "-ss", "HS25", "-l", 150, "-na", "-q", *paired_options)
        run_command(*art_command, "-i", source, "-o", output_prefix, "-f", fold, "-rs", seed)
        mates = ("1", "2") if paired_options else ("",)
        return list(
            zip(*(read_fastq(Path(f"{output_prefix}{mate}.fq")) for mate in mates), strict=True)
        )

    def simulate_circular_reads(self, genome: bytes, fold: float, platform: str) -> Fragments:
        """Return reads that span the origin, from two copies of ``genome`` with a random start."""
        start = self.rng.integers(len(genome))
        return self.simulate_reads([(genome[start:] + genome[:start]) * 2], fold / 2, platform)

    def _simulate_ancient_reads(self, sequence: bytes, fold: float) -> Iterator[tuple[Read]]:
        """Yield reads of deaminated molecules of about 55 bases, with duplicates and adapters."""
        for _ in range(round(fold * len(sequence) / 55)):
            length = int(np.clip(self.rng.lognormal(3.95, 0.3), 28, 100))
            start = self.rng.integers(len(sequence) - length)
            molecule = sequence[start : start + length]
            molecule = reverse_complement(molecule) if self.rng.random() < 0.5 else molecule
            bases = np.frombuffer(molecule, np.uint8).copy()
            rates = 0.35 * 0.65 ** np.arange(length) + 0.01
            for old, new, probabilities in ((b"C", b"T", rates), (b"G", b"A", rates[::-1])):
                bases[(bases == ord(old)) & (self.rng.random(length) < probabilities)] = ord(new)
            read = (bases.tobytes() + _ADAPTER + b"G" * 20)[:100]
            yield from [((read, b"F" * 100),)] * self.rng.geometric(0.6)

    def simulate_numt(self, genome: bytes) -> bytes:
        """Return a NUMT: a segment of ``genome`` with 3 to 12% substitutions, in random flanks."""
        length = self.rng.integers(1000, len(genome) * 3 // 4)
        start = self.rng.integers(len(genome) - length)
        bases = np.frombuffer(genome[start : start + length], np.uint8).copy()
        is_mutated = self.rng.random(length) < self.rng.uniform(0.04, 0.16)
        bases[is_mutated] = self.generate_dna(int(is_mutated.sum()))
        return np.concatenate([self.generate_dna(2000), bases, self.generate_dna(2000)]).tobytes()

    def generate_dna(self, length: int) -> np.ndarray:
        """Return ``length`` random ASCII bases, 60% of them A or T."""
        return np.frombuffer(b"AAATTTCCGG", np.uint8)[
            self.rng.integers(10, size=length, dtype="u1")
        ]

    def write_fastq(self, fragments: Fragments, name: str = "sample") -> list[Path]:
        """Write the shuffled ``fragments`` to one FASTQ file per mate, and return the paths."""
        order = self.rng.permutation(len(fragments))
        paths = [self.directory / f"{name}_R{mate + 1}.fastq" for mate in range(len(fragments[0]))]
        for mate, path in enumerate(paths):
            records = (b"@r%d\n%s\n+\n%s\n" % (index, *fragments[index][mate]) for index in order)
            path.write_bytes(b"".join(records))
        return paths
