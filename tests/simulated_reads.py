"""Seeded simulation of reads for tests."""

import numpy as np

from placer.sequence.encoding import reverse_complement
from tests.sequences import mutate_sequence

ADAPTER = b"AGATCGGAAGAGCACACGTCTGAACTCCAGTCACATCACGATCTCGTATGCCGTCTTCTGCTTG" + b"G" * 100


def sample_molecules(genome, fold, length, seed=0, is_circular=True):
    """Return random segments of ``length`` bases from either strand, to a depth of ``fold``."""
    rng = np.random.default_rng(seed)
    start_count = len(genome) if is_circular else len(genome) - length
    starts = rng.integers(start_count, size=round(fold * len(genome) / length))
    molecules = [(genome * 2)[start : start + length] for start in starts]
    return [reverse_complement(bases) if rng.random() < 0.5 else bases for bases in molecules]


def simulate_read_pairs(genome, fold, seed=0, is_circular=True):
    """Return pairs of 150-base mates to a depth of ``fold``, with one error in each first mate."""
    return [
        (mutate_sequence(molecule[:150], 1 / 150, index), reverse_complement(molecule)[:150])
        for index, molecule in enumerate(
            sample_molecules(genome, fold * 400 / 300, 400, seed, is_circular)
        )
    ]


def add_read_errors(read, rate, rng):
    """Return ``read`` with errors at ``rate``: equally substitutions, insertions and deletions."""
    bases = [bytes([byte]) for byte in read]
    for position in np.flatnonzero(rng.random(len(read)) < rate):
        base = b"ACGT"[rng.integers(4) :][:1]
        bases[position] = (base, bases[position] + base, b"")[rng.integers(3)]
    return b"".join(bases)


def deaminate_molecule(molecule, rng):
    """Return ``molecule`` with ancient DNA damage: C→T at its 5' end, and G→A at its 3' end."""
    bases = np.frombuffer(molecule, np.uint8).copy()
    rates = 0.5 * 0.7 ** np.arange(len(bases))
    for old, new, probabilities in ((b"C", b"T", rates), (b"G", b"A", rates[::-1])):
        bases[(bases == ord(old)) & (rng.random(len(bases)) < probabilities)] = ord(new)
    return bases.tobytes()


def format_fastq(reads, mate=b"", quality=b"F"):
    return b"".join(
        b"@r%d.x%s\n%s\n+\n%s\n" % (index, mate, read, quality * len(read))
        for index, read in enumerate(reads)
    )


def format_interleaved_fastq(fragments):
    return b"".join(
        b"@r%d/%d\n%s\n+\n%s\n" % (index, mate, read, b"F" * len(read))
        for index, fragment in enumerate(fragments)
        for mate, read in enumerate(fragment, 1)
    )
