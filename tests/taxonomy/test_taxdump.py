import tarfile

import pytest

from placer.errors import InputError
from placer.sequence.records import Genome, Taxon
from placer.taxonomy.assign import assign_labels
from tests.io.samples import read_labels

NODES = [
    (1, 1, "no rank", "root"),
    (131567, 1, "cellular root", "cellular organisms"),
    (2759, 131567, "superkingdom", "Eukaryota"),
    (33208, 2759, "kingdom", "Metazoa"),
    (33090, 2759, "kingdom", "Viridiplantae"),
    (37577, 33208, "genus", "Morus"),
    (37578, 37577, "species", "Morus bassanus"),
    (3497, 33090, "genus", "Morus"),
    (39107, 33208, "subfamily", "Murinae"),
    (10088, 39107, "genus", "Mus"),
    (862507, 10088, "subgenus", "Mus"),
    (10090, 862507, "species", "Mus musculus"),
    (10092, 10090, "subspecies", "Mus musculus domesticus"),
    (500, 10088, "no rank", "unclassified Mus"),
    (501, 500, "species", "Mus sp. A"),
]
MUS = (("domain", "Eukaryota"), ("kingdom", "Metazoa"), (None, "Murinae"), ("genus", "Mus"))
MOUSE = (*MUS, (None, "Mus"), ("species", "Mus musculus"))


def format_dump(rows):
    return "".join("\t|\t".join(map(str, row)) + "\t|\n" for row in rows)


@pytest.fixture
def directory(tmp_path):
    names = [(taxid, name, "", "scientific name") for taxid, _, _, name in NODES]
    names += [(37578, "Sula bassana", "", "synonym"), (10090, "mouse", "", "common name")]
    directory = tmp_path / "taxdump"
    directory.mkdir()
    (directory / "nodes.dmp").write_text(format_dump((*node[:3], "", 0) for node in NODES))
    (directory / "names.dmp").write_text(format_dump(names))
    (directory / "merged.dmp").write_text(format_dump([(85055, 10090)]))
    return directory


@pytest.fixture(params=["directory", "archive"])
def taxdump(request, directory):
    if request.param == "directory":
        return directory
    with tarfile.open(directory.with_suffix(".tar.gz"), "w:gz") as archive:
        archive.add(directory, "taxdump")
    return directory.with_suffix(".tar.gz")


def test_match_by_name(taxdump):
    expected = {
        "Mus musculus mitochondrion, complete genome": MOUSE,
        "Mus musculus domesticus": MOUSE,
        "Mus sp. A": MUS,
        "Mus novus": MUS,
        "Mus musculus x Mus spretus": MOUSE[:-1],
        "Sula bassana": (*MUS[:2], ("genus", "Morus"), ("species", "Morus bassanus")),
        "Morus sp.": (),
        "mouse": (),
        "": (),
    }
    labels = read_labels(taxdump, ["x"] * len(expected), list(expected))
    assert [label.lineage for label in labels] == list(expected.values())


def test_match_by_taxid_id_and_own_lineage(taxdump):
    genomes = [
        Genome("a", b"A", "Morus bassanus", taxid=10092),
        Genome("b", b"A", taxid=85055),
        Genome("c", b"A", "Mus musculus", taxid=999_999_999),
        Genome("Mus_musculus_7", b"A"),
        Genome("e", b"A", "Morus sp.", (Taxon(None, "Viridiplantae"),)),
    ]
    *mice, mulberry = assign_labels(genomes, taxdump)
    assert [genome.lineage for genome in mice] == [MOUSE] * 4
    assert mulberry.lineage[1:] == (("kingdom", "Viridiplantae"), ("genus", "Morus"))


def test_blank_lines_and_trailing_spaces_are_ignored(directory):
    (directory / "nodes.dmp").write_text(format_dump(node[:3] for node in NODES))
    for path in directory.iterdir():
        path.write_text(path.read_text().replace("\n", " \n\n"))
    assert read_labels(directory, ["a"], ["Mus musculus"])[0].lineage == MOUSE


def test_nothing_matches(taxdump):
    with pytest.raises(InputError, match=r"'length=16000'.*scientific name"):
        read_labels(taxdump, ["contig_1"], ["length=16000"])


@pytest.mark.parametrize(
    "nodes", [None, "", "<html>", format_dump([(10090, 5, "species"), (5, 10090, "")])]
)
def test_damaged_taxdump(directory, nodes):
    (directory / "nodes.dmp").unlink()
    if nodes is not None:
        (directory / "nodes.dmp").write_text(nodes)
    with pytest.raises(InputError, match="Download NCBI's taxdump"):
        read_labels(directory, ["a"], ["Mus musculus"])
