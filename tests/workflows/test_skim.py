import gzip
import json
import re

import numpy as np
import pytest

import placer
from placer.classify.decoys import DECOY_FILE
from placer.sequence.encoding import reverse_complement
from placer.workflows import skim as skim_module
from scripts.dataset import load_records
from tests.references import build_reference
from tests.sequences import (
    GREEN_TURTLE,
    HUMAN,
    MOUSE,
    generate_dna,
    load_example,
    load_starter,
    mutate_sequence,
)
from tests.simulated_reads import (
    ADAPTER,
    add_read_errors,
    deaminate_molecule,
    format_fastq,
    format_interleaved_fastq,
    sample_molecules,
    simulate_read_pairs,
)

TURTLE = load_example("new_genus").sequence
HUMAN_GENOME, MOUSE_GENOME = load_starter()[HUMAN].sequence, load_starter()[MOUSE].sequence
NUCLEAR_PAIRS = simulate_read_pairs(generate_dna(100_000, at_fraction=0.6), 2)


@pytest.fixture(scope="module")
def skim(save, reference):
    return lambda content, **options: list(
        placer.skim(save(content, "sample.fq"), reference, threads=1, **options)
    )


def get_called_names(result):
    return {call.name for call in result.lineage}


def compute_kmer_accuracy(result, genome):
    """Return the fraction of the unambiguous 25-mers of ``result`` that occur in ``genome``."""
    both_strands = b" ".join([genome * 2, reverse_complement(genome * 2)])
    true_kmers = {both_strands[start : start + 25] for start in range(len(both_strands))}
    kmers = [result.sequence[start : start + 25] for start in range(len(result.sequence) - 24)]
    return np.mean([kmer in true_kmers for kmer in kmers if b"N" not in kmer])


def test_new_genus_is_assembled_and_called_like_its_genome(skim, reference):
    reads = simulate_read_pairs(TURTLE, 20)
    (result,) = skim(format_interleaved_fastq(NUCLEAR_PAIRS + reads))
    (expected,) = placer.place(placer.Genome("whole", TURTLE), reference)
    assert (result.query, get_called_names(result)) == ("sample", get_called_names(expected))
    assert len(result.sequence) == len(TURTLE)
    assert compute_kmer_accuracy(result, TURTLE) == 1
    assert result.support.reads == pytest.approx(2 * len(reads), rel=0.03)
    assert result.support.depth == pytest.approx(20, rel=0.05)
    assert np.mean(result.support.profile) == pytest.approx(result.support.depth, rel=0.01)


def test_rearranged_genes_appear_once_in_consensus(skim):
    genome = (
        MOUSE_GENOME[:3000]
        + MOUSE_GENOME[9000:12_000]
        + reverse_complement(MOUSE_GENOME[3000:9000])
        + MOUSE_GENOME[12_000:]
    )
    (result,) = skim(format_interleaved_fastq(simulate_read_pairs(genome, 25)))
    assert len(result.sequence.replace(b"N", b"")) == pytest.approx(len(genome), abs=20)
    assert compute_kmer_accuracy(result, genome) > 0.999


def test_unspanned_repeat_is_masked(skim):
    genome = MOUSE_GENOME[:15_800] + generate_dna(130, 3) * 5 + MOUSE_GENOME[15_800:]
    (result,) = skim(format_interleaved_fastq(simulate_read_pairs(genome, 25)))
    segments = re.split(b"N+", result.sequence)
    assert all(segment in genome * 2 for segment in segments)
    assert sum(map(len, segments)) > len(MOUSE_GENOME)


def test_low_depth_leaves_gaps_and_adds_note(skim):
    (result,) = skim(format_interleaved_fastq(NUCLEAR_PAIRS + simulate_read_pairs(TURTLE, 0.5)))
    assert result.partial
    assert 0.5 < result.sequence.count(b"N") / len(result.sequence) < 0.75
    assert any(note.startswith("Too few reads") for note in result.notes)


