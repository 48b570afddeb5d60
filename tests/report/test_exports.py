from dataclasses import replace
from functools import partial
from io import StringIO
from math import log

import pytest
from Bio import Phylo, SeqIO

from placer.classify.results import Call
from placer.errors import UsageError
from placer.report.exports import write_kraken, write_neighbours
from placer.report.html import write_report
from placer.report.tree_files import write_alignment, write_joint_tree, write_newick
from placer.sequence.encoding import reverse_complement


def export_neighbours(placements, reference, directory):
    write_neighbours(placements, directory / "near.fasta", reference)
    with (directory / "near.fasta").open(encoding="utf-8") as stream:
        return [(record.id, bytes(record.seq)) for record in SeqIO.parse(stream, "fasta")]


@pytest.mark.parametrize(
    ("strand", "same_strand", "is_reverse"),
    [("+", True, False), ("-", True, True), ("+", False, True), ("-", False, False)],
)
def test_neighbours_are_written_on_the_input_strand_of_the_query(
    make_placement, reference, tmp_path, strand, same_strand, is_reverse
):
    query = make_placement(4, top=1, strand=strand)
    query = replace(query, neighbours=(replace(query.neighbours[0], same_strand=same_strand),))
    stored = reference.sequence(4)
    expected = reverse_complement(stored) if is_reverse else stored
    assert export_neighbours([query], reference, tmp_path) == [("NC_000005.1", expected)]


def test_a_shared_neighbour_is_written_once_for_each_strand(make_placement, reference, tmp_path):
    queries = [
        make_placement(4, name, 0, top=1, strand=strand) for name, strand in ("a+", "b+", "c-")
    ]
    names = [name for name, _ in export_neighbours(queries, reference, tmp_path)]
    assert names == ["NC_000005.1", "NC_000005.1_reversed"]


def test_placements_from_another_version_are_refused(make_placement, reference, tmp_path):
    with pytest.raises(UsageError, match="Place it on this one again"):
        write_neighbours([make_placement(0, database="older")], tmp_path / "near.fasta", reference)


@pytest.mark.parametrize(
    "write", [write_neighbours, write_newick, write_joint_tree, write_alignment, write_report]
)
def test_no_writer_replaces_a_query(write, make_placement, reference, tmp_path):
    source = tmp_path / "query.fasta"
    source.write_text(">query\n")
    with pytest.raises(UsageError, match="one of the inputs"):
        write([make_placement(0, source=str(source))], source, reference)


@pytest.mark.parametrize("strand", ["auto", "as-given"])
def test_queries_and_neighbours_are_written_on_one_strand(cli, reference, tmp_path, strand):
    forward = [reference.sequence(row) for row in (4, 5, 6)]
    input_sequences = [reverse_complement(forward[0]), forward[1], reverse_complement(forward[2])]
    headers = [b"a", reference.ids[5].encode(), b"c"]
    stdin = b"".join(b">%s\n%s\n" % pair for pair in zip(headers, input_sequences, strict=True))
    options = ["--neighbours", tmp_path / "all.fasta", "--with-queries", "--strand", strand]
    for _ in range(2):
        result = cli("place", "-", "--db", reference.path, "--top", 4, *options, stdin=stdin)
        assert result.status == 0
    records = list(SeqIO.parse(tmp_path / "all.fasta", "fasta"))
    assert [record.description for record in records[:3]] == [
        "a [query, reverse-complemented]",
        "NC_000006.1_2 [query]",
        "c [query, reverse-complemented]",
    ]
    assert [bytes(record.seq) for record in records[:3]] == forward
    stored = {reference.ids[row]: reference.sequence(row) for row in range(4, 8)}
    assert sorted((record.id, bytes(record.seq)) for record in records[3:]) == [*stored.items()]
    assert cli("place", "-", "--with-queries").status == 2


def test_newick_sanitizes_names_and_logs_queries_without_a_tree(batch, reference, tmp_path, caplog):
    write_newick(batch, tmp_path / "trees.nwk", reference)
    lines = (tmp_path / "trees.nwk").read_text("utf-8").splitlines()
    tips = [
        [tip.name for tip in Phylo.read(StringIO(line), "newick").get_terminals()] for line in lines
    ]
    assert list(map(len, tips)) == [7] * 4  # a query, five relatives and an outgroup
    sanitized_name = "<script>window.ran_1</script><b>é×$x$&amp_a_b"
    assert {f"{sanitized_name}_query", f"NC_000002.1_{sanitized_name}"} <= set(tips[1])
    assert "noise has no tree: too little aligns" in caplog.text and "empty has no" in caplog.text
    ete3 = pytest.importorskip("ete3")
    assert [ete3.Tree(line).get_leaf_names() for line in lines] == tips


