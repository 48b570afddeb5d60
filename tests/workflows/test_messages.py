from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from placer.classify.results import (
    Call,
    ContaminationResult,
    MixedSegment,
    Neighbour,
    Novelty,
    SpeciesMatch,
    UnplacedReason,
)
from placer.sequence.records import Taxon
from placer.workflows.messages import format_confidence, format_identity, format_segment_note
from placer.workflows.verdict import VerdictEvidence, choose_unplaced_reason
from placer.workflows.verdict_messages import format_chimera_verdict, format_verdict

ORDER = Call("order", "Rodentia", 0.99)
BOS = Call("genus", "Bos", 0.99)
TAURUS = Call("species", "Bos taurus", 0.9)
COW = Neighbour(
    "NC_1", "Bos taurus", (Taxon("species", "Bos taurus"),), None, 99.7, 90, 0.1, True, 0
)
PARASITE = replace(
    COW, accession="LAB01", organism="Leucocytozoon sp.", lineage=(Taxon("genus", "Leucocytozoon"),)
)


def build_verdict(*fields, **named_fields):
    return format_verdict(VerdictEvidence(*fields, **named_fields))


def make_match(species, identity=99.7, **fields):
    return SpeciesMatch(species, identity, 0.7, **fields)


@pytest.mark.parametrize(
    ("novel", "expected"),
    [
        (Novelty("family", 0.9), "Looks like a new family of the order"),
        (Novelty("genus", 0.9), "Looks like a new genus of the order"),
        (None, "Belongs to the order"),
    ],
)
def test_only_fitted_novelty_is_stated(novel, expected):
    uncalled = Call("family", "Muridae", 0.01), Call("genus", "Mus", 0.0)
    verdict = build_verdict((ORDER,), uncalled, replace(COW, identity=80), False, novel=novel)
    assert verdict.startswith(expected)
    assert verdict.endswith("Muridae is uncertain (1%).") == (novel is None)


@pytest.mark.parametrize(
    ("lineage", "fields", "expected"),
    [
        (
            (BOS, TAURUS),
            {"matches": [make_match("Bos taurus")], "next_species": make_match("Bos mutus", 93.9)},
            "Matches Bos taurus (99.7% identical; the next species, B. mutus, 93.9%).",
        ),
        (
            (BOS,),
            {"matches": [make_match("Bos taurus"), make_match("Bos indicus", 99.5, listed=False)]},
            "Matches Bos taurus or B. indicus, which this reference cannot tell apart "
            "(99.5% to 99.7% identical). Bos indicus is not on the checklist.",
        ),
        (
            (BOS,),
            {"matches": [make_match("Bos taurus", 100)], "identical_to": list("ABCDE")},
            "Identical to A, B and 3 others. Matches Bos taurus (100% identical). "
            "The species is uncertain (70%), so the call is the genus Bos.",
        ),
    ],
)
def test_verdict_starts_with_species_match(lineage, fields, expected):
    assert build_verdict(lineage, (), COW, False, **fields) == expected


def test_unnamed_record_is_identified_by_accession():
    assert build_verdict((ORDER,), (), PARASITE, True, is_unnamed=True) == (
        "Matches an unnamed Leucocytozoon (99.7% identical to LAB01, Leucocytozoon sp.)."
    )
    verdict = build_verdict((ORDER,), (), PARASITE, True, is_unnamed=True, identical_to=["LAB01"])
    assert verdict.startswith("Identical to LAB01. Matches an unnamed Leucocytozoon")
    assert format_chimera_verdict(verdict, is_identical=True).startswith(
        "Mixed, and the larger part is identical to LAB01."
    )


@given(st.floats(99, 100, exclude_max=True), st.integers(0, 3))
def test_identity_never_rounds_up_to_100(identity, digits):
    assert format_identity(identity, digits).startswith("99")
    segment = MixedSegment(1, 9, None, 0, "Bos", "genus", "NC_1", identity, identity)
    assert "100" not in format_segment_note(segment)


def test_percentages_are_never_overstated():
    assert [format_confidence(p) for p in (1, 0.899, 0.29)] == [">99%", "89%", "29%"]
    assert [format_identity(i) for i in (100, 99.99, 99.6, None)] == ["100%", "99.9%", "99.6%", "-"]


def test_verdict_reports_closer_unnamed_record_and_higher_call():
    verdict = build_verdict(
        (BOS, TAURUS), (), PARASITE, True, matches=[make_match("Bos taurus", 98.9)]
    )
    assert verdict.endswith("is unnamed (99.7% identical to LAB01, Leucocytozoon sp.).")
    verdict = build_verdict(
        (ORDER,), (Call("genus", "Leucocytozoon", 0.7),), PARASITE, True, is_unnamed=True
    )
    assert verdict.endswith("The genus is uncertain (70%), so the call is the order Rodentia.")


@pytest.mark.parametrize(
    ("contamination", "has_hits", "expected"),
    [
        (None, True, UnplacedReason.DISTANT_RELATIVES),
        (None, False, UnplacedReason.NO_RELATIVES),
        (ContaminationResult(), False, UnplacedReason.NO_RELATIVES),
        (ContaminationResult("plastid", 90.0), False, UnplacedReason.NOT_MITOCHONDRIAL),
        (ContaminationResult(reference_coverage=0.0), False, UnplacedReason.NOT_MITOCHONDRIAL),
    ],
)
def test_unplaced_reason_follows_screen_and_search(contamination, has_hits, expected):
    assert choose_unplaced_reason(contamination, has_hits) is expected
