"""Reading, trimming, pairing and merging Sanger traces."""

import json

import pytest

from placer import audit, place
from placer.io.sequences import read_genomes
from placer.io.trace_names import pair_trace_names
from placer.sequence.encoding import reverse_complement
from placer.sequence.traces import Pairing
from scripts.benchmarks.abif import encode_abif, simulate_signal
from tests.references import COI, get_matched_species, load_species_genomes
from tests.sequences import generate_dna, mutate_sequence

BARCODE = load_species_genomes()["Caretta caretta"].sequence[COI]
REVERSE = reverse_complement(BARCODE)
FAILED = encode_abif(generate_dna(600), [8] * 600)


def encode_read(bases, phred=50):
    """Return a trace of ``bases`` between 20 and 80 random calls of low quality."""
    calls = generate_dna(20, seed=3) + bases + generate_dna(80, seed=4)
    return encode_abif(calls, [6] * 20 + [phred] * len(bases) + [6] * 80)


@pytest.fixture
def write_pair(tmp_path):
    def write_files(forward, reverse):
        paths = [tmp_path / "S12F_A01_015.ab1", tmp_path / "S12R_B01_013.ab1"]
        for path, content in zip(paths, (forward, reverse), strict=True):
            path.write_bytes(content)
        return paths

    return write_files


@pytest.mark.parametrize(
    ("forward", "reverse", "sample"),
    [
        ("S12F_A01_015", "S12R_B01_013", "S12"),
        ("Achl_006-09_1_F", "Achl_006-09_2_R", "Achl_006-09"),
        ("A01_F", "A01_R", "A01"),
        ("A01_bee7_LCO1490", "B01_bee7_HCO2198", "bee7"),
        ("cod-FishF1_C03_2024-05-01", "cod-FishR1_D03_2024-05-02", "cod"),
        ("FR_3.forward", "FR_3.reverse", "FR_3"),
        ("S1_F_COI", "S1_R_COI", "S1_COI"),
        ("clone4-M13F", "clone4-M13R", "clone4"),
    ],
)
def test_names_are_paired(forward, reverse, sample):
    assert pair_trace_names([reverse, "other_F", forward], [""] * 3) == [(2, 0, sample)]


@pytest.mark.parametrize(
    "names",
    [
        ["S1_F", "S2_R"],
        ["A01_F", "B01_R"],
        ["S1_LCO", "S1_16Sbr"],
        ["S1F_A01", "S1F_C01", "S1R_B01"],
    ],
)
def test_other_names_are_not_paired(names):
    assert pair_trace_names(names, [""] * len(names)) == []


def test_a_trace_is_trimmed_by_quality(reference, save):
    (placement,) = place(save(encode_read(BARCODE), "turtle_F.ab1"), reference)
    assert (placement.query, placement.trimmed) == ("turtle_F", (21, 20 + len(BARCODE)))
    assert get_matched_species(placement) == ["Caretta caretta"]
    assert placement.trace.qualities[19:21] == bytes([6, 50])


def test_the_better_read_decides_substitutions_and_indels(write_pair):
    faulty = mutate_sequence(REVERSE[:300], 0.01, seed=2) + b"G" + REVERSE[300:350] + REVERSE[351:]
    (genome,) = read_genomes(write_pair(encode_read(BARCODE, 55), encode_read(faulty[:500], 25)))
    assert (genome.id, genome.sequence) == ("S12", BARCODE)
    assert len(genome.trace.qualities) == len(BARCODE)


@pytest.mark.parametrize(
    ("forward", "reverse", "pairing"),
    [
        (encode_read(BARCODE[:400]), encode_read(REVERSE[:400]), Pairing.MERGED),
        (encode_read(BARCODE[:250]), encode_read(REVERSE[:250]), Pairing.DISJOINT),
        (FAILED, encode_read(REVERSE), Pairing.ONE_FAILED),
    ],
    ids=["overlap", "no overlap", "failed"],
)
def test_a_pair_gives_one_result(reference, write_pair, forward, reverse, pairing):
    paths = write_pair(forward, reverse)
    (placement,), (finding,) = place(paths, reference), audit(paths, db=reference)
    assert (placement.query, placement.trace.pairing, placement.flags) == ("S12", pairing, ())
    assert get_matched_species(placement) == ["Caretta caretta"]
    assert all(path.stem in placement.notes[0] and path.stem in finding.evidence for path in paths)


def test_reads_of_different_templates_are_not_merged(write_pair):
    paths = write_pair(encode_read(BARCODE), encode_read(mutate_sequence(REVERSE, 0.1)))
    assert [genome.trace.pairing for genome in read_genomes(paths)] == [Pairing.DISCORDANT] * 2


def test_failed_traces_are_flagged(cli, write_pair):
    _, output, _ = cli("place", *write_pair(FAILED, FAILED), "--format", "json")
    (result,) = json.loads(output)["results"]
    assert (result["status"], result["flags"]) == ("failed", ["low_quality"])
    assert result["verdict"].startswith("Failed trace")
    assert "trace" not in result


@pytest.mark.parametrize(("fraction", "expected"), [(0.4, b"R"), (0.05, b"A")])
def test_double_peaks_become_iupac_codes(write_pair, fraction, expected):
    major, minor = (BARCODE[:300] + base + BARCODE[301:] for base in (b"A", b"G"))

    def encode_mixture(first, second):
        signal = (1 - fraction) * simulate_signal(first) + fraction * simulate_signal(second)
        return encode_abif(first, [40] * len(first), signal)

    reverse = encode_mixture(reverse_complement(major), reverse_complement(minor))
    (genome,) = read_genomes(write_pair(encode_mixture(major, minor), reverse))
    assert genome.sequence == BARCODE[:300] + expected + BARCODE[301:]


def test_a_truncated_file_names_its_format(read):
    (item,) = read(encode_read(BARCODE)[:200], "cut.ab1")
    assert "this AB1 file cannot be read" in item.reason


def test_real_pairs_are_merged(shared_data):
    genomes = list(read_genomes(shared_data / "traces"))
    assert [genome.trace.pairing for genome in genomes] == [Pairing.MERGED] * 13
    assert min(len(genome.sequence) for genome in genomes) > 600
