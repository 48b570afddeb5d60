import gzip
from dataclasses import fields, replace

import pytest

from placer.errors import InputError
from placer.io.headers import parse_header
from placer.io.identifiers import match_ids
from placer.io.lineages import get_name_at_rank
from placer.io.tables import read_ids
from placer.sequence.records import Genome, Taxon
from placer.taxonomy.assign import assign_labels, update_labels
from tests.io.samples import make_workbook, make_zip, parse_lineage, read_column, read_labels

CLEAN_TABLE = (
    "accession\torganism\tdomain\tfamily\tgenus\tspecies\n"
    "007\tHomo sapiens Müller\tEukaryota\tHominidae\tHomo\tHomo sapiens\n"
    "NC_000002.1\tMus musculus\tEukaryota\tMuridae\tMus\tMus musculus\n"
)
IDS = ["007", "NC_000002.1"]
RANKED = ("domain", "family", "genus", "species")
HUMAN = tuple(zip(RANKED, ["Eukaryota", "Hominidae", "Homo", "Homo sapiens"], strict=True))
MOUSE = tuple(zip(RANKED, ["Eukaryota", "Muridae", "Mus", "Mus musculus"], strict=True))
HEADER, ROWS = CLEAN_TABLE.split("\n", 1)

EQUIVALENT_TABLES = {
    "tsv": CLEAN_TABLE,
    "csv": CLEAN_TABLE.replace("\t", ","),
    "semicolons": CLEAN_TABLE.replace("\t", ";"),
    "quoted": '"' + CLEAN_TABLE.replace("\t", '","').replace("\n", '"\n"')[:-1],
    "excel utf-8": CLEAN_TABLE.replace("\t", ",").replace("\n", "\r\n").encode("utf-8-sig"),
    "excel unicode": CLEAN_TABLE.replace("\n", "\r\n").encode("utf-16"),
    "excel windows": CLEAN_TABLE.replace("\t", ";").encode("cp1252"),
    "cr": CLEAN_TABLE.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN_TABLE.encode()),
    "upper-case header": f"{HEADER.upper()}\n{ROWS}",
    "commented header": f"#{CLEAN_TABLE}",
    "extra spaces": CLEAN_TABLE.replace("\t", " \t\u00a0 ").replace("Mus m", "Mus  m"),
    "empty rows": "\n\t\t\n" + CLEAN_TABLE.replace("\n", "\n\t\t\t\n\n"),
    "title": f"Table S1, species, and their ranks\t\t\n\n{CLEAN_TABLE}",
    "sep line": "sep=;\n" + CLEAN_TABLE.replace("\t", ";"),
    "extra columns": "".join(
        f'{n}\t{row}\t"5 a,b;c\n' for n, row in enumerate(CLEAN_TABLE.splitlines())
    ),
    "trailing delimiters": f"{HEADER}\n" + ROWS.replace("\n", "\t\t\n"),
    "superkingdom": CLEAN_TABLE.replace("domain", "Superkingdom"),
    "other version": CLEAN_TABLE.replace(".1", ".2"),
    "no version": CLEAN_TABLE.replace(".1", ""),
    "epithets": CLEAN_TABLE.replace("\tHomo sapiens\n", "\tsapiens\n"),
    "letter case": CLEAN_TABLE.replace("Muridae\tMus\tMus musculus", "MURIDAE\tmus\tmus Musculus"),
    "full stops": CLEAN_TABLE.replace("Muridae\tMus\tMus musculus", "Muridae.\tMus\tM. musculus."),
    "subspecies": CLEAN_TABLE.replace("musculus\n", "musculus domesticus\n"),
    "workbook": make_workbook(
        {"about": [["id"]], "data": [r.split("\t") for r in CLEAN_TABLE.splitlines()]}
    ),
    "merged cells": make_workbook(
        {"a": [r.split("\t") for r in CLEAN_TABLE.splitlines()]}, merged_range="C2:C3"
    ),
    "italics": CLEAN_TABLE.replace("Mus musculus", "<i>Mus musculus</i>"),
    "R's row names": '"{}"\n"1" "{}"\n"2" "{}"\n'.format(
        *CLEAN_TABLE.replace("\t", '" "').splitlines()
    ),
    "R's row names in TSV": "{}\n1\t{}\n2\t{}\n".format(*CLEAN_TABLE.splitlines()),
    "BOLD's headings": CLEAN_TABLE.replace(
        "family\tgenus\tspecies", "family_name\tGENUS_NAME\tspecies"
    ),
    "prefixes": CLEAN_TABLE.replace("Muridae\tMus\tMus m", "f__Muridae\tg__Mus\ts__m"),
    "repeated rows": CLEAN_TABLE + CLEAN_TABLE,
}


