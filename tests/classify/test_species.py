"""Species matches, and how identity, ties, mislabels and checklists affect them."""

from dataclasses import replace

import pytest

from tests.references import (
    build_reference,
    extract_barcode,
    get_called_names,
    get_matched_species,
    load_species_genomes,
    make_records,
    place_sequence,
    rename_species,
)
from tests.sequences import load_example, mutate_sequence

SPECIES_NAME, SIBLING_NAME = "Caretta caretta", "Caretta gemina"


@pytest.fixture(scope="module", params=["genomes", "barcodes"])
def turtles(request):
    """The loggerhead, the green turtle, and the records of every species but the first."""
    transform = extract_barcode if request.param == "barcodes" else replace
    stored = {name: transform(genome) for name, genome in load_species_genomes().items()}
    return stored.pop(SPECIES_NAME), stored["Chelonia mydas"], list(stored.values())


@pytest.fixture(scope="module")
def unique_reference(turtles, tmp_path_factory):
    return build_reference(tmp_path_factory.mktemp("unique_reference"), [turtles[0], *turtles[2]])


@pytest.fixture(scope="module")
def tied_reference(turtles, tmp_path_factory):
    loggerhead, _, others = turtles
    sibling = replace(rename_species(loggerhead, SIBLING_NAME), id="twin")
    return build_reference(
        tmp_path_factory.mktemp("tied_reference"), [loggerhead, sibling, *others]
    )


def test_one_match_is_the_call_with_its_whole_lineage(turtles, unique_reference):
    placement = place_sequence(mutate_sequence(turtles[0].sequence, 0.003), unique_reference)
    assert get_called_names(placement) == [taxon.name for taxon in turtles[0].lineage if taxon.rank]
    (match,) = placement.matches
    assert (match.species, match.confidence) == (SPECIES_NAME, placement.call.confidence)
    assert match.identity == pytest.approx(99.7, abs=0.02)
    assert placement.next_species.species == "Lepidochelys olivacea"
    assert placement.identical_to == ()


def test_confidence_falls_with_identity_until_nothing_matches(turtles, unique_reference):
    placements = [
        place_sequence(mutate_sequence(turtles[0].sequence, rate), unique_reference)
        for rate in (0, 0.005, 0.015, 0.03, 0.07)
    ]
    confidences = [
        (*placement.lineage, *placement.uncalled)[-1].confidence for placement in placements
    ]
    assert confidences == sorted(confidences, reverse=True)
    assert (get_matched_species(placements[-1]), placements[-1].next_species.species) == (
        [],
        SPECIES_NAME,
    )


@pytest.mark.parametrize("rate", [0, 0.004, 0.012])
def test_duplicate_records_do_not_change_the_species_confidence(
    turtles, unique_reference, tmp_path, rate
):
    loggerhead, _, others = turtles
    duplicates = make_records(loggerhead, [loggerhead.sequence] * 20)
    duplicated = build_reference(tmp_path, [loggerhead, *duplicates, *others])
    sequence = mutate_sequence(loggerhead.sequence, rate)
    before, after = (place_sequence(sequence, each) for each in (unique_reference, duplicated))
    # Records still vote among the close species, so only the sum over those is invariant.
    before_sum, after_sum = (
        placement.matches[0].confidence + placement.next_species.confidence
        for placement in (before, after)
    )
    assert after_sum == pytest.approx(before_sum, abs=0.002)


def test_indistinguishable_species_give_their_common_ancestor(turtles, tied_reference):
    placement = place_sequence(turtles[0].sequence, tied_reference)
    assert (sorted(get_matched_species(placement)), placement.call.name) == (
        [SPECIES_NAME, SIBLING_NAME],
        "Caretta",
    )
    assert placement.matches[0].confidence == placement.matches[1].confidence <= 0.5
    assert set(placement.identical_to) == {turtles[0].id, "twin"}
    assert placement.next_species.species == "Lepidochelys olivacea"


def test_a_tie_across_genera_gives_the_family(turtles, tmp_path):
    loggerhead, green, others = turtles
    reference = build_reference(
        tmp_path, [loggerhead, replace(green, id="x", sequence=loggerhead.sequence), *others]
    )
    placement = place_sequence(loggerhead.sequence, reference)
    assert sorted(get_matched_species(placement)) == [SPECIES_NAME, "Chelonia mydas"]
    assert placement.call.name == "Cheloniidae"


