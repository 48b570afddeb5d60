"""The alignments of ``--details``, ``--html`` and ``--alignment``."""

import pytest
from Bio import Phylo, SeqIO

import placer
from placer.report.alignments import serialize_evidence
from placer.sequence.encoding import reverse_complement
from placer.sequence.records import Genome
from tests.sequences import mutate_sequence


@pytest.mark.parametrize("is_reverse", [False, True])
def test_differences_are_at_their_positions_in_the_query_as_given(reference, is_reverse):
    original = reference.sequence(4)[200:800]
    original = reverse_complement(original) if is_reverse else original
    mutated = original[:100] + mutate_sequence(original[100:500], 2 / 400) + original[500:]
    (placement,) = placer.place(Genome("q", b"N" * 30 + mutated), reference, threads=1)
    data = serialize_evidence(placement, reference, False)["alignment"]
    positions = [sum(data["steps"][: index + 1]) for index in range(len(data["steps"]))]
    assert data["records"][0][1:] == ["Sula alba", "match", "2", "0", "600"]
    assert data["records"][1][1:3] == ["Sula nigra", "next species"]
    assert {
        position: ord(base)
        for position, base in zip(positions, data["rows"][1], strict=True)
        if base != "."
    } == {31 + index: base for index, base in enumerate(original) if base != mutated[index]}
    assert data["rows"][0].encode() == bytes(mutated[position - 31] for position in positions)


def test_the_sequence_is_shown_only_on_request(cli, reference, tmp_path):
    sequence, path = reference.sequence(4)[200:800], tmp_path / "report.html"
    command = ["place", "-", "--db", reference.path, "--format", "table", "--html", path]
    for option, is_shown in (("--details", False), ("--full-alignments", True)):
        result = cli(*command, option, stdin=b">q\n" + sequence)
        assert "separate these records of Sula alba and Sula nigra" in " ".join(result.out.split())
        for text in (result.out, path.read_text("utf-8")):
            assert (sequence[:30].decode() in text) == is_shown


def test_genomes_and_barcodes_share_a_tree_and_its_alignment(cli, reference, tmp_path):
    barcode = reverse_complement(reference.sequence(8)[300:900])
    stdin = b">genome\n%s\n>barcode\n%s\n" % (reference.sequence(4), barcode)
    options = ["--joint-tree", tmp_path / "joint.nwk", "--alignment", tmp_path / "joint.fasta"]
    for _ in range(2):
        result = cli("place", "-", "--db", reference.path, "--top", 4, *options, stdin=stdin)
        assert result.status == 0
    with (tmp_path / "joint.fasta").open() as stream:
        rows = {record.id: bytes(record.seq) for record in SeqIO.parse(stream, "fasta")}
    assert rows["genome_query"] == reference.sequence(4)
    assert rows["barcode_query"].replace(b"-", b"") == reverse_complement(barcode)
    tree = Phylo.read(tmp_path / "joint.nwk", "newick")
    assert {tip.name for tip in tree.get_terminals()} == rows.keys()
    assert tree.root.clades[0].name.endswith("_outgroup")
    clade = tree.common_ancestor("barcode_query", *(name for name in rows if "Papasula" in name))
    assert clade.count_terminals() == 5 and clade.confidence == 100
