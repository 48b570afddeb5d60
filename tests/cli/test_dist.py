import csv
import io
import re
import shutil
import subprocess

import numpy as np
import pytest

from placer.builder.open_database import open_reference
from placer.errors import UsageError
from placer.maps.cgr import compute_cgr
from placer.maps.dssim import compute_dssim
from placer.sequence.records import Genome
from placer.workflows import dist as dist_module
from placer.workflows.dist import distances
from tests.store.synthetic import build_database, reverse_genome, simulate_genomes, write_inputs

GENOMES = simulate_genomes(2, 1, 3, length=2000)


def parse_matrix(text):
    header, *rows = csv.reader(io.StringIO(text), delimiter="\t")
    assert header[1:] == [row[0] for row in rows]
    return header[1:], np.array([row[1:] for row in rows], float)


def compute_expected_matrix(genomes, k=9):
    images = np.array([compute_cgr(genome.sequence, k) for genome in genomes])
    return pytest.approx(compute_dssim(images, images), abs=1e-6)


def test_matrix_is_square_and_in_input_order(cli, tmp_path):
    result = cli("dist", write_inputs(tmp_path, GENOMES)[0], "-k", 7)
    ids, matrix = parse_matrix(result.out)
    assert (result.status, ids) == (0, [genome.id for genome in GENOMES])
    assert matrix == compute_expected_matrix(GENOMES, 7)


def test_reverse_strand_genome_is_oriented_unless_strand_is_as_given(cli, tmp_path):
    mixed_strands = [reverse_genome(GENOMES[0]), *GENOMES[1:]]
    fasta = write_inputs(tmp_path, mixed_strands)[0]
    result = cli("dist", fasta)
    assert parse_matrix(result.out)[1] == compute_expected_matrix(GENOMES)
    assert GENOMES[0].id in result.err
    assert parse_matrix(cli("dist", fasta, "--strand", "as-given").out)[
        1
    ] == compute_expected_matrix(mixed_strands)


def test_distances_equal_database_matrix_in_any_order(tmp_path):
    opposite_strands = [GENOMES[0], reverse_genome(GENOMES[1])]
    stored = open_reference(build_database(tmp_path / "db", opposite_strands, k=9).path).matrix
    assert np.array_equal(distances(opposite_strands).matrix, stored)
    assert np.array_equal(distances(opposite_strands[::-1], threads=1).matrix, stored)


@pytest.fixture
def unusual_ids_fasta(tmp_path):
    names = ["a(1)", "a_1_", "a_1__2", "a_long_name:x", "NC_012920.1", "tortue_luth_é"]
    return write_inputs(
        tmp_path, [Genome(n, g.sequence) for n, g in zip(names, GENOMES, strict=True)]
    )[0]


@pytest.mark.parametrize(
    ("format", "expected_last_names"),
    [
        ("phylip", ["a_long_n~4", "NC_012920", "tortue_l~6"]),
        ("phylip-relaxed", ["a_long_name_x", "NC_012920.1", "tortue_luth_é"]),
    ],
)
def test_phylip_names_are_unique(cli, unusual_ids_fasta, format, expected_last_names):
    result = cli("dist", unusual_ids_fasta, "--format", format)
    (count,), *rows = (line.split() for line in result.out.splitlines())
    assert (count, [row[0] for row in rows]) == (
        "6",
        ["a_1_", "a_1__3", "a_1__2", *expected_last_names],
    )
    assert np.array([row[1:] for row in rows], float) == compute_expected_matrix(GENOMES)
    assert ("a_long_name:x is a_long_n~4" in result.err) == (format == "phylip")


@pytest.mark.skipif(not shutil.which("phylip"), reason="PHYLIP is not installed")
def test_phylip_neighbor_parses_every_name(cli, unusual_ids_fasta, tmp_path):
    assert cli("dist", unusual_ids_fasta, "-o", tmp_path / "out.phy").status == 0
    menu_input = b"out.phy\nY\n"
    subprocess.run(["phylip", "neighbor"], input=menu_input, cwd=tmp_path, check=True, timeout=60)
    leaves = re.findall(r"[(,]\s*([^(),:\s]+):", (tmp_path / "outtree").read_text())
    assert sorted(leaves) == sorted(distances(unusual_ids_fasta).list_phylip_names())


def test_duplicate_ids_are_disambiguated_and_formulas_escaped(cli, tmp_path):
    first_path = write_inputs(tmp_path, [Genome("contig_1", GENOMES[0].sequence)], "one")[0]
    second_path = write_inputs(
        tmp_path, [Genome(id, GENOMES[1].sequence) for id in ("contig_1", "=A1")], "two"
    )[0]
    ids, _ = parse_matrix(cli("dist", first_path, second_path).out)
    assert ids == ["contig_1 (one.fasta#1)", "contig_1 (two.fasta#1)", "'=A1"]
    assert parse_matrix(cli("dist", first_path, second_path, "--per-file").out)[0] == ["one", "two"]
    assert len(set(parse_matrix(cli("dist", first_path, first_path).out)[0])) == 2


def test_unusable_records_are_reported_and_skipped(cli):
    result = cli("dist", "-", stdin=b">empty\n>good\nACGTTGCATTGA\n>short\nACGT\n")
    assert (result.status, result.out) == (1, "id\tgood\ngood\t0.000000\n")
    assert "Skipped empty" in result.err
    assert "Skipped short: Too short" in result.err


def test_invalid_arguments_are_rejected(cli, tmp_path, monkeypatch):
    fasta = write_inputs(tmp_path, GENOMES)[0]
    assert cli("dist", fasta, "-o", fasta).status == 2
    missing = cli("dist", tmp_path / "missing.fasta")
    assert (missing.status, missing.out) == (1, "")
    assert "missing.fasta" in missing.err
    with pytest.raises(UsageError, match="strand"):
        distances(fasta, strand="both")
    monkeypatch.setattr(dist_module, "MAX_GENOMES", 5)
    assert "placer build-db" in cli("dist", fasta).err