@pytest.mark.parametrize("rate", [0, 0.002])
@pytest.mark.parametrize("label", [SIBLING_NAME, "Chelonia mydas", "Mus musculus", None])
def test_one_mislabel_does_not_override_many_correct_labels(turtles, tmp_path, label, rate):
    loggerhead, _, others = turtles
    correct = make_records(
        loggerhead, [mutate_sequence(loggerhead.sequence, rate, seed) for seed in range(30)]
    )
    mislabelled = replace(
        load_species_genomes().get(label) or rename_species(loggerhead, label),
        id="0",
        sequence=loggerhead.sequence,
    )
    placement = place_sequence(
        loggerhead.sequence, build_reference(tmp_path, [mislabelled, *correct, *others])
    )
    assert get_matched_species(placement)[0] == SPECIES_NAME
    # If only the congener is identical, its label may be correct, so the two species tie.
    assert placement.call.name in (
        SPECIES_NAME,
        "Caretta" if rate and label == SIBLING_NAME else SPECIES_NAME,
    )
    assert "0" in placement.identical_to


@pytest.mark.parametrize("min_confidence", [0, 0.3, 0.6, 0.9, 0.95, 0.99, 1])
def test_min_confidence_applies_to_every_rank(
    turtles, unique_reference, tied_reference, min_confidence
):
    for reference, rate in (
        (unique_reference, 0),
        (unique_reference, 0.01),
        (unique_reference, 0.06),
        (tied_reference, 0),
    ):
        sequence = mutate_sequence(turtles[0].sequence, rate)
        default, filtered = (
            place_sequence(sequence, reference),
            place_sequence(sequence, reference, min_confidence=min_confidence),
        )
        calls = (*default.lineage, *default.uncalled)
        assert filtered.lineage == tuple(
            call for call in calls if call.confidence >= min_confidence
        )
        assert (*filtered.lineage, *filtered.uncalled) == calls


def test_checklist_adjusts_confidence_and_sets_listed(turtles, unique_reference):
    def get_match(*names):
        sequence = mutate_sequence(turtles[0].sequence, 0.006)
        (species_match,) = place_sequence(
            sequence, unique_reference, checklist=set(names) or None
        ).matches
        return species_match

    default, alone, absent = (
        get_match(),
        get_match(SPECIES_NAME),
        get_match("Mus musculus", SIBLING_NAME),
    )
    among = get_match(SPECIES_NAME, SIBLING_NAME, "Caretta tertia", "Caretta quarta")
    # NCBI also lists one Caretta, so the checklist of it alone gives about the default prior.
    assert alone.confidence == pytest.approx(default.confidence, abs=0.04)
    assert min(alone.confidence, default.confidence) > among.confidence > absent.confidence
    assert [match.listed for match in (default, alone, among, absent)] == [None, True, True, False]
    assert get_match(SPECIES_NAME.upper()) == alone


def test_checklist_breaks_a_tie_and_keeps_both_matches(turtles, tied_reference):
    placement = place_sequence(turtles[0].sequence, tied_reference, checklist={SIBLING_NAME})
    assert [(match.species, match.listed) for match in placement.matches] == [
        (SIBLING_NAME, True),
        (SPECIES_NAME, False),
    ]
    assert placement.call.name == SIBLING_NAME


def test_an_unnamed_match_gives_its_genus_and_no_species(turtles, tmp_path):
    loggerhead, _, others = turtles
    reference = build_reference(tmp_path, [rename_species(loggerhead, "Caretta sp."), *others])
    same, near = (
        place_sequence(mutate_sequence(loggerhead.sequence, rate), reference) for rate in (0, 0.003)
    )
    assert (same.identical_to, near.identical_to) == ((loggerhead.id,), ())
    assert "unnamed Caretta" in near.verdict
    for placement in (same, near):
        assert (placement.matches, placement.call.name) == ((), "Caretta")
        assert placement.next_species.species == "Lepidochelys olivacea"


def test_unlabelled_duplicate_does_not_prevent_a_named_match(turtles, tmp_path):
    loggerhead, _, others = turtles
    sequence = mutate_sequence(loggerhead.sequence, 0.002)
    unlabelled = replace(loggerhead, id="blank", sequence=sequence, lineage=())
    placement = place_sequence(
        sequence, build_reference(tmp_path, [loggerhead, unlabelled, *others])
    )
    assert (placement.identical_to, placement.call.name) == (("blank",), SPECIES_NAME)


def test_another_individual_matches_and_another_genus_does_not(reference):
    known, new = (
        place_sequence(load_example(name).sequence, reference)
        for name in ("known_species", "new_genus")
    )
    assert get_matched_species(known) == [known.call.name] == [known.neighbours[0].organism]
    assert (get_matched_species(new), new.call.name) == ([], "Cheloniidae")
