import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from placer.io.headers import parse_header
from placer.io.writers import format_dada2_lineage, format_qiime_lineage, format_sintax_lineage
from placer.sequence.records import RANKS, Taxon
from tests.io.samples import format_fasta, make_dna, parse_lineage

TURTLE_LINEAGE = "o:Testudines f:Cheloniidae g:Caretta s:Caretta caretta"
BINOMIAL_LINEAGE = "g:Caretta s:Caretta caretta"
MIDORI_LINEAGE = (
    "Eukaryota_2759;Chordata_7711;class_Testudines_8459;Testudines_8459;Cheloniidae_8465;"
    "Caretta_8466;Caretta caretta_8467"
)
EXPECTED_BY_HEADER = {
    "a;size=3;tax=d:Eukaryota,o:Testudines,f:Cheloniidae,g:Caretta,s:Caretta_caretta;": (
        "a",
        f"d:Eukaryota {TURTLE_LINEAGE}",
    ),
    "X1.1.<1.>658;tax=k:Eukaryota_2759,c:class_Testudines_8459,o:Testudines_8459,"
    "f:Cheloniidae_8465,g:Caretta_8466,s:Caretta caretta_8467;": (
        "X1.1.<1.>658",
        f"d:Eukaryota {TURTLE_LINEAGE}",
    ),
    "a\troot_1;cellular organisms_131567;superkingdom_Eukaryota_2759;clade_Amniota_32524;"
    "order_Testudines_8459;family_Cheloniidae_8465;genus_Caretta_8466;"
    "species_Caretta caretta_8467;subspecies_Caretta caretta gigas_9": (
        "a",
        f"d:Eukaryota -:Amniota {TURTLE_LINEAGE}",
    ),
    "a tax=f:Cheloniidae_8465,g:Caretta_8466,s:Caretta sp. A,B_9": ("a", "f:Cheloniidae g:Caretta"),
    "a k__Eukaryota_1;g__Caretta_2;s__Caretta sp. A|B_9": ("a", "d:Eukaryota g:Caretta"),
    f"a\troot_1;{MIDORI_LINEAGE}": ("a", f"d:Eukaryota p:Chordata {TURTLE_LINEAGE}"),
    f"a###root_1;{MIDORI_LINEAGE}": ("a", f"d:Eukaryota p:Chordata {TURTLE_LINEAGE}"),
    f"{MIDORI_LINEAGE};": ("", f"d:Eukaryota p:Chordata {TURTLE_LINEAGE}"),
    "Eukaryota;Chordata;NA;Testudines;Cheloniidae;Caretta;caretta": (
        "",
        f"d:Eukaryota p:Chordata {TURTLE_LINEAGE}",
    ),
    "Animalia;Chordata;Aves;": ("", "k:Animalia p:Chordata c:Aves"),
    "Chordata;Reptilia;Testudines;Cheloniidae;Caretta;Caretta_caretta": (
        "",
        f"p:Chordata c:Reptilia {TURTLE_LINEAGE}",
    ),
    "Eukaryota;Chordata;Testudines;Cheloniidae;Caretta;Caretta caretta": (
        "",
        f"-:Eukaryota -:Chordata -:Testudines -:Cheloniidae {BINOMIAL_LINEAGE}",
    ),
    "a o__Testudines; f__Cheloniidae; g__Caretta; s__caretta": ("a", TURTLE_LINEAGE),
    "Seq_1;Eukaryota;Chordata;NA;Testudines;Cheloniidae;Caretta;Caretta_caretta": (
        "Seq_1",
        f"d:Eukaryota p:Chordata {TURTLE_LINEAGE}",
    ),
    "A1-24|Caretta caretta|COI-5P|JX454977": ("A1-24", BINOMIAL_LINEAGE),
    "A1-24|Cheloniidae|16S": ("A1-24|16S", "f:Cheloniidae"),
    "A1-24|COI-5P|Costa Rica|Animalia,Chordata,None,Testudines,Cheloniidae,Cheloniinae,None,"
    "Caretta,Caretta caretta,None": ("A1-24", f"k:Animalia p:Chordata {TURTLE_LINEAGE}"),
    "A1-24|COI-5P|Korea, South|Animalia,Chordata,Aves,None,None,None,None,None,None": (
        "A1-24",
        "k:Animalia p:Chordata c:Aves",
    ),
    "gb|JX454977;JX454984|Caretta_caretta (loggerhead)": ("JX454977", BINOMIAL_LINEAGE),
    "gi|1|ref|NC_016923.1| Caretta caretta mitochondrion": (
        "gi|1|ref|NC_016923.1|",
        BINOMIAL_LINEAGE,
    ),
    "seq1 [topology=circular] [organism=Caretta caretta] from Crete": ("seq1", BINOMIAL_LINEAGE),
    "JX454977.1 UNVERIFIED: Caretta caretta voucher 7 cytochrome b": (
        "JX454977.1",
        BINOMIAL_LINEAGE,
    ),
    "AB000001.1 MAG: Cervus nippon mitochondrion": ("AB000001.1", "g:Cervus s:Cervus nippon"),
    "AB000001.1 Plasmodium sp. 7 cytochrome b": ("AB000001.1", "-:Plasmodium"),
    "t1 Caretta caretta": ("t1", BINOMIAL_LINEAGE),
    "P_SGS1_Plasmodium_relictum": (
        "P_SGS1_Plasmodium_relictum",
        "g:Plasmodium s:Plasmodium relictum",
    ),
    "t1; 71-1040; +; rrnS": ("t1|rrnS", ""),
}
FREE_TEXT = [
    "contig_1 Final assembly",
    "contig_1 Sanger consensus",
    "contig_1 Raw data",
    "S12345 Green turtle",
    "s1 Loggerhead turtle mitochondrion, complete genome",
    "AB000001.1 Human mitochondrion",
    "AB000001.1 Uncultured eukaryote clone 7",
    "s1 Kenya; 2019; liver",
    "ASV1;size=12;sample=Cheloniidae;",
    "Sample;A;B",
    "s1|Kenya|2019",
    "k141_7 flag=1 multi=30.0 len=16500",
    "P_SAMPLE01",
]