@pytest.mark.parametrize(("main_depth", "second_depth"), [(38, 2), (12, 10)])
def test_mixture_yields_fraction_and_consensus_of_each_organism(skim, main_depth, second_depth):
    first, other = skim(
        format_interleaved_fastq(
            NUCLEAR_PAIRS
            + simulate_read_pairs(TURTLE, main_depth)
            + simulate_read_pairs(HUMAN_GENOME, second_depth)
        )
    )
    assert "Cheloniidae" in get_called_names(first)
    assert other.neighbours[0].accession == HUMAN
    assert other.support.share == pytest.approx(
        second_depth / (main_depth + second_depth), abs=0.01
    )
    assert other.support.depth == pytest.approx(second_depth, rel=0.1)
    assert compute_kmer_accuracy(first, TURTLE) == 1
    assert compute_kmer_accuracy(other, HUMAN_GENOME) > 0.93


@pytest.fixture(scope="module")
def real_data(shared_data, tmp_path_factory):
    """Return a reference of a few clades, and genomes that it lacks, keyed by genus."""
    clades = {"Primates", "Rodentia", "Cnidaria", "Porifera"}
    included = [
        record
        for record in load_records(shared_data)
        if clades & {taxon.name for taxon in record.lineage}
    ]
    excluded = load_records(shared_data, "specimens") + load_records(shared_data, "later")
    return build_reference(tmp_path_factory.mktemp("real"), included), {
        record.get_name("genus"): record.sequence for record in excluded
    }


def test_equally_abundant_relatives_give_no_chimera(real_data, save):
    reference, genomes = real_data
    first, second = genomes["Scarturus"], genomes["Furipterus"]
    sample = save(
        format_interleaved_fastq(
            simulate_read_pairs(first, 30, 2) + simulate_read_pairs(second, 30, 3)
        ),
        "sample.fq",
    )
    results = list(placer.skim(sample, reference, threads=1))
    assert [result.support.share for result in results] == pytest.approx([0.5, 0.5], abs=0.04)
    for genome in (first, second):
        assert max(compute_kmer_accuracy(result, genome) for result in results) > 0.99


@pytest.mark.parametrize("genus", ["Rosacea", "Gymnopraia", "Cordagalma"])
def test_distant_organism_is_not_merged_into_contaminant(real_data, save, genus):
    reference, genomes = real_data
    sample = save(
        format_interleaved_fastq(
            simulate_read_pairs(genomes[genus], 38) + simulate_read_pairs(HUMAN_GENOME, 2)
        ),
        "sample.fq",
    )
    results = list(placer.skim(sample, reference, threads=1))
    (human,) = [result for result in results if "Primates" in get_called_names(result)]
    assert compute_kmer_accuracy(human, HUMAN_GENOME) > 0.93
    assert human.support.depth == pytest.approx(2, rel=0.2)
    assert results[0] is not human or any("contaminant" in note for note in human.notes)


def test_two_species_of_one_family_are_separated(skim):
    green = load_starter()[GREEN_TURTLE].sequence
    first, other = skim(
        format_interleaved_fastq(simulate_read_pairs(green, 20) + simulate_read_pairs(TURTLE, 6))
    )
    assert compute_kmer_accuracy(first, green) == 1
    assert compute_kmer_accuracy(other, TURTLE) > 0.95


@pytest.mark.parametrize("length", [3000, 16_000])
def test_numt_is_not_reported_as_organism(skim, length):
    numt = (
        generate_dna(1000, 1) + mutate_sequence(MOUSE_GENOME[:length], 0.1) + generate_dna(1000, 2)
    )
    (result,) = skim(
        format_interleaved_fastq(
            simulate_read_pairs(MOUSE_GENOME, 20) + simulate_read_pairs(numt, 4, is_circular=False)
        )
    )
    assert compute_kmer_accuracy(result, MOUSE_GENOME) == 1
    assert any("nuclear copies" in note for note in result.notes)


def test_incomplete_divergent_numt_is_not_reported_as_organism(skim):
    green = load_starter()[GREEN_TURTLE].sequence
    (result,) = skim(
        format_interleaved_fastq(simulate_read_pairs(green, 10) + simulate_read_pairs(TURTLE, 0.4))
    )
    assert compute_kmer_accuracy(result, green) > 0.95