def test_a_joint_tree_puts_each_query_beside_its_source(
    make_placement, batch, reference, tmp_path, caplog
):
    queries = [make_placement(row, f"q{row}", 0.001, top=3) for row in (4, 6, 20)]
    write_joint_tree([*queries, batch[-1]], tmp_path / "joint.nwk", reference)
    assert "empty is not in the joint tree" in caplog.text
    tree = Phylo.read(tmp_path / "joint.nwk", "newick")
    rows = {neighbour.row for query in queries for neighbour in query.neighbours}
    assert tree.count_terminals() == 3 + len(rows)
    for row in (4, 6, 20):
        others = [tip for tip in tree.get_terminals() if tip.name != f"q{row}_query"]
        nearest = min(others, key=partial(tree.distance, f"q{row}_query"))
        assert nearest.name.startswith(reference.ids[row])


def test_barcodes_get_trees_of_their_marker(cli, reference, tmp_path):
    def slice_sequence(row, start, end):
        return reference.sequence(row)[start:end]

    barcodes = {
        b"whole": slice_sequence(4, 100, 700),
        b"front": reverse_complement(slice_sequence(4, 100, 380)),
        b"back": slice_sequence(4, 420, 700),
        b"relative": slice_sequence(8, 100, 700),
        b"other": slice_sequence(20, 1200, 1800),
    }
    stdin = b"".join(b">%s\n%s\n" % record for record in barcodes.items())
    options = ["--joint-tree", tmp_path / "joint.nwk", "--newick", tmp_path / "each.nwk"]
    result = cli("place", "-", "--db", reference.path, "--top", 2, *options, stdin=stdin)
    assert "other is not in the joint tree" in result.err
    trees = list(Phylo.parse(tmp_path / "each.nwk", "newick"))
    assert [tree.count_terminals() for tree in trees] == [4] * 5
    assert trees[0].distance("whole_query", "NC_000005.1_Sula_alba") == 0
    tree = Phylo.read(tmp_path / "joint.nwk", "newick")
    mismatch_count = sum(
        a != b for a, b in zip(barcodes[b"whole"], barcodes[b"relative"], strict=True)
    )
    corrected = -3 / 4 * log(1 - 4 / 3 * mismatch_count / 600)
    assert tree.distance("whole_query", "relative_query") == pytest.approx(corrected, abs=0.01)
    assert tree.distance("front_query", "back_query") < mismatch_count / 600 / 3


def test_a_joint_tree_enforces_its_size_limits(cli, reference, tmp_path, monkeypatch):
    monkeypatch.setattr("placer.workflows.trees.MAX_JOINT_TREE_QUERIES", 2)
    monkeypatch.setattr("placer.workflows.trees.MAX_JOINT_TREE_TIPS", 7)
    records = [b">q%d\n%s\n" % (row, reference.sequence(row)) for row in (0, 12, 20)]
    command = ["place", "-", "--db", reference.path, "--joint-tree", tmp_path / "joint.nwk"]
    assert cli(*command, stdin=b"".join(records[:2])).status == 0
    result = cli(*command, stdin=b"".join(records))
    assert (result.status, result.out) == (2, "") and "at most 2 queries" in result.err
    assert Phylo.read(tmp_path / "joint.nwk", "newick").count_terminals() == 6


def test_the_kraken_report_counts_every_query_once(batch, make_placement, tmp_path):
    unranked = make_placement(
        0, lineage=(Call("kingdom", "Metazoa", 1), Call(None, "Bilateria", 1))
    )
    write_kraken([*batch, make_placement(12), unranked], tmp_path / "report")
    rows = [line.split("\t") for line in (tmp_path / "report").read_text().splitlines()]
    assert rows[0] == [" 25.00", "2", "2", "U", "0", "unclassified"]
    assert rows[1] == [" 75.00", "6", "0", "R", "1", "root"]
    assert [(row[1], row[3], row[5]) for row in rows[2:5]] == [
        ("4", "K", "  Metazoa"),
        ("3", "C", "    Aves"),
        ("3", "F", "      Sulidae"),
    ]
    assert sum(int(row[2]) for row in rows) == 8
    assert [row[3] for row in rows if row[5] == "    Bilateria"] == ["K1"]
    assert sum(row[5].strip() == "Morus" for row in rows) == 2
    assert len({row[4] for row in rows}) == len(rows)
