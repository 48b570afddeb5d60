import numpy as np
import pytest

from placer.io.reads import read_mates
from placer.reads import recruit
from placer.reads.recruit import build_bait_table, count_bait_hits, recruit_reads
from placer.sequence.collection import Sequences
from placer.sequence.encoding import reverse_complement
from tests.sequences import HUMAN, MOUSE, generate_dna, load_starter
from tests.simulated_reads import format_fastq, sample_molecules

GENOME = load_starter()[HUMAN].sequence
COX1 = GENOME[GENOME.index(b"ATGTTCGCCGACCGTTGA") :][:1500]


@pytest.fixture(scope="module")
def bait():
    return build_bait_table(
        Sequences.from_bytes([GENOME, b"CA" * 500, load_starter()[MOUSE].sequence])
    )


def count_hits(bait, reads):
    sequences = Sequences.from_bytes(reads)
    return count_bait_hits(bait, sequences.bases, sequences.starts, sequences.ends)[0]


def test_hits_are_invariant_to_strand_and_case(bait):
    reads = sample_molecules(GENOME, 2, 100)
    assert np.mean(count_hits(bait, reads) > 0) > 0.99
    assert list(count_hits(bait, [reverse_complement(read).lower() for read in reads])) == list(
        count_hits(bait, reads)
    )


def test_gene_has_hits_with_every_third_base_substituted(bait):
    mutated = bytearray(COX1)
    mutated[2::3] = COX1[2::3].translate(bytes.maketrans(b"ACGT", b"GTAC"))
    assert count_hits(bait, sample_molecules(bytes(mutated), 5, 100, is_circular=False)).min() > 10


def test_random_dna_and_repeats_rarely_have_hits(bait):
    assert np.mean(count_hits(bait, sample_molecules(generate_dna(300_000), 1, 150)) > 0) < 0.005
    assert not count_hits(bait, [b"CA" * 75, b"G" * 150, b"N" * 150, b"ACGT", b""]).any()


def test_bait_table_is_invariant_to_order_and_duplicates(bait):
    rebuilt = build_bait_table(
        Sequences.from_bytes([load_starter()[MOUSE].sequence, GENOME, GENOME, b"CA" * 500])
    )
    assert np.array_equal(rebuilt, bait)


def test_sample_is_bounded_unbiased_and_invariant_to_order(bait, save, monkeypatch):
    monkeypatch.setattr(recruit, "MAX_RECRUITED_BASES", 150_000)
    monkeypatch.setattr("placer.io.reads.CHUNK_BYTES", 100_000)
    reads = sample_molecules(GENOME, 30, 100) + [COX1[:100]] * 5000
    records = [b"@r" + record for record in format_fastq(reads).split(b"@r")[1:]]
    samples = []
    for order, threads in ((records, 1), (records[::-1], 2)):
        recruited, total = recruit_reads(read_mates([str(save(b"".join(order)))]), bait, threads)
        is_duplicate = (recruited.bases.reshape(-1, 100) == np.frombuffer(COX1[:100], "u1")).all(
            axis=1
        )
        assert total == len(reads)
        assert 140_000 < len(recruited.bases) <= 150_000
        assert is_duplicate.mean() < 0.3
        assert np.sum(1 / recruited.inclusion_probabilities[is_duplicate]) == pytest.approx(
            5000, rel=0.15
        )
        assert np.sum(1 / recruited.inclusion_probabilities[~is_duplicate]) == pytest.approx(
            total - 5000, rel=0.15
        )
        samples.append(recruited.bases.tobytes())
    assert samples[0] == samples[1]
