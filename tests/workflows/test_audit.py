import csv
import io
import json
from dataclasses import replace

import pytest

from placer import Genome, Taxon, Unusable, audit, open_reference
from placer.classify.label_synonyms import has_same_epithet
from placer.classify.results import VERDICTS
from placer.cli.audit import Verdict
from placer.io.lineages import infer_lineage
from placer.sequence.encoding import reverse_complement
from placer.workflows import auditor
from tests.sequences import (
    HUMAN,
    MOUSE,
    SNAPPER,
    generate_dna,
    load_example,
    load_starter,
    mutate_sequence,
    rotate_sequence,
    splice_segment,
)
from tests.store.synthetic import build_database, read_all_genomes, simulate_genomes, write_inputs

HUMANS, MICE = load_starter()[HUMAN].lineage, load_starter()[MOUSE].lineage
PERSON = mutate_sequence(load_starter()[HUMAN].sequence, 0.001)
TURTLE = load_example("new_genus").sequence
LOGGERHEAD = load_starter()["JX454977.1"]
CARETTA = mutate_sequence(LOGGERHEAD.sequence, 0.004, seed=9)  # creates no stop codon


def make_turtle_lineage(species):
    return (*LOGGERHEAD.lineage[:-2], *infer_lineage(species))


def get_verdicts(batch, reference, **options):
    return [
        (finding.query, finding.verdict, finding.rank)
        for finding in audit(batch, reference, **options)
    ]


def mask_every_fifth_base(sequence):
    return b"".join(
        sequence[position : position + 4] + b"N" for position in range(0, len(sequence), 5)
    )


def test_every_sequence_gets_its_verdict_worst_first(reference):
    chimera = splice_segment(
        load_example("new_species").sequence, load_starter()[SNAPPER].sequence, 9000, 1500
    )
    batch = [
        Genome("right", PERSON, lineage=HUMANS),
        Genome("novel", TURTLE, lineage=make_turtle_lineage("Natator depressus")),
        Genome("far", mutate_sequence(CARETTA[5500:6150], 0.05), lineage=LOGGERHEAD.lineage),
        Genome("unlabelled", load_starter()["JX454969.1"].sequence),
        Genome("old", CARETTA, lineage=make_turtle_lineage("Thalassochelys caretta")),
        Genome("ambiguous", mask_every_fifth_base(CARETTA[:600]), lineage=LOGGERHEAD.lineage),
        Genome("chimera", chimera, lineage=LOGGERHEAD.lineage[:-2]),
        Genome("swapped", mutate_sequence(load_starter()[MOUSE].sequence, 0.001), lineage=HUMANS),
        Unusable("broken", "Empty."),
    ]
    assert [result[:2] for result in get_verdicts(batch, reference)] == [
        ("broken", "unusable"),
        ("swapped", "conflict"),
        ("chimera", "mixed"),
        ("ambiguous", "poor"),
        ("old", "synonym"),
        ("unlabelled", "unlabelled"),
        ("far", "unconfirmed"),
        ("novel", "absent"),
        ("right", "agrees"),
    ]


