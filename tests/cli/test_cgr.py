from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from placer.maps.cgr import compute_cgr, unpack_pixels
from placer.report.cgr_files import cgr_image

FIRST_SEQUENCE, SECOND_SEQUENCE = b"ACGTTGCATTGACCATAGGA", b"TTTTTGGGGCACACATTAGC"
TWO_RECORD_FASTA = b">one.1 Aus bus\n%s\n>two.1\n%s\n" % (FIRST_SEQUENCE, SECOND_SEQUENCE)


def read_black_pixels(path):
    return np.asarray(Image.open(path).convert("L")) == 0


def compute_pixels(sequence, k=9):
    return unpack_pixels(compute_cgr(sequence, k))


def test_png_has_one_black_pixel_per_kmer(cli, tmp_path):
    fasta = b">one\n%s\n" % FIRST_SEQUENCE
    assert cli("cgr", "-", "-o", tmp_path / "a.png", stdin=fasta).status == 0
    assert np.array_equal(read_black_pixels(tmp_path / "a.png"), compute_pixels(FIRST_SEQUENCE))
    cli("cgr", "-", "-o", tmp_path / "b.PNG", "-k", 5, "--scale", 3, stdin=fasta)
    assert np.array_equal(
        read_black_pixels(tmp_path / "b.PNG"),
        np.kron(compute_pixels(FIRST_SEQUENCE, 5), np.ones((3, 3))),
    )


def test_vector_figures_have_corner_labels_and_literal_header(cli, tmp_path):
    fasta = ">one <script> $\\x$ é\n%s\n".encode() % FIRST_SEQUENCE
    for name in "a.svg", "a.pdf":
        result = cli("cgr", "-", "-o", tmp_path / name, stdin=fasta)
        assert result.status == 0
    texts = {node.text for node in ElementTree.parse(tmp_path / "a.svg").findall(".//{*}text")}
    assert texts >= {*"ACGT", "one <script> $\\x$ é"}
    assert (tmp_path / "a.pdf").read_bytes().startswith(b"%PDF")


def test_multiple_genomes_require_id_or_per_file(cli, tmp_path):
    output = tmp_path / "a.png"
    result = cli("cgr", "-", "-o", output, stdin=TWO_RECORD_FASTA)
    assert (result.status, output.exists()) == (2, False)
    assert "--id" in result.err
    cli("cgr", "-", "-o", output, "--id", "two", stdin=TWO_RECORD_FASTA)
    assert np.array_equal(read_black_pixels(output), compute_pixels(SECOND_SEQUENCE))
    cli("cgr", "-", "-o", output, "--per-file", stdin=TWO_RECORD_FASTA)
    assert np.array_equal(
        read_black_pixels(output), compute_pixels(FIRST_SEQUENCE) | compute_pixels(SECOND_SEQUENCE)
    )
    assert cli("cgr", "-", "-o", output, "--id", "three", stdin=TWO_RECORD_FASTA).status == 1


def test_id_placeholder_writes_safe_names_in_output_directory(cli, tmp_path):
    fasta = TWO_RECORD_FASTA + b">ONE.1\n%s\n>../up\n%s\n>short\nACGT\n" % (
        SECOND_SEQUENCE,
        FIRST_SEQUENCE,
    )
    result = cli("cgr", "-", "-o", tmp_path / "{id}.png", stdin=fasta)
    assert result.status == 1
    assert "short: Too short" in result.err
    names = {path.name for path in tmp_path.iterdir()}
    assert names == {"one.1.png", "two.1.png", "ONE.1_2.png", "_._up.png"}
    assert np.array_equal(
        read_black_pixels(tmp_path / "ONE.1_2.png"), compute_pixels(SECOND_SEQUENCE)
    )


@pytest.mark.parametrize(
    "options", [("-o", "a.gif"), ("-o", "a.png", "--scale", 99), ("-o", "{id}.png")]
)
def test_usage_errors_write_no_files(cli, tmp_path, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "two.1.png").write_bytes(TWO_RECORD_FASTA)
    assert cli("cgr", "two.1.png", "--id", "two", *options).status == 2
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [TWO_RECORD_FASTA]


def test_cgr_image_accepts_str():
    assert np.array_equal(
        cgr_image(FIRST_SEQUENCE.decode().lower(), k=6), compute_pixels(FIRST_SEQUENCE, 6)
    )
