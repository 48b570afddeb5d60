"""Test ``place`` and ``skim`` with read counts: inputs, chimeras and the community table."""

import csv
import hashlib
import io
import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from scipy.sparse import csr_array

from placer import place
from placer.classify.results import Call, Placement, SpeciesMatch
from placer.classify.table_chimeras import find_table_chimeras
from placer.io.sequences import read_genomes
from placer.sequence.annotations import Flag
from placer.sequence.encoding import reverse_complement
from placer.workflows.community import assign_row
from tests.io.test_libraries import make_artifact
from tests.references import COI, load_species_genomes
from tests.sequences import generate_dna, mutate_sequence
from tests.simulated_reads import format_fastq

SPECIES = ["Caretta caretta", "Chelonia mydas", "Dermochelys coriacea"]
A, B, C = SEQUENCES = [
    load_species_genomes()[name].sequence[COI][:400].decode() for name in SPECIES
]
SAMPLES = ["pond 1", "007", "blank"]
COUNTS = np.array([[1200, 0, 0], [30, 5, 0], [0, 7, 0]])
EXPECTED = dict(zip([*SPECIES, "Unassigned"], [*COUNTS.tolist(), [0, 0, 0]], strict=True))
IDS = ["x", "y", "z"]
FASTA = "".join(f">{id};size=1\n{bases}\n" for id, bases in zip(IDS, SEQUENCES, strict=True))


@pytest.fixture(autouse=True)
def _working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("asvs.fasta").write_text(FASTA)


def format_table(*columns, delimiter="\t"):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in zip(*columns, strict=True))


def format_json_biom(ids, is_dense=False, counts=COUNTS):
    triples = [[int(i), int(j), float(counts[i, j])] for i, j in np.argwhere(counts)]
    document = {
        "id": None,
        "matrix_type": "dense" if is_dense else "sparse",
        "data": counts.tolist() if is_dense else triples,
        "rows": [{"id": id, "metadata": None} for id in ids],
        "columns": [{"id": name} for name in SAMPLES],
    }
    return json.dumps(document, indent=1)


def format_hdf5_biom(ids):
    buffer, matrix = io.BytesIO(), csr_array(COUNTS.astype(float))
    with h5py.File(buffer, "w") as file:
        file["observation/ids"], file["sample/ids"] = ids, SAMPLES
        for name in ("data", "indices", "indptr"):
            file[f"observation/matrix/{name}"] = getattr(matrix, name)
    return buffer.getvalue()


def write_table(content):
    Path("table").write_bytes(content.encode() if isinstance(content, str) else content)


def read_community(path="community.tsv"):
    header, *rows = csv.reader(Path(path).read_text().splitlines(), delimiter="\t")
    return header[1:-1], {row[0]: list(map(int, row[1:-1])) for row in rows}


COLUMNS = [[name, *column] for name, column in zip(SAMPLES, COUNTS.T.tolist(), strict=True)]
ROWS = [[bases, *row] for bases, row in zip(SEQUENCES, COUNTS.tolist(), strict=True)]
DIGESTS = [hashlib.md5(bases.encode()).hexdigest() for bases in SEQUENCES]
TABLES_WITH_SEQUENCES = {
    "rows": format_table(["ASV", *IDS], *COLUMNS, ["sequence", *SEQUENCES]),
    "vtam": format_table(
        *(["run", *"rrr"], ["variant", 5, 6, 7], ["sequence_length", 400, 400, 400]),
        *(["read_count", 1200, 35, 7], *COLUMNS, ["clustersize", 1, 1, 2]),
        ["sequence", *SEQUENCES],
    ),
    "spreadsheet": format_table(
        *(["id", *IDS], ["sequence", *SEQUENCES], ["pond 1", "1,200", "30.0", ""], *COLUMNS[1:]),
        delimiter=";",
    ),
    "dada2": format_table(["", *SAMPLES], *ROWS, delimiter=","),
    "dada2 transposed": format_table(["", *SEQUENCES], *COLUMNS, delimiter=","),
    "dense biom": format_json_biom(SEQUENCES, is_dense=True),
    "hdf5": format_hdf5_biom(SEQUENCES),
}
TABLES_OF_IDS = {
    "classic": "# Constructed from biom file\n" + format_table(["#OTU ID", *IDS], *COLUMNS),
    "transposed": format_table(
        ["sample", *SAMPLES], *([id, *row[1:]] for id, row in zip(IDS, ROWS, strict=True))
    ),
    "long": "sample,asv,reads\n"
    + "".join(f"{SAMPLES[j]},{IDS[i]},{count}\n" for (i, j), count in np.ndenumerate(COUNTS)),
    "sparse biom": format_json_biom(IDS),
    "artifact": make_artifact("FeatureTable[Frequency]", "t.biom", format_hdf5_biom(DIGESTS)),
}


