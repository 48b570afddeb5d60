"""skim on amplicon reads, and on shotgun reads that are shallow, unscored or evenly mixed."""

import json

import numpy as np
import pytest

import placer
from placer.sequence.encoding import reverse_complement
from tests.sequences import HUMAN, MOUSE, generate_dna, load_starter, mutate_sequence
from tests.simulated_reads import (
    add_read_errors,
    format_fastq,
    format_interleaved_fastq,
    sample_molecules,
    simulate_read_pairs,
)

MOUSE_GENOME = load_starter()[MOUSE].sequence
HUMAN_COI, MOUSE_COI = load_starter()[HUMAN].sequence[5951:6609], MOUSE_GENOME[5375:6033]


@pytest.fixture(scope="module")
def skim(save, reference):
    return lambda content, **options: list(
        placer.skim(save(content, "sample.fq"), reference, threads=1, **options)
    )


def test_every_read_is_in_a_result_or_unassigned(cli, tmp_path):
    # Seed 1 creates no stop codon, which would put the variant in a separate, flagged result.
    variant = mutate_sequence(MOUSE_COI, 0.005, seed=1)
    chimera = MOUSE_COI[:300] + HUMAN_COI[300:]
    counts = {MOUSE_COI: 60, variant: 20, HUMAN_COI: 30, chimera: 5, generate_dna(400): 10}
    reads = [bases for bases, count in counts.items() for _ in range(count)]
    reads += [b"ACGT" * 5, generate_dna(600, 9)]
    sample, fasta, checklist = (tmp_path / name for name in ("pond.fq", "out.fasta", "list.txt"))
    sample.write_bytes(format_fastq(map(reverse_complement, reads)))
    checklist.write_text("Mus musculus\n")
    run = cli("skim", sample, "--format", "json", "--consensus", fasta, "--checklist", checklist)
    mouse, human, *others = results = json.loads(run.out)["results"]
    assert {(result["library"], result["sample_reads"]) for result in results} == {
        ("amplicon", 127)
    }
    assert [(item["sequence"].encode(), item["reads"]) for item in mouse["haplotypes"]] == [
        (MOUSE_COI, 60),
        (variant, 20),
    ]
    assert (mouse["reads"], mouse["share"], human["reads"]) == (80, 80 / 125, 30)
    assert [
        (match["species"], match["listed"]) for match in mouse["matches"] + human["matches"]
    ] == [("Mus musculus", True), ("Homo sapiens", False)]
    assert [(item["status"], item["flags"], item["reads"]) for item in others] == [
        ("unplaced", [], 10),
        ("unplaced", ["chimera"], 5),
    ]
    assert "2 of them fit no haplotype" in mouse["notes"][0]
    assert len(list(placer.read_genomes(fasta))) == 5


@pytest.mark.parametrize("has_random_tails", [False, True])
def test_nanopore_tails_are_removed(skim, has_random_tails):
    rng = np.random.default_rng(0)
    reads = [
        add_read_errors(generate_dna(80, seed) + MOUSE_COI + generate_dna(80, 99 + seed), 0.04, rng)
        for seed in range(1, 13)
        for seed in [seed if has_random_tails else 1]
    ]
    (result,) = skim(format_fastq(reads[:6] + list(map(reverse_complement, reads[6:]))))
    assert (result.call.name, result.support.reads) == ("Mus musculus", 12)
    assert len(result.sequence) == pytest.approx(len(MOUSE_COI), abs=12)


def test_mates_that_do_not_overlap_are_classified(skim):
    pairs = [(MOUSE_COI[:150], reverse_complement(MOUSE_COI)[:150])] * 20
    (result,) = skim(format_interleaved_fastq(pairs))
    assert (result.neighbours[0].accession, result.neighbours[0].identity) == (MOUSE, 100)
    assert (result.support.reads, result.sample_reads) == (20, 20)


def test_library_option_overrides_recognition(skim):
    (result,) = skim(format_fastq([MOUSE_COI] * 2), library="amplicon")
    assert (result.status, result.library, result.sample_reads) == ("unplaced", "amplicon", 2)
    (result,) = skim(format_fastq([MOUSE_COI] * 40), library="shotgun")
    assert (result.library, result.neighbours[0].accession) == ("shotgun", MOUSE)
    with pytest.raises(placer.UsageError, match="library"):
        skim(b"", library="pcr")


def test_shallow_contiguous_reads_are_identified(skim):
    reads = [MOUSE_GENOME[start : start + 150] for start in range(5000, 6680, 70)]
    (result,) = skim(format_fastq(reads))
    assert (result.library, result.call.name) == ("shotgun", "Mus musculus")


@pytest.mark.parametrize("length", [150, 2000])
def test_constant_quality_1_is_a_placeholder_and_2_is_not(skim, length):
    reads = sample_molecules(MOUSE_GENOME, 0.5, length)
    (result,) = skim(format_fastq(reads, quality=b'"'))
    assert (result.call.name, result.neighbours[0].identity) == ("Mus musculus", 100)
    (result,) = skim(format_fastq(reads, quality=b"#"))
    assert result.status == "unplaced"
    assert "too low in quality" in result.verdict


def test_even_mixture_has_no_consensus_with_bases_of_both(skim):
    first, second = MOUSE_GENOME, bytearray(load_starter()[HUMAN].sequence)
    second[6576:7376] = first[6000:6800]
    results = skim(
        format_interleaved_fastq(
            simulate_read_pairs(first, 12) + simulate_read_pairs(bytes(second), 12, 1)
        )
    )
    assert len(results) == 2
    for result in results:
        windows = [result.sequence[start : start + 40] for start in range(0, 16_000, 40)]
        origins = [(window in first, window in second) for window in windows if b"N" not in window]
        assert min(origins.count((True, False)), origins.count((False, True))) <= 2


def test_simulated_coi_mixtures(skim_case):
    results = skim_case("amplicon-mixture")
    counts = [item.reads for result in results for item in result.support.haplotypes]
    assert counts == [150, 150, 285, 15]
    assert not any("ancient" in note for result in results for note in result.notes)


def test_coinfection_gives_two_haplotypes(skim_case):
    supports = [result.support for result in skim_case("coinfection")]
    assert [item.reads for support in supports for item in support.haplotypes] == [50, 50]


@pytest.fixture
def skim_case(shared_data, reference):
    return lambda name: list(placer.skim(shared_data.parent / "cases" / name, reference, threads=1))