def format_lineage(lineage):
    return " ".join(f"{(rank or '-')[0]}:{name}" for rank, name in lineage)


@pytest.mark.parametrize("header", EXPECTED_BY_HEADER)
def test_header_formats_give_id_and_lineage(header):
    parsed = parse_header(header)
    assert (parsed.id, format_lineage(parsed.annotation.lineage)) == EXPECTED_BY_HEADER[header]


@pytest.mark.parametrize("header", FREE_TEXT)
def test_free_text_is_not_parsed_as_a_taxon(header):
    id, _, rest = header.partition(" ")
    assert parse_header(header)[:2] == (id, (rest, (), None))


def test_midori_gives_the_taxid():
    assert parse_header(f"a root_1;{MIDORI_LINEAGE}").annotation[::2] == ("Caretta caretta", 8467)


def test_numbered_names_keep_their_numbers():
    assert format_lineage(parse_lineage("f__Fam_1;g__Aus_2")) == "f:Fam 1 g:Aus 2"


def test_an_id_for_a_bare_lineage_depends_only_on_the_record(read):
    records = [
        format_fasta("Metazoa;Chordata;Aves;", make_dna(90, seed), 40 + seed) for seed in range(3)
    ]
    ids = [genome.id for genome in read("".join(records))]
    assert len(set(ids)) == 3
    assert [genome.id for genome in read("".join(records[::-1]), "other.fa")] == ids[::-1]


def test_records_of_a_species_share_one_lineage(read):
    first, second = read("".join(format_fasta(f"{id};tax=c:Aves,g:Sula;", "ACGT") for id in "ab"))
    assert first.lineage is second.lineage


SULA_LINEAGE = [
    "Eukaryota",
    "Metazoa",
    "Chordata",
    "Aves",
    "Suliformes",
    "Sulidae",
    "Sula",
    "Sula sula",
]


@settings(max_examples=300)
@given(st.sets(st.sampled_from(RANKS), min_size=1), st.booleans(), st.booleans())
def test_exported_lineages_round_trip(ranks, with_domain, has_unusual_names):
    names = dict(zip(RANKS, SULA_LINEAGE, strict=True)) | (
        {"order": "Sul,a;b|c"} if has_unusual_names else {}
    )
    if has_unusual_names:
        names |= {"kingdom": "Sar", "family": "Haptista"}
    columns = RANKS if with_domain else RANKS[1:]
    lineage = tuple(Taxon(rank, names[rank]) for rank in columns if rank in ranks)
    assert parse_header(f"a;{format_sintax_lineage(lineage)}").annotation.lineage == lineage
    assert parse_lineage(format_qiime_lineage(lineage, columns)) == lineage
    assert parse_header(format_dada2_lineage(lineage, columns)).annotation.lineage == lineage


HEADER_TOKENS = [
    *";|,_ \t[]=:()",
    "tax=",
    "root_1",
    "g__",
    "s:",
    "None",
    "COI-5P",
    "[organism=",
    "é",
    "7",
]
HEADER_TOKENS += [
    "Aves",
    "Sulidae",
    "Eukaryota",
    "Sula sula",
    "genus_",
    "AB000001.1",
    "gb",
    "###",
    "sp.",
]


@settings(max_examples=600)
@given(
    st.sampled_from(list(EXPECTED_BY_HEADER)),
    st.lists(st.sampled_from(HEADER_TOKENS), max_size=12),
    st.data(),
)
def test_any_header_gives_valid_taxa(header, tokens, data):
    start = data.draw(st.integers(0, len(header)))
    end = data.draw(st.integers(start, len(header)))
    lineage = parse_header(
        (header[:start] + "".join(tokens) + header[end:]).strip()
    ).annotation.lineage
    assert all(name == name.strip() != "" and rank in (*RANKS, None) for rank, name in lineage)


@pytest.mark.parametrize("prefix", ["", "a ", "a|COI-5P|", "H_", "a;tax="])
@pytest.mark.parametrize("token", ["a", "a|", "a;", "a ", "A_", "[organism=", "a,", "a|b;", "1"])
def test_longest_headers_are_parsed_within_half_a_second(prefix, token):
    start_time = time.process_time()
    parse_header(prefix + token * (100_000 // len(token)) + "|;=_[")
    assert time.process_time() - start_time < 0.5