@pytest.fixture
def read_lineage(save):
    """Return a function that reads the lineage of the id ``a`` from a table's text."""
    return lambda text, header="": read_labels(save(text), ["a"], [header])[0][1]


@pytest.mark.parametrize("variant", EQUIVALENT_TABLES)
def test_same_result_as_a_clean_table(save, variant):
    labels = read_labels(save(EQUIVALENT_TABLES[variant]), IDS, ["", ""])
    assert labels == [("Homo sapiens Müller", HUMAN), ("Mus musculus", MOUSE)]


@pytest.mark.parametrize(
    "table",
    [
        "Feature ID\tTaxon\tConfidence\na\td__Eukaryota; p__; f__Hominidae; g__Homo; s__sapiens\t1",
        "a\td__Eukaryota;f__Hominidae;g__Homo;s__Homo sapiens\n",
        "id,taxonomy\na,k__Eukaryota;f__Hominidae;g__Homo;s__Homo_sapiens;",
        'id,taxonomy\na,"d:Eukaryota,f:Hominidae,g:Homo(0.99),s:Homo_sapiens"',
        "id,domain,class,family,genus,species\n"
        "a,Eukaryota_1,class_Hominidae_2,Hominidae_2,Homo_3,Homo_sapiens_4",
        "id,domain,order,family,species\na,d__Eukaryota,o__,f__Hominidae,s__Homo sapiens",
        f"a\t9606\tEukaryota\tnan\tnan\tnan\tHominidae\tHomo\tHomo_sapiens\t{'ACGT' * 20}",
        'A title\n\n"d__Eukaryota;f__Hominidae;g__Homo;s__Homo sapiens",a',
        "id;lineage\na;d__Eukaryota;f__Hominidae;g__Homo;s__Homo sapiens",
        "id,domain,order,class,family,genus,species\na,Eukaryota,NA,,Hominidae,Homo,Homo sapiens",
        "id,domain,family,species\na,Eukaryota,Hominidae,Homo sapiens",
        "id,domain,family,scientific name\na,Eukaryota,Hominidae,Homo sapiens",
        "species,genus,family,domain,sample\nHomo sapiens,Homo,Hominidae,Eukaryota,a",
    ],
)
def test_ways_to_write_ranks(read_lineage, table):
    assert read_lineage(table) == HUMAN


@pytest.mark.parametrize(
    ("table", "header"),
    [
        ("id,lineage\na,Eukaryota; Hominidae; Homo; Homo sapiens", ""),
        ("id,lineage\na,Eukaryota; Hominidae; Homo sapiens", ""),
        ("id,lineage\na,root;Eukaryota;Hominidae;Homo;Homo sapiens;Homo sapiens idaltu", ""),
        ("id,organism,lineage\na,Homo sapiens,Eukaryota; Hominidae; Homo.", ""),
        ("id,species,lineage\na,Homo sapiens,Eukaryota; Hominidae", ""),
        ("id,lineage\na,Eukaryota; Hominidae; Homo.", "Homo sapiens mitochondrion, complete"),
    ],
)
def test_unranked_lineage_gets_genus_and_species(read_lineage, table, header):
    assert read_lineage(table, header) == ((None, "Eukaryota"), (None, "Hominidae"), *HUMAN[2:])


def test_rank_columns_and_lineage_merge(read_lineage):
    table = "id,family,genus,species,lineage\na,Muridae,Mus,Mus musculus,{}"
    full = read_lineage(table.format("Glires; Muridae; Murinae; Mus; Mus; Mus musculus"))
    assert [rank for rank, _ in full] == [None, "family", None, "genus", None, "species"]
    assert read_lineage(table.format("Primates; Hominidae; Homo; Homo sapiens")) == MOUSE[1:]


