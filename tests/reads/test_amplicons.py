"""Merging, dereplication, recognition and denoising of amplicon reads."""

import numpy as np
import pytest

from placer.align.edit_distance import compute_edit_distances
from placer.io.reads import read_mates
from placer.reads import dereplicate
from placer.reads.amplicon_loci import is_amplicon_library
from placer.reads.denoise import infer_haplotypes
from placer.reads.dereplicate import dereplicate_fragments
from placer.reads.merge_pairs import MATE_SPACER, extract_fragments
from placer.sequence.encoding import reverse_complement
from tests.sequences import generate_dna, mutate_sequence
from tests.simulated_reads import (
    ADAPTER,
    add_read_errors,
    format_interleaved_fastq,
    sample_molecules,
)

FORWARD_PRIMER, REVERSE_PRIMER = b"GGTCAACAAATCATAAAGATATTGG", b"TAAACTTCAGGGTGACCAAAAAATCA"


def normalize_strand(sequence):
    return min(sequence, reverse_complement(sequence))


def denoise_reads(reads):
    unique_reads, _ = dereplicate_fragments([reads])
    haplotypes = infer_haplotypes(unique_reads)
    return {normalize_strand(bases): count for bases, count in haplotypes.items()}


@pytest.mark.parametrize("length", [60, 149, 150, 151, 280, 400])
def test_mates_give_the_insert(save, length):
    insert = generate_dna(length, length)
    pair = [(strand + ADAPTER)[:150] for strand in (insert, reverse_complement(insert))]
    (mates,) = read_mates([str(save(format_interleaved_fastq([pair]), "pair.fq"))])
    expected = insert if length < 300 else insert[:150] + MATE_SPACER + insert[-150:]
    assert extract_fragments(mates) == [expected]


def test_base_of_higher_quality_wins_in_overlap(save):
    insert = generate_dna(100)
    mates = (
        (insert[:10] + b"N" + insert[11:], b"F" * 10 + b"#" + b"F" * 89),
        (reverse_complement(insert[:70] + b"N" + insert[71:]), b"F" * 29 + b"#" + b"F" * 70),
    )
    path = save(b"".join(b"@r\n%s\n+\n%s\n" % mate for mate in mates), "pair.fq")
    assert extract_fragments(*read_mates([str(path)])) == [insert]


def test_sampling_bounds_sequences_and_preserves_weights(monkeypatch):
    monkeypatch.setattr(dereplicate, "MAX_UNIQUE_SEQUENCES", 500)
    abundant = generate_dna(60)
    batches = [
        [abundant] * 100 + [b"ACGT"] + [b"%060d" % (batch * 400 + index) for index in range(400)]
        for batch in range(20)
    ]
    reads, total = dereplicate_fragments(batches)
    assert (total, len(reads)) == (20 * 501, 500)
    assert (reads.sequences[0], reads.weights[0]) == (abundant, 2000)
    assert reads.weights[1:].sum() == pytest.approx(8000, rel=0.15)


@pytest.mark.parametrize("genome_length", [6000, 16_000])
@pytest.mark.parametrize("read_length", [60, 150, 500, 5000])
@pytest.mark.parametrize("read_count", [10, 100, 3000])
def test_shotgun_reads_are_not_amplicons(genome_length, read_length, read_count):
    genome = generate_dna(genome_length, at_fraction=0.75)
    reads = sample_molecules(genome, read_count * read_length / genome_length, read_length)
    assert not is_amplicon_library(reads)
    assert not is_amplicon_library([ADAPTER[:60] + read for read in reads if read_length >= 500])


@pytest.mark.parametrize(
    ("error_rate", "length", "max_edits"), [(0.002, 70, 0), (0.002, 3000, 0), (0.07, 650, 1)]
)
def test_mixture_gives_inserts_and_counts(error_rate, length, max_edits):
    rng = np.random.default_rng(0)
    first = generate_dna(length)
    counts = {first: 80, mutate_sequence(first, 0.05): 40, mutate_sequence(first, 0.15, 1): 20}
    amplicons = [
        generate_dna(6, index)
        + FORWARD_PRIMER
        + insert
        + reverse_complement(REVERSE_PRIMER)
        + generate_dna(6, 1000 + index)
        for index, insert in enumerate(np.repeat(list(counts), list(counts.values())).tolist())
    ]
    reads = [
        add_read_errors(reverse_complement(bases) if index % 2 else bases, error_rate, rng)
        for index, bases in enumerate(amplicons)
    ]
    assert is_amplicon_library(reads)
    haplotypes = denoise_reads(reads)
    assert list(haplotypes.values()) == pytest.approx(list(counts.values()), abs=2)
    edit_counts = compute_edit_distances(list(haplotypes), list(map(normalize_strand, counts)))
    assert edit_counts.diagonal().max() <= max_edits
    assert denoise_reads(reads[::-1]) == haplotypes


@pytest.mark.parametrize(("minor_count", "haplotype_count"), [(5, 1), (40, 2)])
def test_single_substitution_is_a_haplotype_only_if_abundant(minor_count, haplotype_count):
    major = generate_dna(100)
    haplotypes = denoise_reads([major] * 100 + [mutate_sequence(major, 0.01)] * minor_count)
    assert (len(haplotypes), sum(haplotypes.values())) == (haplotype_count, 100 + minor_count)