@pytest.mark.parametrize("name", TABLES_WITH_SEQUENCES)
def test_a_table_alone_gives_its_counts(cli, name):
    write_table(TABLES_WITH_SEQUENCES[name])
    assert cli("place", "table", "--community", "community.tsv").status == 0
    assert read_community() == (SAMPLES, EXPECTED)


@pytest.mark.parametrize("name", [*TABLES_OF_IDS, "vtam", "dada2"])
def test_counts_are_joined_to_sequences(cli, name):
    write_table((TABLES_OF_IDS | TABLES_WITH_SEQUENCES)[name])
    assert cli("place", "asvs.fasta", "--counts", "table", "--community", "c.tsv").status == 0
    assert read_community("c.tsv") == (SAMPLES, EXPECTED)


def test_every_output_has_the_ids_and_counts(cli):
    write_table(TABLES_WITH_SEQUENCES["vtam"])
    options = ["--kraken", "kraken.txt", "--community", "c.biom", "--html", "report.html"]
    rows = csv.DictReader(
        io.StringIO(cli("place", "table", "--format", "tsv", *options).out), delimiter="\t"
    )
    assert [(row["query"], row["reads"], row["007"]) for row in rows] == [
        *(("5", "1200", "0"), ("6", "35", "5"), ("7", "7", "7"))
    ]
    results = json.loads(cli("place", "table", "--format", "json").out)["results"]
    assert results[1]["counts"] == {"pond 1": 30, "007": 5}
    assert "100.00\t1242\t0\tR\t1\troot" in Path("kraken.txt").read_text()
    biom = json.loads(Path("c.biom").read_text())
    assert biom["data"] == [[0, 0, 1200], [1, 0, 30], [1, 1, 5], [2, 1, 7]]
    assert biom["rows"][0]["metadata"]["taxonomy"][-1] == "s__Caretta caretta"
    assert 'title="Chelonia mydas: 5 reads, 41.7%"' in Path("report.html").read_text()


def test_empty_controls_and_short_asvs_are_rows(cli):
    Path("=pond.fasta").write_text(f">a;size=9\n{A}\n>b;size=4;\nACGTACGT\n")
    Path("lake.fasta").write_text(f'>c {{"count":3,"merged_sample":{{"n":1,"s":2}}}}\n{A}\n')
    Path("blank.fasta").touch()
    arguments = "place blank.fasta =pond.fasta lake.fasta --community community.tsv --format qiime"
    result = cli(*arguments.split())
    assert result.status == 0
    assert read_community() == (
        ["blank", "'=pond", "n", "s"],
        {SPECIES[0]: [0, 9, 1, 2], "Unassigned: too short": [0, 4, 0, 0], "Unassigned": [0] * 4},
    )
    rows = [line.split("\t") for line in result.out.splitlines()]
    assert [row[0] for row in rows] == ["Feature ID", "blank", "a", "b", "c"]
    assert rows[2][1].endswith("g__Caretta; s__Caretta caretta")
    assert rows[3][1] == "Unassigned" and rows[3][3].startswith("Too short")
    assert cli("place", "missing.fasta", "lake.fasta", "--community", "c.tsv").status == 1
    assert read_community("c.tsv")[0] == ["n", "s"]


def test_features_without_a_sequence_keep_their_reads(cli):
    write_table("id\ts\nx\t5\nother\t3\n")
    result = cli("place", "asvs.fasta", "--counts", "table", "--community", "community.tsv")
    assert result.status == 0 and "'other'" in result.err
    assert read_community()[1] == {
        SPECIES[0]: [5],
        "Unassigned: no sequence": [3],
        "Unassigned": [0],
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id\ts\nx\t5\ny\t1O\nz\t2\n", "line 3 has '1O' in the column 's'"),
        ("id\ts\nx\t0.25\ny\t0.75\n", "has no read counts"),
        ("id\ts\nq\t5\n", "No feature of table ('q')"),
        (format_json_biom(IDS, counts=COUNTS / 8), "not relative abundances"),
        (format_json_biom(IDS)[:-30], "not a valid BIOM table"),
        (format_json_biom(IDS[:2]), "not a valid BIOM table"),
        (format_hdf5_biom(IDS)[:900], "not a valid BIOM table"),
    ],
    ids=range(7),
)
def test_an_invalid_table_is_rejected_with_the_cause(cli, content, message):
    write_table(content)
    result = cli("place", "asvs.fasta", "--counts", "table")
    assert result.status == 1 and message in " ".join(result.err.split())


