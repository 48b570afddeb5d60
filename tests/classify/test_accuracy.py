"""Minimum accuracy of the shipped model, on real sequences from families held out of training.

Each bound has a margin of a few percentage points, or a few queries, from the measured value.
"""

import random

import numpy as np
import pytest

from placer.classify.identify import identify_sequence
from placer.search.clusters import NO_EXCLUSIONS, build_exclusions
from scripts.dataset import build_classifier, group_by_data_set, load_records, simulate_bycatch
from tests.references import build_reference, get_called_names, make_records, place_sequence
from tests.sequences import MOUSE, load_starter, mutate_sequence


@pytest.fixture(scope="module")
def genomes(shared_data):
    return load_records(shared_data)


@pytest.fixture(scope="module")
def classifier(genomes):
    return build_classifier(genomes, calibration_mask=[record.is_tuning for record in genomes])


def select_reporting_records(records):
    """Return one of ``records`` for each species in the reporting split."""
    by_species = {
        record.get_name("species"): record
        for record in records
        if record.is_species_evaluable and not record.is_tuning
    }
    return list(by_species.values())


def exclude_taxon(classifier, name):
    return build_exclusions(
        classifier.clusters, classifier.tree, nodes=classifier.tree.find_by_name(name)
    )


def find_matched_species(classifier, record, excluded=NO_EXCLUSIONS):
    species = identify_sequence(classifier, record.sequence, excluded).species
    return [
        classifier.tree.get_name(candidate.node)
        for candidate in species.matched
        if species.is_named
    ]


def has_wrong_call(record, identification):
    calls = [
        call
        for call in identification.select_confident_calls()
        if call.rank not in (None, "species")
    ]
    return any(record.get_name(call.rank) not in (call.name, None) for call in calls)


def measure_species_accuracy(classifier, present):
    """Return the fractions named correctly, named wrongly, and named with their species
    excluded.
    """
    answers = [
        (record.get_name("species"), find_matched_species(classifier, record)) for record in present
    ]
    named = np.mean([expected in matches and len(matches) <= 3 for expected, matches in answers])
    wrong = np.mean([bool(matches) and expected not in matches for expected, matches in answers])
    missing = [
        find_matched_species(
            classifier, record, exclude_taxon(classifier, record.get_name("species"))
        )
        for record in present
    ]
    return named, wrong, np.mean([bool(matches) for matches in missing])


@pytest.mark.parametrize(
    ("length", "excluded_rank", "rank", "min_recall"),
    [
        (None, "species", "family", 0.73),
        (None, "genus", "order", 0.87),
        (650, "species", "order", 0.82),
    ],
)
def test_novel_taxon_calls_are_deep_and_rarely_wrong(
    genomes, classifier, length, excluded_rank, rank, min_recall
):
    rng = random.Random(0)
    labelled = [
        r
        for r in select_reporting_records(genomes)
        if r.get_name(excluded_rank) and r.get_name(rank)
    ]
    wrong, reached = [], []
    for record in rng.sample([r for r in labelled if 5000 < len(r.sequence) < 30_000], 300):
        start = rng.randrange(len(record.sequence) - length) if length else 0
        sequence = record.sequence[start:][:length]
        identification = identify_sequence(
            classifier, sequence, exclude_taxon(classifier, record.get_name(excluded_rank))
        )
        wrong.append(has_wrong_call(record, identification))
        reached.append(
            (rank, record.get_name(rank))
            in [(call.rank, call.name) for call in identification.select_confident_calls()]
        )
    assert np.mean(wrong) <= 0.05
    assert np.mean(reached) >= min_recall


def test_other_individuals_are_named(shared_data, classifier):
    queries = select_reporting_records(
        load_records(shared_data, "specimens") + load_records(shared_data, "later")
    )
    named, wrong, over_called = measure_species_accuracy(
        classifier,
        [record for record in queries if classifier.tree.find_by_name(record.get_name("species"))],
    )
    assert named >= 0.62 and wrong <= 0.08 and over_called <= 0.29


def test_barcodes_are_named(shared_data):
    library = group_by_data_set(load_records(shared_data, "barcodes"))["harper_invertebrates"]
    queries = select_reporting_records(library)
    held_out = set(queries)
    classifier = build_classifier([record for record in library if record not in held_out])
    named, wrong, over_called = measure_species_accuracy(
        classifier, [r for r in queries if classifier.tree.find_by_name(r.get_name("species"))]
    )
    assert named >= 0.76 and wrong <= 0.03 and over_called <= 0.04


@pytest.mark.parametrize("name", ["weitschek_bats", "weitschek_drosophila", "weitschek_cypraeidae"])
def test_bycatch_is_not_assigned_to_the_clade_of_a_barcode_library(shared_data, genomes, name):
    library = group_by_data_set(load_records(shared_data, "barcodes"))[name]
    classifier = build_classifier(library)
    bycatch = simulate_bycatch(
        library, random.Random(0).sample(select_reporting_records(genomes), 200)
    )
    assert len(bycatch) > 100
    assert (
        np.mean(
            [
                has_wrong_call(record, identify_sequence(classifier, record.sequence))
                for record in bycatch
            ]
        )
        <= 0.05
    )


def test_haemoproteus_gets_no_vertebrate_taxon_from_the_starter(reference, genomes):
    parasite = next(record for record in genomes if record.accession == "NC_012423")
    assert place_sequence(parasite.sequence, reference).status == "unplaced"


@pytest.mark.parametrize("count", [5, 30, 150])
def test_a_mouse_is_not_a_primate(genomes, count):
    primates = [record for record in genomes if record.get_name("order") == "Primates"]
    classifier = build_classifier(random.Random(0).sample(primates, count))
    calls = identify_sequence(classifier, load_starter()[MOUSE].sequence).select_confident_calls()
    assert calls[-1].name in ("Chordata", "Mammalia")


def test_many_human_records_change_no_human_or_ape_call(genomes, tmp_path):
    apes = [
        r
        for r in genomes
        if r.get_name("family") in ("Hominidae", "Hylobatidae") and r.is_evaluable
    ]
    human = next(record for record in apes if record.accession == "NC_012920")
    others = [record for record in apes if record.get_name("genus") != "Homo"]
    archaic = [
        record for record in apes if record.get_name("genus") == "Homo" and record is not human
    ]
    humans = make_records(
        human, [mutate_sequence(human.sequence, 0.002, seed) for seed in range(400)]
    )
    few, many = (build_reference(tmp_path, [*others, human, *humans[:count]]) for count in (0, 400))
    assert place_sequence(human.sequence, many).identical_to == (human.id,)
    for record in (human, *archaic, *others):
        before, after = (place_sequence(record.sequence, reference) for reference in (few, many))
        assert get_called_names(after)[: len(before.lineage)] == get_called_names(before)
        assert after.neighbours[0].lineage[-1] == before.neighbours[0].lineage[-1]
        assert record.get_name("family" if record in archaic else "genus") in get_called_names(
            after
        )
        assert "new genus" not in after.verdict
