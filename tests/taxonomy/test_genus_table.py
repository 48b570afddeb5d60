"""The script that writes the packaged table of genera, read back through its lookup."""

from placer.taxonomy import ncbi_table
from scripts.build_genus_table import read_taxdump, write_table

NODES = [
    (1, 1, "no rank", "root"),
    (2, 1, "superkingdom", "Bacteria"),
    (2759, 1, "superkingdom", "Eukaryota"),
    (10, 2759, "family", "Bacillidae"),
    (11, 10, "genus", "Bacillus"),
    (12, 11, "species", "Bacillus rossius"),
    (13, 11, "species", "Bacillus sp. 7"),
    (20, 2, "genus", "Bacillus"),
    (21, 2, "genus", "Escherichia"),
]


def test_a_taxdump_gives_eukaryote_genera_and_their_homonyms(tmp_path, monkeypatch):
    (tmp_path / "nodes.dmp").write_text(
        "".join(f"{taxid}\t|\t{parent}\t|\t{rank}\t|\n" for taxid, parent, rank, _ in NODES)
    )
    (tmp_path / "names.dmp").write_text(
        "".join(f"{taxid}\t|\t{name}\t|\t\t|\tscientific name\t|\n" for taxid, *_, name in NODES)
    )
    write_table(read_taxdump(tmp_path), tmp_path / "table")
    monkeypatch.setattr(ncbi_table, "TABLE_DIRECTORY", tmp_path / "table")
    monkeypatch.setattr(ncbi_table, "_read_shard", ncbi_table._read_shard.__wrapped__)
    insect, bacterium = ncbi_table.find_genera("Bacillus")
    assert (insect.taxid, insect.species_count, insect.epithets) == (11, 1, ("rossius",))
    assert [name for _, name in insect.get_lineage()] == ["Eukaryota", "Bacillidae", "Bacillus"]
    assert bacterium.get_lineage() == (("domain", "Bacteria"), ("genus", "Bacillus"))
    assert ncbi_table.find_genera("Escherichia") == []
