"""``placer annotate``, and the gene checks of ``place`` and ``audit``."""

import csv
import io
import json
from dataclasses import replace

import pytest
from Bio.Seq import Seq

import placer
from placer.sequence.encoding import reverse_complement
from tests.sequences import generate_dna, load_starter, mutate_sequence, rotate_sequence

HUMAN = load_starter()["NC_001807.4"]
COX1 = HUMAN.sequence[5904:7446]
FRAMESHIFT = HUMAN.sequence[:6204] + HUMAN.sequence[6205:]


def format_fasta(**sequences):
    return "".join(f">{id}\n{sequence.decode()}\n" for id, sequence in sequences.items())


def test_json_and_tsv_hold_the_same_genes_and_a_failure_sets_the_status(cli, save):
    path = save(format_fasta(broken=FRAMESHIFT, random=generate_dna(500), short=b"ACGT"), "q.fa")
    result = cli("annotate", path, "--format", "json")
    broken, random, short = json.loads(result.out)["results"]
    assert (result.status, short["status"], random["genes"]) == (1, "failed", [])
    assert (broken["flags"], broken["genetic_code"]) == (["frameshift"], 2)
    rows = list(
        csv.DictReader(io.StringIO(cli("annotate", path, "--format", "tsv").out), delimiter="\t")
    )
    assert [row["query"] for row in rows] == ["broken"] * 15 + ["random", "short"]
    assert [(row["gene"], int(row["start"]), row["strand"]) for row in rows[:15]] == [
        (gene["name"], gene["start"], gene["strand"]) for gene in broken["genes"]
    ]


@pytest.mark.parametrize("origin", [0, 6500])
@pytest.mark.parametrize("is_reverse", [False, True])
def test_extract_gives_the_coding_strand_from_any_origin(cli, save, origin, is_reverse):
    sequence = rotate_sequence(HUMAN.sequence, origin)
    path = save(format_fasta(q=reverse_complement(sequence) if is_reverse else sequence), "q.fa")
    header, *lines = cli("annotate", path, "--extract", "coi").out.splitlines()
    assert (header, "".join(lines)) == (">q [gene=COX1]", COX1.decode())


@pytest.mark.parametrize("name", ["COI-5P", "barcode"])
def test_extract_gives_the_bases_between_the_folmer_primers(cli, save, name):
    genome = reverse_complement(rotate_sequence(HUMAN.sequence, 6300))
    path = save(format_fasta(q=genome, other=generate_dna(500)), "q.fa")
    result = cli("annotate", path, "--extract", name)
    header, *lines = result.out.splitlines()
    assert (header, "".join(lines)) == (">q [gene=COI-5P]", COX1[47:705].decode())
    assert (COX1[39:47], COX1[705:714]) == (b"GACATTGG", b"TGATTTTTC")
    assert result.status == 1 and "other: COI-5P was not found" in result.err


@pytest.mark.parametrize("is_reverse", [False, True])
@pytest.mark.parametrize(
    ("start", "end", "expected"),
    [
        (16_020, 16_400, "between CYTB and 12S in the nearest genome: probably the control region"),
        (50, 400, "between CYTB and 12S in the nearest genome: probably the control region"),
        (5520, 5890, "between ND2 and COX1 in the nearest genome: probably tRNAs"),
        (6000, 6400, None),
    ],
)
def test_a_query_between_genes_is_located(reference, start, end, expected, is_reverse):
    sequence = HUMAN.sequence[start:end]
    genome = placer.Genome("q", reverse_complement(sequence) if is_reverse else sequence)
    (placement,) = placer.place([genome], reference)
    notes = [note for note in placement.notes if note.startswith("Most of it lies")]
    assert [expected in note for note in notes] == ([True] if expected else [])


