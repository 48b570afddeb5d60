"""Names without lineages, corrections, checklists, and the history of removed records."""

import csv
import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

import placer
from placer import Genome, Taxon
from placer.builder.open_database import delete_cached_index, open_records
from placer.classify import derive
from placer.io.lineages import infer_lineage
from placer.taxonomy.assign import update_labels
from placer.taxonomy.checklist import match_checklist
from placer.taxonomy.completion import add_ancestors, complete_binomials, find_disjoint_taxon
from tests.sequences import HUMAN, SNAPPER, load_example, load_starter, mutate_sequence
from tests.store.synthetic import STORED_DATABASES, build_database, simulate_genomes, write_inputs


def list_names(lineage):
    return [taxon.name for taxon in lineage]


@pytest.mark.parametrize(
    ("name", "family"),
    [
        ("Atilax paludinosus", "Herpestidae"),
        ("Morus bassanus", "Sulidae"),
        ("Morus alba", "Moraceae"),
        ("Bacillus subtilis", "Bacillaceae"),
        ("Morus nova", None),
        ("Nosuchgenus alba", None),
    ],
)
def test_ancestors_come_from_ncbi_and_homonyms_are_not_guessed(name, family):
    assert dict(add_ancestors(infer_lineage(name))).get("family") == family


def test_given_ranks_take_precedence_over_ncbi():
    given = (Taxon("class", "Reptilia"), Taxon("family", "Cheloniidae"), Taxon("genus", "Caretta"))
    lineages = [given, infer_lineage("Caretta caretta"), infer_lineage("Natator depressus")]
    assert complete_binomials(lineages) == [*lineages[:2], (given[1], *lineages[2])]
    assert list_names(add_ancestors(given)[:-3]) == ["Eukaryota", "Metazoa", "Chordata"]


def test_taxonomies_that_differ_only_in_names_are_not_disjoint():
    whale = (Taxon("order", "Cetacea"), *infer_lineage("Orcinus orca"))
    assert find_disjoint_taxon(whale, (Taxon("order", "Artiodactyla"),)) is None
    assert find_disjoint_taxon(whale, (Taxon("family", "Felidae"),)) == ("order", "Artiodactyla")


def test_a_library_of_binomials_gets_higher_ranks_but_stores_only_its_own(tmp_path):
    records = [record for record in load_starter().values() if "species" in dict(record.lineage)]
    (tmp_path / "names.fasta").write_text(
        "".join(f">{r.id} {r.lineage[-1].name}\n{r.sequence.decode()}\n" for r in records)
    )
    db = placer.build_db(tmp_path / "names.fasta", tmp_path / "db", no_map=True).path
    (placement,) = placer.place(load_example("new_genus"), db)
    assert {call.rank: call.name for call in placement.lineage}["family"] == "Cheloniidae"
    assert {lineage[0].rank for lineage in placer.open_reference(db).lineages} == {"genus"}
    placer.export(tmp_path / "sintax.fasta", db, format="sintax")
    assert "f:Cheloniidae,g:Caretta" in (tmp_path / "sintax.fasta").read_text()


@pytest.mark.parametrize(
    ("name", "verdict", "attention"),
    [
        ("Natator depressus", "absent", False),
        ("Noctua pronuba", "conflict", True),
        ("Atilax paludinosus", "conflict", True),
        ("Nosuchgenus depressus", "unconfirmed", True),
        ("Morus nova", "unconfirmed", True),
    ],
)
def test_a_name_of_a_missing_genus_is_checked(reference, name, verdict, attention):
    genome = Genome("q", load_example("new_genus").sequence, lineage=infer_lineage(name))
    (finding,) = placer.audit([genome], reference)
    assert (finding.verdict, finding.attention) == (verdict, attention)
    assert finding.evidence.startswith("Cannot check") == (verdict == "unconfirmed")


def test_an_absent_label_that_nothing_supports_needs_attention(reference):
    sequence = mutate_sequence(load_starter()[HUMAN].sequence, 0.3)
    (finding,) = placer.audit(
        Genome("q", sequence, lineage=infer_lineage("Noctua pronuba")), reference
    )
    assert (finding.verdict, finding.attention) == ("absent", True)
    assert "lacks the phylum Arthropoda, so the label cannot be checked." in finding.evidence


def test_real_swaps_with_missing_genera_are_conflicts(shared_data, real_genomes, tmp_path):
    case = shared_data.parent / "cases" / "audit-absent-hides-swap"
    orders = {"Primates", "Chiroptera", "Carnivora", "Ephemeroptera"}
    with (shared_data / "reference.tsv").open(encoding="utf-8") as stream:
        rows = [row for row in csv.DictReader(stream, delimiter="\t") if row["order"] in orders]
    (tmp_path / "ref.fasta").write_text(
        "".join(
            f">{row['accession']} {row['species']}\n{real_genomes[row['accession']].decode()}\n"
            for row in {row["genus"]: row for row in rows}.values()
        )
    )
    db = placer.build_db(tmp_path / "ref.fasta", tmp_path / "db", no_map=True).path
    findings = placer.audit(case / "q.fasta", db, taxonomy=case / "labels.tsv")
    assert [finding.verdict for finding in findings] == ["conflict", "conflict"]