@pytest.mark.parametrize(
    ("label", "verdict", "rank"),
    [
        (make_turtle_lineage("Chelonia mydas"), "conflict", "genus"),
        (make_turtle_lineage("Chelonia agassizii"), "conflict", "genus"),
        (make_turtle_lineage("Natator depressus"), "conflict", "genus"),
        (infer_lineage("Loxodonta africana"), "conflict", "class"),
        (infer_lineage("Chelydridae"), "conflict", "family"),
        (infer_lineage("Felidae"), "conflict", "class"),
        (infer_lineage("Aves"), "conflict", "class"),
        ((*MICE[:-1], Taxon("species", "Mus caretta")), "conflict", "class"),
        (infer_lineage("Caretta careta"), "synonym", "species"),
        (infer_lineage("Caretta gigas"), "absent", "species"),
        (infer_lineage("Pisces"), "unconfirmed", None),
        (infer_lineage("Cheloniidae"), "agrees", "family"),
        (infer_lineage("Testudines"), "agrees", "order"),
        (infer_lineage("Caretta sp."), "agrees", "genus"),
        (
            (
                Taxon("kingdom", "Animalia"),
                Taxon("class", "Reptilia"),
                Taxon("order", "Chelonii"),
                *infer_lineage("Caretta caretta"),
            ),
            "agrees",
            "species",
        ),
    ],
    ids=lambda value: value[-1].name if isinstance(value, tuple) else "",
)
def test_labels_of_any_rank_and_authority(reference, label, verdict, rank):
    (finding,) = audit(Genome("q", CARETTA, lineage=label), reference)
    assert (finding.verdict, finding.rank) == (verdict, rank)
    assert finding.attention == (verdict != "agrees")
    assert "Caretta caretta" in finding.evidence


def test_epithet_comparison_ignores_only_endings_and_typos():
    same = ["falcata falcatus", "niger nigra", "ruber rubrum", "viridis viride", "smithii smithi"]
    different = ["major minor", "alba atra", "obscura subobscura", "japonica javanica", "sp1 sp2"]
    for pair in same + different:
        assert has_same_epithet(*(f"Anas {epithet}" for epithet in pair.split())) == (pair in same)


def test_two_names_on_a_checklist_are_not_synonyms(reference):
    old = Genome("q", CARETTA, lineage=make_turtle_lineage("Thalassochelys caretta"))
    both = ["Thalassochelys caretta", "Caretta caretta"]
    assert audit(old, reference, checklist=both)[0].verdict == "conflict"


def test_random_sequence_with_a_known_label_conflicts(reference):
    assert audit(Genome("q", generate_dna(9000), lineage=MICE), reference)[0].verdict == "conflict"


def test_near_duplicates_in_a_batch_form_one_group(cli, reference, tmp_path):
    names = {"a": "Natator depressus", "b": "Natator albus", "c": "Natator depressus"}
    sequences = TURTLE, reverse_complement(mutate_sequence(TURTLE, 0.001)), TURTLE
    batch = [Genome(id, s, names[id]) for id, s in zip(names, sequences, strict=True)]
    findings = audit(fasta := write_inputs(tmp_path, batch)[0], reference)
    assert {(finding.verdict, finding.group) for finding in findings} == {
        ("identical", (names["b"], names["a"]))
    }
    assert "b Natator albus in the batch" in findings[0].evidence + findings[1].evidence
    assert cli("audit", fasta).out.count("Natator") == 1


def test_mislabelled_duplicate_does_not_affect_the_correct_sequence(reference):
    batch = [
        Genome("correct", TURTLE, lineage=make_turtle_lineage("Natator depressus")),
        Genome("wrong", TURTLE, lineage=MICE),
    ]
    assert [result[:2] for result in get_verdicts(batch, reference)] == [
        ("wrong", "conflict"),
        ("correct", "absent"),
    ]


@pytest.fixture(scope="module")
def mislabelled(tmp_path_factory):
    """A reference whose first genome has the label of another family's species."""
    genomes = simulate_genomes(families=3, genera=2, species=4, length=2000)
    truth = genomes[0].lineage
    genomes[0] = replace(genomes[0], id="NC_000001.1", lineage=genomes[-1].lineage)
    db = build_database(tmp_path_factory.mktemp("audit") / "db", genomes, no_map=True).path
    return open_reference(db), genomes, truth


@pytest.mark.parametrize("id", ["NC_000001.1", "NC_000001", "NC_000001.2", "ref|NC_000001|", "x"])
def test_mislabelled_genome_never_confirms_its_own_label(mislabelled, id):
    reference, (wrong, *_), _ = mislabelled
    full_sequence, label = wrong.sequence, wrong.lineage
    sequences = [
        full_sequence,
        reverse_complement(full_sequence),
        rotate_sequence(full_sequence, 700),
        full_sequence[300:950],
    ]
    sequences += [mutate_sequence(full_sequence, 0.002)] * (id != "x")
    labels = [label, label[-2:], (Taxon("kingdom", "Animalia"), *label), label[:2]]
    batch = [Genome(id, sequence, lineage=lineage) for sequence in sequences for lineage in labels]
    assert {finding.verdict for finding in audit(batch, reference)} == {"conflict"}


