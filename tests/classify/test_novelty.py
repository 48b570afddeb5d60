"""A taxon is reported as new only where the reference probably lacks it."""

from dataclasses import replace

import pytest

from placer import audit
from placer.classify.identify import identify_sequence
from placer.classify.novelty import MIN_NOVELTY_CONFIDENCE, predict_novel_taxon
from placer.sequence.annotations import Flag
from placer.sequence.records import Taxon
from scripts.dataset import build_classifier
from tests.references import build_reference, make_epithet, make_records, place_sequence
from tests.sequences import load_starter, mutate_sequence

TURTLES = [
    genome for genome in load_starter().values() if Taxon("order", "Testudines") in genome.lineage
]
LEATHERBACK = next(genome for genome in TURTLES if genome.organism == "Dermochelys coriacea")
OTHER_GENOMES = [
    genome for genome in load_starter().values() if genome.organism != LEATHERBACK.organism
]


@pytest.fixture(scope="module")
def classifier():
    return build_classifier(OTHER_GENOMES)


def test_a_missing_taxon_is_reported_in_the_result_and_the_verdict(tmp_path):
    placement = place_sequence(LEATHERBACK.sequence, build_reference(tmp_path, OTHER_GENOMES))
    assert placement.novel.rank in ("family", "genus")
    assert placement.novel.confidence >= MIN_NOVELTY_CONFIDENCE
    assert f"ooks like a new {placement.novel.rank}" in placement.verdict


def test_audit_reports_novelty_only_for_a_sequence_outside_the_reference(tmp_path, reference):
    incomplete_reference = build_reference(tmp_path, OTHER_GENOMES)
    expected = place_sequence(LEATHERBACK.sequence, incomplete_reference).novel
    assert expected and audit([LEATHERBACK], incomplete_reference)[0].novel == expected
    assert audit([LEATHERBACK], reference)[0].novel is None


def test_a_close_relative_of_a_record_is_no_new_genus(classifier):
    identification = identify_sequence(classifier, mutate_sequence(OTHER_GENOMES[0].sequence, 0.02))
    assert predict_novel_taxon(classifier, identification, ()) is None


@pytest.mark.parametrize(
    ("flag", "is_novel"),
    [(Flag.PSEUDOGENE, False), (Flag.LOW_QUALITY, False), (Flag.REARRANGED, True)],
)
def test_a_defect_that_imitates_divergence_prevents_the_claim(classifier, flag, is_novel):
    identification = identify_sequence(classifier, LEATHERBACK.sequence)
    assert bool(predict_novel_taxon(classifier, identification, (flag,))) == is_novel


def test_records_of_another_region_prevent_the_claim():
    def find_novelty(records):
        library = build_classifier(records)
        return predict_novel_taxon(library, identify_sequence(library, query), ())

    query = LEATHERBACK.sequence[5400:6900]
    covering = [genome for genome in OTHER_GENOMES if genome in TURTLES]
    other_region = [
        replace(
            LEATHERBACK,
            id=f"cytb{index}",
            sequence=mutate_sequence(LEATHERBACK.sequence[14_300:15_000], 0.05, index),
            lineage=(
                *LEATHERBACK.lineage[:-3],
                Taxon("family", f"{make_epithet(index).title()}idae"),
                Taxon("genus", make_epithet(index).title()),
            ),
        )
        for index in range(8)
    ]
    assert find_novelty(covering) is not None
    assert find_novelty(covering + other_region) is None


def test_a_new_haplotype_in_a_dense_library_gets_its_genus(tmp_path):
    records = []
    for index, genome in enumerate({genome.lineage[-2]: genome for genome in TURTLES}.values()):
        barcode = genome.sequence[5400:5900]
        clades = [mutate_sequence(barcode, 0.02, seed) for seed in range(10)]
        haplotypes = [mutate_sequence(clades[seed % 10], 0.01, 10 + seed) for seed in range(60)]
        records += make_records(
            replace(genome, lineage=genome.lineage[:-1]), haplotypes, f"h{index}_"
        )
    query = mutate_sequence(records[0].sequence, 0.01, 1000)
    placement = place_sequence(query, build_reference(tmp_path, records))
    assert (placement.call.rank, placement.call.name) == records[0].lineage[-1]
    assert placement.novel is None