def test_capture_reads_are_reported_as_organism(skim):
    patches = [MOUSE_GENOME[start : start + 300] for start in range(0, 16_000, 900)]
    reads = [
        read for patch in patches for read in sample_molecules(patch, 30, 100, is_circular=False)
    ]
    (result,) = skim(format_fastq(reads))
    assert result.neighbours[0].accession == MOUSE
    assert not any("PCR" in note for note in result.notes)


def test_isolated_numt_is_not_reported_as_amplicon(skim):
    numt = (
        generate_dna(1000, 1)
        + mutate_sequence(MOUSE_GENOME[5000:8000], 0.05)
        + generate_dna(1000, 2)
    )
    (unplaced,) = skim(
        format_interleaved_fastq(NUCLEAR_PAIRS + simulate_read_pairs(numt, 10, is_circular=False))
    )
    assert (unplaced.status, unplaced.support) == ("unplaced", None)
    (amplicon,) = skim(
        format_interleaved_fastq(
            [(MOUSE_GENOME[5400:5650], reverse_complement(MOUSE_GENOME[5600:5850]))] * 100
        )
    )
    assert amplicon.neighbours[0].accession == MOUSE
    assert amplicon.sequence.strip(b"N") == MOUSE_GENOME[5400:5850]


def test_plastid_is_rejected_despite_plastid_insert_in_reference(tmp_path):
    plastome = max((decoy.sequence for decoy in placer.read_genomes(DECOY_FILE)), key=len)[:30_000]
    mitogenome = generate_dna(210_000)
    (tmp_path / "maize.fasta").write_bytes(b">X1 Zea mays\n" + mitogenome + plastome)
    placer.build_db(tmp_path / "maize.fasta", tmp_path / "db", no_map=True)
    plastid = simulate_read_pairs(mutate_sequence(plastome, 0.03), 10)
    (tmp_path / "leaf.fq").write_bytes(
        format_interleaved_fastq(
            plastid + simulate_read_pairs(mutate_sequence(mitogenome, 0.02), 1)
        )
    )
    (tmp_path / "plastid.fq").write_bytes(format_interleaved_fastq(plastid))
    leaf, unplaced = placer.skim(sorted(tmp_path.glob("*.fq")), tmp_path / "db")
    assert leaf.support.depth == pytest.approx(0.8, abs=0.15)
    assert unplaced.support is None
    assert "plastids" in unplaced.verdict


def test_pcr_duplicates_of_one_molecule_are_not_reported_as_organism(skim):
    (result,) = skim(
        format_interleaved_fastq(
            simulate_read_pairs(MOUSE_GENOME, 5) + simulate_read_pairs(HUMAN_GENOME, 1)[:1] * 300
        )
    )
    assert result.neighbours[0].accession == MOUSE
    assert compute_kmer_accuracy(result, MOUSE_GENOME) > 0.99


def test_damage_and_adapters_do_not_lower_identity(skim):
    rng = np.random.default_rng(0)
    reads = [
        (deaminate_molecule(molecule, rng) + ADAPTER)[:100]
        for molecule in sample_molecules(MOUSE_GENOME, 2, 55)
    ]
    (result,) = skim(format_fastq(reads * 3))
    assert result.neighbours[0].identity > 99.8
    assert any("ancient DNA" in note for note in result.notes)


def test_low_quality_bases_are_masked(skim):
    reads = [
        mutate_sequence(molecule, 0.1, seed)
        for seed, molecule in enumerate(sample_molecules(MOUSE_GENOME, 1, 150, 1))
    ]
    (result,) = skim(
        format_fastq(sample_molecules(MOUSE_GENOME, 1, 150)) + format_fastq(reads, quality=b"+")
    )
    assert result.sequence.count(b"N") > 0.2 * len(MOUSE_GENOME)
    assert compute_kmer_accuracy(result, MOUSE_GENOME) > 0.9