def test_the_numbers_of_a_specimen_list_are_not_counts():
    columns = ["voucher", *IDS], ["species", *SPECIES], ["drawer", 4, 4, 9], ["year", *[2020] * 3]
    write_table(format_table(*columns, ["sequence", *SEQUENCES]))
    assert [genome.counts for genome in read_genomes("table")] == [None] * 3


@pytest.mark.parametrize("option", ["--community", "--format qiime -o"])
@pytest.mark.parametrize("name", ["classic", "sparse biom", "artifact"])
def test_only_an_earlier_output_is_overwritten(cli, option, name):
    write_table(TABLES_OF_IDS[name])
    assert cli("place", "asvs.fasta", *option.split(), "table").status == 2
    for _ in range(2):
        assert cli("place", "asvs.fasta", *option.split(), "out.biom").status == 0


def test_a_chimera_needs_its_parents_in_the_samples_where_it_is_abundant():
    left, right = (mutate_sequence(generate_dna(300), 0.1, seed) for seed in (1, 2))
    sequences = [left, right, left[:150] + right[150:], b""]

    def find_indices(counts):
        return list(find_table_chimeras(sequences, csr_array(np.array([*counts, [1, 1]]))))

    assert find_indices([[900, 0], [500, 0], [40, 1]]) == [2]
    assert find_indices([[900, 0], [0, 500], [40, 40]]) == []
    assert find_indices([[900, 0], [500, 0], [40, 30]]) == []


def test_chimeras_of_the_sample_and_of_the_reference_are_flagged(reference):
    start = next(index for index in range(200, 300) if A[index : index + 16] in C)
    join = A[:start] + C[C.index(A[start : start + 16]) :]
    left, right = (mutate_sequence(bases.encode(), 0.05).decode() for bases in (A, B))
    sizes = {left: 90, right: 50, left[:200] + right[200:]: 4, join: 70}
    sizes[reverse_complement(join.encode()).decode()] = 60
    write_table("".join(f">s{size};size={size}\n{bases}\n" for bases, size in sizes.items()))
    results = list(place("table", reference, threads=1))
    assert [Flag.CHIMERA in result.flags for result in results] == [False] * 2 + [True] * 3
    assert "bases of s90, then s50" in results[2].verdict and not results[2].lineage
    assert results[3].verdict.index("Caretta") < results[3].verdict.index("Dermochelys")
    assert results[4].verdict.index("Caretta") > results[4].verdict.index("Dermochelys")


def test_inseparable_species_share_a_row():
    matches = tuple(SpeciesMatch(name, 100, 0.5) for name in ("Bos taurus", "Bos indicus"))
    result = Placement("q", "", 1, "", "placed", "", (Call("genus", "Bos", 1),), matches=matches)
    assert assign_row(result).name == "Bos indicus / Bos taurus"


def test_skim_accounts_for_every_read(cli):
    reads = [A.encode()] * 70 + [B.encode()] * 30 + [generate_dna(400)]
    Path("pond.fastq").write_bytes(format_fastq(reads))
    Path("blank.fastq").touch()
    assert cli("skim", "pond.fastq", "blank.fastq", "--community", "community.tsv").status == 0
    assert read_community() == (
        ["pond", "blank"],
        {SPECIES[0]: [70, 0], SPECIES[1]: [30, 0], "Unassigned": [1, 0]},
    )


def test_a_published_vtam_table_keeps_its_reads(shared_data):
    path = shared_data / "amplicons" / "vtam" / "asvtable_default_taxa_test.tsv"
    rows = list(csv.DictReader(path.read_text().splitlines(), delimiter="\t"))
    assert [(genome.id, genome.counts.total) for genome in read_genomes(path)] == [
        (row["variant"], int(row["read_count"])) for row in rows
    ]
