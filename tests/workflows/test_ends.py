"""Trimmed ends and mixed bases, through ``place`` and ``audit``."""

from dataclasses import replace

import numpy as np
import pytest

from placer import Genome, audit
from placer.sequence.encoding import reverse_complement
from placer.sequence.iupac_masks import decode_masks, encode_masks
from scripts.benchmarks.ends import draw_oligo
from tests.references import (
    COI,
    build_reference,
    get_called_names,
    get_matched_species,
    load_species_genomes,
    place_sequence,
)
from tests.sequences import generate_dna, mutate_sequence

TURTLE = load_species_genomes()["Caretta caretta"]
RIDLEY = load_species_genomes()["Lepidochelys olivacea"]
FRAGMENT = TURTLE.sequence[COI][100:300]
LCO, HCO = draw_oligo("LCO1490"), draw_oligo("HCO2198")
COMPLEMENT = bytes.maketrans(b"ACGT", b"TGCA")


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """Two barcodes that differ by 5%, of which the first is stored with its primers."""
    barcode = TURTLE.sequence[COI]
    records = [
        replace(TURTLE, id="first", sequence=LCO + barcode + reverse_complement(HCO)),
        replace(RIDLEY, id="second", sequence=mutate_sequence(barcode, 0.05)),
    ]
    return build_reference(tmp_path_factory.mktemp("library"), records)


@pytest.mark.parametrize(
    ("start", "end"),
    [
        (b"N" * 2000, b"N" * 4000),
        (TURTLE.sequence[COI][95:100].translate(COMPLEMENT), b""),
        (TURTLE.sequence[COI][40:100].translate(COMPLEMENT), HCO),
        (generate_dna(40) + LCO, draw_oligo("M13R") + HCO),
    ],
)
def test_ends_do_not_change_the_result(reference, start, end):
    expected, query = (
        place_sequence(FRAGMENT, reference),
        start + FRAGMENT + reverse_complement(end),
    )
    assert expected.trimmed is None
    for sequence, offset in ((query, len(start)), (reverse_complement(query), len(end))):
        placement = place_sequence(sequence, reference)
        assert (placement.verdict, placement.lineage) == (expected.verdict, expected.lineage)
        assert placement.trimmed == (offset + 1, offset + len(FRAGMENT))
        assert placement.notes[0].startswith("Trimmed ")


@pytest.mark.parametrize(
    "end",
    [
        FRAGMENT[-40:-1] + FRAGMENT[-1:].translate(COMPLEMENT),
        mutate_sequence(FRAGMENT[-40:], 0.2),
        FRAGMENT[-40:-24] + FRAGMENT[-16:],
        generate_dna(150),
    ],
)
def test_divergence_at_an_end_is_not_trimmed(reference, end):
    placement = place_sequence(FRAGMENT[:-40] + end, reference)
    assert placement.trimmed is None
    assert not placement.identical_to


def test_stored_primers_are_kept_but_do_not_count(library):
    assert library.sequences[0].startswith(LCO)
    placement = place_sequence(TURTLE.sequence[COI.start - 40 : COI.stop + 40], library)
    assert placement.identical_to == ("first",)


def mix_sequences(first, second, site_count=None):
    masks, other = encode_masks(first).copy(), encode_masks(second)
    sites = np.flatnonzero(masks != other)[1:-1][:site_count]
    masks[sites] |= other[sites]
    return decode_masks(masks)


@pytest.mark.parametrize("site_count", [None, 2])
def test_codes_at_separating_sites_name_the_pair(library, site_count):
    query = mix_sequences(*library.classifier.sequences, site_count)
    for sequence in (query, reverse_complement(query)):
        placement = place_sequence(sequence, library)
        assert placement.flags == ("mixed_bases",)
        assert "(first)" in placement.verdict
        assert "(second)" in placement.verdict
        assert get_called_names(placement)[-1] == "Cheloniidae"
        assert (placement.matches, placement.next_species, placement.novel) == ((), None, None)
        assert placement.haplotype is None
        assert not placement.identical_to
    (finding,) = audit([Genome("query", query, lineage=TURTLE.lineage)], db=library)
    assert (finding.verdict, finding.attention) == ("mixed", True)


def test_a_stored_copy_of_a_mixture_is_named(library, tmp_path):
    stored = replace(TURTLE, id="stored", sequence=mix_sequences(*library.classifier.sequences))
    reference = build_reference(tmp_path, [library.genome(0), library.genome(1), stored])
    for sequence in (stored.sequence, reverse_complement(stored.sequence)):
        placement = place_sequence(sequence, reference)
        assert (placement.flags, placement.identical_to) == (("mixed_bases",), ("stored",))
        assert placement.verdict.endswith("It equals stored, ambiguity codes included.")


@pytest.mark.parametrize(("site_count", "flags"), [(2, ()), (20, ("mixed_bases",))])
def test_codes_that_no_pair_explains(library, site_count, flags):
    barcode = TURTLE.sequence[COI]
    query = mix_sequences(barcode, mutate_sequence(barcode, 0.05, seed=5), site_count)
    placement = place_sequence(query, library)
    assert placement.flags == flags
    assert placement.verdict.startswith("May be a mixture") == bool(flags)
    assert get_matched_species(placement) == ["Caretta caretta"]
