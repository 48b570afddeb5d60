"""``build-db --taxon`` keeps the records of the taxa named, from inputs of any size."""

import pytest

import placer
from placer.errors import InputError
from placer.io import limits, table_chunks
from tests.io.samples import make_dna

LINEAGES = {
    "gannet": "Animalia,Chordata,Aves,Suliformes,Sulidae,Morus,Morus bassanus",
    "mulberry": "Plantae,Streptophyta,Magnoliopsida,Rosales,Moraceae,Morus,Morus alba",
    "cow": "Animalia,Chordata,Mammalia,Artiodactyla,Bovidae,Bos,Bos taurus",
    "tit": "Animalia,Chordata,Aves,Passeriformes,Paridae,Parus,Parus major",
}
SEQUENCES = {id: make_dna(300, seed) for seed, id in enumerate(LINEAGES)}
HEADINGS = "kingdom,phylum,class,order,family,genus,species"


def write_library(directory, layout):
    """Write the library in one of four layouts, and return the arguments of build_db."""
    path, table = directory / "library", directory / "labels.csv"
    templates = {
        "headers": ">{0} {3}\n{2}\n",
        "binomials": ">{0} {4}\n{2}\n",
        "table": "{0},{1},{2}\n",
        "separate table": ">{0}\n{2}\n",
    }
    records = [
        templates[layout].format(
            id, names, SEQUENCES[id], names.replace(",", ";"), names.split(",")[-1]
        )
        for id, names in LINEAGES.items()
    ]
    path.write_text(f"processid,{HEADINGS},nuc\n" * (layout == "table") + "".join(records))
    table.write_text(f"id,{HEADINGS}\n" + "".join(f"{i},{n}\n" for i, n in LINEAGES.items()))
    return {"inputs": path, "taxonomy": table if layout == "separate table" else None}


@pytest.mark.parametrize("layout", ["headers", "binomials", "table", "separate table"])
@pytest.mark.parametrize(
    ("taxa", "expected_ids"),
    [
        ("aves", ("gannet", "tit")),
        (["Bos_taurus", "Aves;Morus"], ("cow", "gannet")),
        ("Metazoa", ("cow", "gannet", "tit")),
    ],
)
def test_only_the_named_taxa_are_kept(tmp_path, layout, taxa, expected_ids):
    change = placer.build_db(db=tmp_path / "db", taxa=taxa, **write_library(tmp_path, layout))
    assert (change.added, change.skipped) == (expected_ids, ())


@pytest.mark.parametrize("layout", ["headers", "separate table"])
def test_a_misspelt_taxon_stops_the_build(tmp_path, layout):
    with pytest.raises(InputError, match="No record belongs to 'Mamalia'"):
        placer.build_db(
            db=tmp_path / "db", taxa=["Aves", "Mamalia"], **write_library(tmp_path, layout)
        )
    assert not (tmp_path / "db" / "manifest.json").exists()


@pytest.mark.parametrize("layout", ["headers", "table"])
def test_the_record_limit_counts_only_the_records_kept(cli, tmp_path, monkeypatch, layout):
    monkeypatch.setattr(limits, "MAX_RECORDS", 2)
    path = write_library(tmp_path, layout)["inputs"]
    assert "--taxon" in cli("build-db", path, "--db", tmp_path / "all").err
    assert cli("build-db", path, "--taxon", "Aves", "--db", tmp_path / "db").status == 0
    assert list(placer.open_reference(tmp_path / "db").ids) == ["gannet", "tit"]


@pytest.mark.parametrize("chunk_characters", [400, 701, 1000, 1333])
def test_a_table_in_chunks_gives_the_same_records(read, monkeypatch, chunk_characters):
    rows = [
        f'{id}{copy},{names},"two\nlines, ""quoted""",{SEQUENCES[id] if copy != 3 else "?"}\n'
        for copy in range(5)
        for id, names in LINEAGES.items()
    ]
    text = f"id,{HEADINGS},note,sequence\n" + "".join(rows)
    expected = read(text)
    assert len(expected) == 20 and "line 26" in expected[12].reason
    monkeypatch.setattr(table_chunks, "CHUNK_CHARACTERS", chunk_characters)
    assert read(text) == expected
