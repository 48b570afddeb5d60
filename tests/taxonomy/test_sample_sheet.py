import pytest

from placer.errors import InputError
from placer.taxonomy.checklist import read_checklist
from placer.taxonomy.sample_sheet import read_sheet
from tests.io.samples import format_fasta, make_dna, make_workbook


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write(tmp_path):
    def write_file(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        return name

    return write_file


@pytest.mark.parametrize("inputs", [["museum/seqs"], []])
def test_500_rows_give_500_specimens(write, inputs):
    rows = ["well,voucher,File name,Expected taxon"]
    for n in range(500):
        file = f"s{n - (n % 50 == 1)}.fa"
        rows.append(f"A{n},V{n},{file},Sulidae")
        if n % 50 not in (1, 2):
            write(
                f"museum/seqs/{file}",
                "" if n % 50 == 3 else format_fasta("contig_1", make_dna(70, n)),
            )
    write("museum/seqs/unlisted.fa", format_fasta("unlisted", make_dna(70, 999)))
    specimens = read_sheet(write("museum/sheet.csv", "\n".join(rows)), inputs)
    assert [s.key for s in specimens] == [f"V{n}" for n in range(500)] + ["unlisted"] * len(inputs)
    assert [s.status for s in specimens[:500]] == (
        ["found", "found", "missing", "unusable"] + ["found"] * 46
    ) * 10
    assert [n for n, s in enumerate(specimens) if s.notes][:4] == [0, 1, 50, 51]
    assert "No file 's2.fa'" in specimens[2].genome.reason
    assert specimens[2].columns == (("well", "A2"), ("voucher", "V2"), ("File name", "s2.fa"))
    assert specimens[4].genome.sequence.decode() == make_dna(70, 4)
    assert specimens[4].genome.lineage == specimens[2].lineage == (("family", "Sulidae"),)


@pytest.mark.parametrize(
    "form", ["{}/contigs.fa", "run/{}/contigs", "C:\\me\\{}\\contigs.fa", "{}"]
)
def test_same_named_files_are_distinguished_by_directory(write, form):
    write("run/b/contigs.fa", format_fasta("c1", "AAC") + format_fasta("c2", "GGT"))
    write("run/c/contigs.fa", format_fasta("c1", "CCC"))
    sheet = write("sheet.csv", f"path,species\n{form.format('a')},Aus bus\n{form.format('b')},\n")
    a, b, c = read_sheet(sheet, ["run"])
    assert (a.status, b.genome.sequence, c.status) == ("missing", b"AAC|GGT", "unlisted")


def test_name_that_matches_two_files_is_unusable(write):
    files = [write("a/x.fa", format_fasta("c", "AAC")), write("b/x.fa", format_fasta("c", "CCC"))]
    (specimen,) = read_sheet(write("sheet.csv", "file,genus\nx.fa,Sula"), files)
    assert "2 different sequences" in specimen.genome.reason


def test_rows_may_name_records(write):
    file = write(
        "all.fa", format_fasta("t1", "AAC") + format_fasta("t2", "NNN") + format_fasta("t4", "AAC")
    )
    sheet = write("sheet.csv", "well,tube,expected taxon\n1,t1,aves\n2,t2,\n3,t3,\n4,t1,Sula sp.")
    specimens = read_sheet(sheet, [file])
    assert [s.status for s in specimens] == ["found", "unusable", "missing", "found", "unlisted"]
    assert [s.lineage for s in specimens[::3]] == [((None, "Aves"),), ((None, "Sula"),)]
    assert specimens[0].notes[0] == "2 rows have the name t1."


@pytest.mark.parametrize(
    "content",
    [
        "Salmo trutta\nEsox lucius\n",
        "Species list\n# 2024\nSALMO TRUTTA  # rare\nEsox_lucius\nEsox sp.\n",
        "Species\nSalmo trutta Linnaeus, 1758\nEsox lucius (L., 1758)\nSalmo trutta fario",
        "Art;Namn\nBrown trout;Salmo trutta\nNorthern pike;Esox lucius",
        "taxonID\tscientificName\n1\tSalmo trutta L.\n2\tEsox lucius\n3\tEsocidae",
        "Genus,Species\nSalmo,trutta\nEsox,lucius",
        make_workbook({"about": [["Fishes"]], "list": [["Salmo trutta"], ["Esox lucius"]]}),
    ],
    ids=lambda content: repr(content[:10]),
)
def test_checklists(save, content):
    assert list(read_checklist(save(content))) == ["Salmo trutta", "Esox lucius"]


def test_a_checklist_gives_its_synonyms(save):
    checklist = read_checklist(save("family,species,synonym\nEsocidae,Esox lucius,Esox estor"))
    assert checklist == {"Esox lucius": ["Esox estor"]}


def test_a_checklist_without_species_is_refused(save):
    with pytest.raises(InputError, match="names no species"):
        read_checklist(save("NC_000001\nNC_000002\n"))