@pytest.mark.parametrize("id", ["NC_000001.1", "another"])
def test_mislabelled_record_causes_no_conflict_for_a_correct_label(mislabelled, id):
    reference, (wrong, *_), truth = mislabelled
    (finding,) = audit(Genome(id, wrong.sequence, lineage=truth), reference)
    assert finding.verdict in ("absent", "identical")


def test_only_another_specimen_confirms_a_label(reference):
    human = load_starter()[HUMAN]
    batch = [human, replace(human, id="another"), replace(LOGGERHEAD, id="JX454977")]
    assert {query: verdict for query, verdict, _ in get_verdicts(batch, reference)} == {
        HUMAN: "absent",
        "another": "agrees",
        "JX454977": "agrees",
    }


def test_a_reference_is_audited_and_cleaned(cli, mislabelled, tmp_path):
    _, genomes, _ = mislabelled
    db, ids = build_database(tmp_path / "db", genomes, no_map=True).path, tmp_path / "conflicts.txt"
    assert cli("audit", "--db", db, "--ids-of", "conflict", "-o", ids).status == 0
    assert ids.read_text().split() == [genomes[0].id]
    assert cli("remove", "--db", db, "--ids", ids, "--yes").status == 0
    assert genomes[0].id not in [genome.id for genome in read_all_genomes(db)]


def test_identical_records_are_classified_once(tmp_path, monkeypatch):
    first, *rest = simulate_genomes(2, 2, 2, length=650)
    duplicates = [replace(first, id=f"copy{index}") for index in range(300)]
    db = build_database(tmp_path / "db", duplicates + rest, no_map=True).path
    calls, classify_in_stages = [], auditor.classify_in_stages
    monkeypatch.setattr(
        auditor,
        "classify_in_stages",
        lambda *arguments: calls.append(1) or classify_in_stages(*arguments),
    )
    for batch in (
        None,
        [replace(duplicate, id=f"new{duplicate.id}") for duplicate in duplicates],
        duplicates,
    ):
        findings = [finding for finding in audit(batch, db) if "copy" in finding.query]
        assert [finding.verdict for finding in findings] == ["agrees"] * 300
        assert all(finding.nearest != finding.query for finding in findings)
    assert len(calls) < 40


def test_output_formats_agree_and_tsv_escapes_formulas(cli, mislabelled, tmp_path):
    reference, genomes, _ = mislabelled
    batch = [replace(genomes[1], id="=1+1", lineage=genomes[-2].lineage), genomes[5]]
    fasta, table = write_inputs(tmp_path, batch)
    arguments = ("audit", fasta, "--taxonomy", table, "--db", reference.path)
    result, _ = json.loads(cli(*arguments, "--format", "json").out)["results"]
    row, _ = csv.DictReader(io.StringIO(cli(*arguments, "--format", "tsv").out), delimiter="\t")
    assert (result["query"], result["verdict"], result["rank"]) == ("=1+1", "conflict", "family")
    assert (row["query"], row["evidence"]) == ("'=1+1", result["evidence"])
    text = cli(*arguments).out
    assert text.startswith("conflict at family  =1+1")
    assert "1 conflict, 1 absent" in text and genomes[5].id not in text
    assert genomes[5].id in cli(*arguments, "--details").out
    cli(*arguments, "-o", tmp_path / "audit.html")
    assert (tmp_path / "audit.html").read_text().startswith("<!doctype html")


def test_the_command_offers_every_verdict():
    assert tuple(Verdict) == VERDICTS