@pytest.mark.parametrize(("error_rate", "min_accuracy"), [(0.002, 0.999), (0.1, 0.97)])
def test_long_reads_without_qualities_are_assembled(skim, error_rate, min_accuracy):
    rng = np.random.default_rng(0)
    reads = sample_molecules(TURTLE, 20, 6000) + sample_molecules(generate_dna(100_000), 1, 6000)
    (result,) = skim(
        b"".join(b">r\n%s\n" % add_read_errors(read, error_rate, rng) for read in reads)
    )
    assert "Cheloniidae" in get_called_names(result)
    assert result.sequence.count(b"N") < 100
    assert compute_kmer_accuracy(result, TURTLE) > min_accuracy


@pytest.mark.parametrize(
    ("fragments", "expected_text"),
    [
        ([], "no reads"),
        (NUCLEAR_PAIRS, "None of"),
        (NUCLEAR_PAIRS + simulate_read_pairs(HUMAN_GENOME, 1)[:1], "Too few reads"),
    ],
    ids=range(3),
)
def test_empty_result_states_reason(skim, fragments, expected_text):
    (result,) = skim(format_interleaved_fastq(fragments))
    assert (result.status, result.lineage) == ("unplaced", ())
    assert expected_text in result.verdict


def test_result_is_invariant_to_read_order(skim):
    records = format_fastq(sample_molecules(TURTLE, 3, 150)).split(b"@r")[1:]
    assert skim(b"@r".join([b"", *records])) == skim(b"@r".join([b"", *records[::-1]]))


def test_bait_is_cached_and_rebuilt_when_corrupt(skim, tmp_path, monkeypatch):
    monkeypatch.setattr(skim_module, "_MIN_BASES_TO_CACHE_BAIT", 0)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    reads = format_fastq(sample_molecules(MOUSE_GENOME, 0.3, 150))
    expected = skim(reads)
    (cache_path,) = tmp_path.rglob("*.npz")
    intact = cache_path.read_bytes()
    for corrupt in (intact[:1000], intact[:1000] + bytes(10**6) + intact[1000 + 10**6 :]):
        cache_path.write_bytes(corrupt)
        assert skim(reads) == expected
        assert cache_path.read_bytes()[1000:-1000] == intact[1000:-1000]
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache_path))
    assert skim(reads) == expected


def test_command_processes_every_readable_sample(cli, tmp_path):
    directory, fasta, page = (
        tmp_path / "run",
        tmp_path / "consensus.fasta",
        tmp_path / "report.html",
    )
    directory.mkdir()
    for mate, reads in enumerate(
        zip(
            *simulate_read_pairs(MOUSE_GENOME, 8) + simulate_read_pairs(HUMAN_GENOME, 2),
            strict=True,
        ),
        1,
    ):
        (directory / f"b_R{mate}.fastq.gz").write_bytes(gzip.compress(format_fastq(reads)))
        (directory / f"a_R{mate}.fastq").write_bytes(format_fastq(reads[mate:]))
    piped = format_fastq(sample_molecules(TURTLE, 2, 150))
    options = ("--format", "json", "--consensus", fasta, "--html", page, "--threads", 2)
    run = cli("skim", directory, "-", *options, stdin=piped)
    results = json.loads(run.out)["results"]
    assert run.status == 1
    assert [(result["query"], result["status"]) for result in results] == [
        ("a", "failed"),
        *[("b", "placed")] * 2,
        ("stdin", "placed"),
    ]
    assert "but its mate" in results[0]["verdict"]
    assert [round(result["share"], 1) for result in results[1:]] == [0.8, 0.2, 1]
    assert f"Sample b: {directory}/b_R1.fastq.gz + {directory}/b_R2.fastq.gz" in run.err
    assert [genome.id for genome in placer.read_genomes(fasta)] == ["b", "b_2", "stdin"]
    assert "Mus musculus" in page.read_text("utf-8")
    assert cli("skim", directory, "--consensus", directory / "a_R1.fastq").status == 2


@pytest.mark.parametrize("option", [{"top": 0}, {"min_confidence": 2}, {"threads": 0}])
def test_invalid_option_raises_before_reading(reference, option):
    with pytest.raises(placer.UsageError):
        placer.skim([], reference, **option)