def test_blank_rank_is_not_guessed(read_lineage):
    table = "id,organism,family,genus,species\na,Mus musculus,Muridae,Mus,"
    assert read_lineage(table) == MOUSE[1:3]


def test_homonyms_differ_in_their_paths(save):
    table = save("id,kingdom,genus\na,Metazoa,Morus\nb,Viridiplantae,Morus")
    (_, gannet), (_, mulberry) = read_labels(table, ["a", "b"], ["", ""])
    assert gannet[-1] == mulberry[-1]
    assert gannet != mulberry


@pytest.mark.parametrize(
    "name",
    [
        "Plasmodium sp.",
        "Plasmodium sp",
        "Plasmodium Sp.",
        "Plasmodium_sp._7",
        "sp.",
        "Plasmodium spp.",
        "Plasmodium n. sp. RLM-2004",
        "Plasmodium cf. vivax",
        "cf. Plasmodium vivax",
        "Plasmodium aff. vivax X",
        "Plasmodium nr. vivax",
        "Plasmodium vivax?",
        "unclassified Plasmodium",
        "Uncultured Plasmodium",
        "Plasmodium environmental sample",
        "Plasmodium vivax x Plasmodium ovale",
        "Plasmodium × vivax",
        "Plasmodium hybrid cultivar",
        "Plasmodium vivax complex sp. 2",
        "Plasmodium vivax sensu lato",
    ],
)
def test_placeholders_are_no_species(read_lineage, name):
    above = (("family", "Plasmodiidae"), ("genus", "Plasmodium"))
    assert read_lineage(f"id,family,genus,species\na,Plasmodiidae,Plasmodium,{name}") == above
    assert parse_lineage(f"f__Plasmodiidae;g__Plasmodium;s__{name}") == above
    plain = read_lineage(f"id,organism,lineage\na,{name},Plasmodiidae; Plasmodium; {name}")
    assert get_name_at_rank(plain, "species") is None


@pytest.mark.parametrize(
    ("text", "genus"),
    [
        ("Plasmodiidae; Plasmodium; unclassified Plasmodium; Plasmodium sp.", "Plasmodium"),
        ("Insecta; Diptera; environmental samples; Diptera sp. 4", None),
        ("Diptera; Chironomidae; Chironomidae sp.", None),
    ],
)
def test_genus_of_a_placeholder(text, genus):
    assert get_name_at_rank(parse_lineage(text), "genus") == genus
    assert len(parse_lineage(text)) == 2


def test_forma_specialis_is_no_placeholder():
    assert (
        parse_lineage("Fusarium; Fusarium oxysporum f. sp. cubense")[-1].name
        == "Fusarium oxysporum"
    )


def test_id_matching():
    known = ["7", "007", "NC_000001.1", "NC_000001.2", "NC_000002", "bird.1"]
    requested_ids = ["007", "07", "NC_000001.2", "NC_000001", "NC_000002.3", "bird", "bird.2"]
    assert match_ids(requested_ids, known) == [1, None, 3, None, 4, None, None]


def test_sequence_without_a_row_is_kept_and_counted(save, caplog):
    caplog.set_level("INFO")
    original_lineage = (Taxon(None, "Aves"), Taxon("genus", "Morus"))
    genomes = [
        Genome("007", b"A"),
        Genome("x", b"C", "a bird"),
        Genome("y", b"G", lineage=original_lineage),
    ]
    assert [g.lineage for g in assign_labels(genomes, save(CLEAN_TABLE))] == [
        HUMAN,
        (),
        original_lineage,
    ]
    assert "no entry for 2 of 3" in caplog.text
    assert "taxdump" in caplog.text


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (CLEAN_TABLE, r"table has '007', 'NC_000002.1'; the sequences have 'a'"),
        ("id,genus\na,Mus\na,Homo", "lines 2 and 3"),
        ("id,genus,genus\na,Mus,Homo", "two different 'genus' columns"),
        ("id,organism,genus\na,Mus sp., Kenya,Mus", "line 2: the row has 4 cells"),
        ('id,genus,note\nb,Mus,"open\na,Homo,', "line 2: .*quotation"),
        ("id,specie\na,Mus", "columns are 'id', 'specie'. Did you mean 'specie'"),
        ("", "is empty"),
        (">a\nACGT\n", "no header"),
        (make_zip({"xl/workbook.xml": ""}), "damaged or locked workbook"),
        (bytes(range(256)), "not UTF-8"),
    ],
    ids=lambda value: repr(value[:10]),
)
def test_unusable_table(read_lineage, table, message):
    with pytest.raises(InputError, match=message):
        read_lineage(table)