def test_gff3_has_contig_coordinates_and_phases_that_translate(cli, save):
    contigs = {"left": HUMAN.sequence[:6500], "right;1": reverse_complement(HUMAN.sequence[6500:])}
    path = save(format_fasta(**contigs), "q.fa")
    lines = cli("annotate", path, "--per-file", "--format", "gff3").out.splitlines()
    rows = [line.split("\t") for line in lines if "\tCDS\t" in line]
    assert (lines[0], len(rows)) == ("##gff-version 3", 14)
    for contig, _, _, start, end, _, strand, phase, _ in rows:
        bases = contigs[contig.replace("%3B", ";")][int(start) - 1 : int(end)]
        coding = (bases if strand == "+" else reverse_complement(bases))[int(phase) :]
        assert "*" not in Seq(coding[: len(coding) // 3 * 3]).translate(table=2)[:-1]


@pytest.mark.parametrize("name", ["out.txt", "out.tsv", "out.json", "out.gff3", "out.fasta"])
def test_an_output_is_replaced_but_an_input_is_not(cli, tmp_path, name):
    path = tmp_path / "q.fasta"
    path.write_text(format_fasta(q=COX1))
    options = ["--extract", "COX1"] if name == "out.fasta" else []
    statuses = [cli("annotate", path, *options, "-o", tmp_path / name).status for _ in range(2)]
    assert statuses == [0, 0]
    assert cli("annotate", path, *options, "-o", path).status == 2


def test_an_unknown_or_absent_gene_is_reported(cli, save):
    path = save(format_fasta(q=COX1), "q.fa")
    unknown, absent = (cli("annotate", path, "--extract", gene) for gene in ("rbcL", "cytb"))
    assert unknown.status == 2 and "Unknown gene 'rbcL'" in unknown.err
    assert (absent.status, absent.out) == (1, "") and "CYTB was not found" in absent.err


def test_place_reports_genes_in_the_untrimmed_query(reference):
    genome = placer.Genome("q", b"N" * 40 + COX1[47:705])
    (placement,) = placer.place([genome], reference)
    (annotation,) = placer.annotate([genome], reference)
    assert placement.genes == annotation.genes == (("COX1", 41, 698, "+"),)
    assert placement.flags == ()


def test_a_pseudogene_is_called_that_and_never_a_new_taxon(reference):
    decayed = mutate_sequence(HUMAN.sequence[5000:11_000], 0.12)
    (placement,) = placer.place([placer.Genome("q", decayed[:1500] + decayed[1501:])], reference)
    assert "pseudogene" in placement.flags and placement.novel is None
    assert placement.verdict.startswith("Probably a pseudogene") and "new" not in placement.verdict


def test_a_correctly_labelled_but_broken_assembly_needs_attention(reference):
    (finding,) = placer.audit([replace(HUMAN, id="q", sequence=FRAMESHIFT)], reference)
    assert (finding.flags, finding.attention) == (("frameshift",), True)
    assert "a frameshift, in COX1 near base 6,2" in finding.evidence


def test_a_gene_that_the_reference_lacks_is_named(tmp_path):
    placer.build_db([replace(HUMAN, sequence=COX1)], tmp_path / "db")
    (placement,) = placer.place([placer.Genome("q", HUMAN.sequence[14800:15400])], tmp_path / "db")
    assert [gene.name for gene in placement.genes] == ["CYTB"]
    assert "CYTB, which this reference does not cover" in " ".join(placement.notes)


@pytest.mark.parametrize(
    ("name", "flag"),
    [
        ("broken-assemblies/V081", "frameshift"),
        ("broken-assemblies/V084", "stop_codon"),
        ("broken-assemblies/V087", "missing_gene"),
        ("broken-assemblies/V090", "rearranged"),
        ("numt-new-family/query", "pseudogene"),
    ],
)
def test_real_defects_are_flagged(shared_data, name, flag):
    (annotation,) = placer.annotate(shared_data.parent / "cases" / f"{name}.fasta")
    assert flag in annotation.flags