@pytest.mark.parametrize("heading", ["species", "organism", "scientific name"])
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Chelydra sp.", ["Chelydridae", "Chelydra"]),
        ("Chelydra cf. serpentina", ["Chelydridae", "Chelydra"]),
        ("cf. Chelydra serpentina", ["Chelydridae", "Chelydra"]),
        ("unclassified", ["Chelydridae", "Chelydra"]),
        ("Chelydra serpentina x C. rossignonii", ["Chelydridae", "Chelydra"]),
        ("Chelydra serpentina x Macrochelys temminckii", ["Chelydridae"]),
        ("unclassified Chelydridae", ["Chelydridae"]),
        ("Macrochelys sp.", ["Chelydridae", "Macrochelys"]),
        ("Caretta sp.", ["Cheloniidae", "Caretta"]),
        ("", ["Chelydridae", "Chelydra", "Chelydra serpentina"]),
    ],
)
def test_a_placeholder_withdraws_the_species_and_keeps_higher_ranks(save, heading, name, expected):
    stored = [load_starter()[SNAPPER], load_starter()["JX454977.1"]]
    table = save(f"id\t{heading}\n{SNAPPER}\t{name}\n")
    updated = update_labels(stored, table)
    ranked = [taxon for taxon in updated[0].lineage if taxon.rank]
    assert list_names(ranked) == ["Eukaryota", "Metazoa", "Chordata", "Testudines", *expected]
    assert updated[0].organism == (name or stored[0].organism)
    assert updated[1] == stored[1]
    assert update_labels(updated, table) == updated


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("id\tSite\na\twithheld\n", (("site", "withheld"), ("year", "2020"))),
        ("id\tsite\na\t\n", (("year", "2020"),)),
        ("id\tspecies\tsite\tsex\na\t\t\tf\n", (("year", "2020"), ("sex", "f"))),
    ],
)
def test_a_stored_column_is_set_or_cleared(save, table, expected):
    stored = replace(load_starter()[SNAPPER], id="a", extra=(("site", "7"), ("year", "2020")))
    assert update_labels([stored], save(table)) == [replace(stored, extra=expected)]


@pytest.mark.parametrize("is_excluded", [False, True])
def test_build_map_erases_the_names_of_removed_records(tmp_path, is_excluded):
    *genomes, private, later = simulate_genomes(2, 2, 2)
    db = build_database(tmp_path / "db", genomes).path
    placer.add(write_inputs(tmp_path, [replace(private, id="SECRET")], "client")[0], db)
    (tmp_path / "ids").write_text("SECRET\n")
    if not is_excluded:
        placer.remove("SECRET", db)
    exclude = tmp_path / "ids" if is_excluded else None
    placer.add(write_inputs(tmp_path, [later], "later")[0], db, exclude=exclude)
    placer.build_map(db)
    content = b"".join(path.read_bytes() for path in db.rglob("*") if path.is_file())
    assert b"client" not in content
    assert (b"SECRET" in content) == is_excluded
    last_event = json.loads((db / "manifest.json").read_text())["history"][-1]
    assert last_event["source"] == ("(erased)" if is_excluded else "later.fasta")


def test_a_migration_does_not_delete_the_index_that_a_reader_is_deriving(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    db = shutil.copytree(STORED_DATABASES / "format-1", tmp_path / "db")
    old, barrier = open_records(db), threading.Barrier(2, timeout=60)
    derive_arrays = derive.derive_classifier_arrays

    def derive_after_migration(*args, **options):
        barrier.wait()
        barrier.wait()
        return derive_arrays(*args, **options)

    monkeypatch.setattr(derive, "derive_classifier_arrays", derive_after_migration)
    with ThreadPoolExecutor(1) as pool:
        reader = pool.submit(placer.open_reference, db)
        barrier.wait()
        placer.build_map(db)
        barrier.wait()
        reference = reader.result()
    delete_cached_index(old)
    assert not list(tmp_path.glob("cache/placer/derived/*/arrays"))
    assert next(placer.place(reference.genome(1), reference)).neighbours[0].identity == 100


@pytest.mark.parametrize(
    "content",
    [
        "species\tsynonyms\nPeriparus ater\tParus ater; P. aterrimus\nSitta europaea\tSitta caesia",
        "scientificName,validName\nParus ater,Periparus ater\nPeriparus ater,Periparus ater\n"
        "Sitta caesia,Sitta europaea\nSitta europaea,\n",
        "taxonID,scientificName,acceptedNameUsageID\n1,Periparus ater,\n2,Parus ater,1\n"
        "3,Sitta europaea,3\n4,Sitta caesia,3\n",
    ],
)
def test_synonyms_count_as_one_species_under_the_stored_name(save, content):
    names = match_checklist(save(content), [infer_lineage("Parus ater")])
    assert names == ["Parus ater", "Sitta europaea"]


@pytest.mark.parametrize("name", ["Caretta careta", "Caretta caertta", "Carretta caretta"])
def test_a_checklist_typo_is_reported_but_not_corrected(save, reference, caplog, name):
    missing = placer.missing_species(save(f"{name}\nNatator depressus\n"), reference)
    assert missing == [name, "Natator depressus"]
    assert f"species: {name} (Caretta caretta?)." in caplog.text


def test_the_kraken_report_has_ncbi_taxids(tmp_path):
    human = load_starter()[HUMAN]
    (tmp_path / "taxids.tsv").write_text(f"id\ttaxid\n{HUMAN}\t9606\n")
    db = shutil.copytree(placer.open_reference().path, tmp_path / "db")
    placer.relabel(tmp_path / "taxids.tsv", db)
    placements = placer.place(Genome("q", mutate_sequence(human.sequence, 0.001)), db)
    placer.write_kraken(placements, tmp_path / "report", db)
    taxids = [line.split("\t")[4] for line in (tmp_path / "report").read_text().splitlines()]
    assert " ".join(taxids) == "0 1 2759 33208 7711 40674 9443 9604 9605 9606"