def test_read_column(save):
    table = save("id,Host plant\na,oak\nb,NA\n")
    assert read_column(table, "host_plant", ["b", "a", "c"]) == [None, "oak", None]
    with pytest.raises(InputError, match="'site'"):
        read_column(table, "site", ["a"])


@pytest.mark.parametrize(
    "text",
    [
        "007\n=b\n",
        "\ufeff# to go\r\n >007 \r\n\r\n'=b",
        "007  # chimera, wrong id\n=b\t# too\n",
        "Accession\n007\n=b\n",
        "verdict,id\nmixed,007\nmixed,=b\n",
        "007\tHomo sapiens\n=b\tMus\n".encode("utf-16"),
    ],
)
def test_read_ids(save, text):
    assert read_ids(save(text)) == ["007", "=b"]


def test_ids_that_resemble_headings(save):
    assert read_ids(save("a\ngenome\nquery\n")) == ["a", "genome", "query"]


def test_a_row_whose_ranks_are_all_blank_gains_no_taxon_from_its_organism(tmp_path):
    table = tmp_path / "table.csv"
    table.write_text("id,organism,family,genus,species\nq,Plamsodium vivax,,,\n")
    assert read_labels(table, ["q"], [""]) == [("Plamsodium vivax", ())]


def make_genome(header, source=""):
    id, (organism, lineage, _), *_ = parse_header(header)
    return Genome(id, header.encode(), organism, lineage, source, header=header)


@pytest.mark.parametrize(
    ("header", "key"),
    [
        ("ENA|AB000001|AB000001.1 a title", "AB000001.1"),
        ("gi|7|ref|NC_000001.1| a title", "NC_000001"),
        ("gb|AB000001;AB000002|Sula_sula", "AB000002"),
        ("gb|AB000001|Sula_sula", "gb|AB000001|Sula_sula"),
        ("AB000001.1.5.700", "AB000001.1"),
        ("A1-24|Sula sula|16S", "A1-24"),
        ("H_SISKIN1", "SISKIN1"),
        ("lcl|bird7", "bird7"),
        ("bird 7 from Kenya", "bird 7"),
        ("bird_7", "bird 7"),
        ("contig_1", "b7.fasta"),
        ("contig_1", "run/b7"),
    ],
)
def test_common_id_formats_match_their_row(save, header, key):
    table = save(f"well,genus,tube\nA1,Mus,other\nA2,Morus,{key}\n")
    (genome,) = assign_labels([make_genome(header, "run/b7.fasta")], table)
    assert (genome.lineage, genome.extra) == ((("genus", "Morus"),), (("well", "A2"),))


@pytest.mark.parametrize("header", ["bird.2", "gb|AB000001;AB000002|x", "bird7", "07"])
def test_ambiguous_ids_match_no_row(save, header):
    table = save("id,genus\nbird,Aus\nAB000001,Bus\nAB000002,Cus\n7,Dus\n")
    _, genome = assign_labels(
        [make_genome("bird", "bird.fa"), make_genome(header, "bird.fa")], table
    )
    assert not genome.lineage


def test_shared_ids_are_disambiguated_unless_they_are_errors():
    headers = ["s1 COI gene", "s1 16S gene", "s2 Mus musculus", "s2 Sula sula"]
    headers += ["AB000001.1 a", "AB000001.1 b"]
    ids = [genome.id for genome in assign_labels(list(map(make_genome, headers)), None)]
    assert ids == ["s1 COI", "s1 16S", "s2", "s2", "AB000001.1", "AB000001.1"]


def test_other_columns_and_taxids_are_kept(save, caplog):
    caplog.set_level("INFO")
    table = save("id,Host plant,taxid,genus,lat,note\na,oak,7,Aus,'-3.5,\n")
    (genome,) = assign_labels([Genome("a", b"")], table)
    assert (genome.taxid, genome.extra) == (7, (("Host plant", "oak"), ("lat", "-3.5")))
    assert "'Host plant', 'lat', 'note'" in caplog.text


@pytest.mark.parametrize("cell", ["8467", "8467.0", "8,467", "8.467", "8 467", "8.467E+03"])
def test_taxids_as_spreadsheets_write_them(save, cell):
    assert assign_labels([Genome("a", b"")], save(f"id\ttaxid\na\t{cell}"))[0].taxid == 8467


@pytest.mark.parametrize("step", [1, -1])
def test_a_table_of_species_completes_the_names(save, step):
    names = save("id,species\na,Mus musculus\nb,Mus novus\nc,Morus alba", "names")
    species = save(
        "domain,family,species\nEukaryota,Muridae,Mus musculus\n"
        "Eukaryota,Sulidae,Morus bassanus\nEukaryota,Moraceae,Morus nigra"
    )
    genomes = [*map(make_genome, ["a", "b", "c", "d Mus musculus", "Mus_musculus_7"])]
    a, b, c, d, e = (g.lineage for g in assign_labels(genomes, [names, species][::step]))
    assert a == d == e == MOUSE
    assert b == (*MOUSE[:3], ("species", "Mus novus"))
    assert c == (("genus", "Morus"), ("species", "Morus alba"))


def test_later_table_takes_precedence(save):
    tables = [save(CLEAN_TABLE), save("id,genus\n007,Pan\nx,Sula", "more")]
    genomes = assign_labels([Genome(id, b"") for id in [*IDS, "x"]], tables)
    assert [get_name_at_rank(genome.lineage, "genus") for genome in genomes] == [
        "Pan",
        "Mus",
        "Sula",
    ]


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("id,organism\na,Mus musculus", MOUSE),
        ("id,organism\na,Mus spretus", (*MOUSE[:3], ("species", "Mus spretus"))),
        ("id,organism\na,Mus sp. 7", MOUSE[:3]),
        ("id,organism\na,Hominidae sp.", HUMAN[:2]),
        ("id,organism\na,Homo erectus", (*HUMAN[:3], ("species", "Homo erectus"))),
        ("id,species\na,Nus bus", (*MOUSE[:2], ("genus", "Nus"), ("species", "Nus bus"))),
        ("id,family\na,Nesomyidae", (MOUSE[0], ("family", "Nesomyidae"), *MOUSE[2:])),
        ("id,family,species\na,,Mus musculus", (MOUSE[0], *MOUSE[2:])),
        ("id,taxid\na,10090", MOUSE),
    ],
)
def test_relabelling_keeps_ranks_that_the_table_omits(save, table, expected):
    stored = [
        Genome(id, b"", lineage[-1][1], tuple(map(Taxon._make, lineage)), extra=(("host", "oak"),))
        for id, lineage in (("a", MOUSE), ("b", HUMAN))
    ]
    a, b = update_labels(stored, save(table))
    assert (a.lineage, a.extra, b) == (expected, stored[0].extra, stored[1])


def test_relabelling_requires_the_exact_accession_version(save):
    with pytest.raises(InputError, match="No id"):
        update_labels([Genome("NC_000002.2", b"")], save(CLEAN_TABLE))


def test_labelling_changes_only_the_label(save):
    # No field has its default, so a field that labelling drops makes the genomes differ.
    values = {field.name: f"the {field.name}" for field in fields(Genome)}
    genome = Genome(**values | {"id": "007", "lineage": (), "taxid": None, "extra": ()})
    (labelled,) = assign_labels([genome], save(CLEAN_TABLE))
    assert labelled == replace(genome, organism="Homo sapiens Müller", lineage=HUMAN)
