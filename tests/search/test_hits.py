"""A search finds the correct records, however many near-duplicates the reference has."""

from dataclasses import replace

import pytest

from placer.sequence.canonical import MIN_CIRCULAR_BASES
from placer.sequence.encoding import reverse_complement
from tests.references import (
    COI,
    build_reference,
    extract_barcode,
    get_called_names,
    get_matched_species,
    load_species_genomes,
    make_epithet,
    make_records,
    place_sequence,
    rename_species,
)
from tests.sequences import (
    generate_dna,
    generate_haplotypes,
    load_starter,
    mutate_sequence,
    rotate_sequence,
)

CARETTA, RIDLEY = (
    load_species_genomes()["Caretta caretta"],
    load_species_genomes()["Lepidochelys olivacea"],
)
GENOMES = list(load_species_genomes().values())
BARCODES = [extract_barcode(genome) for genome in GENOMES]
LABEL_FUNCTIONS = {
    "one name": lambda genome, _: genome,
    "no name": lambda genome, _: replace(genome, lineage=()),
    "a genus": lambda genome, _: rename_species(genome, None),
    "a name each": lambda genome, number: rename_species(genome, f"Caretta {make_epithet(number)}"),
}


def get_neighbour_ids(placement):
    return [neighbour.accession for neighbour in placement.neighbours]


@pytest.fixture(
    scope="module",
    params=[(size, label) for size in ((658, 1900), (None, 200)) for label in LABEL_FUNCTIONS]
    + [((1900, 5000), "one name"), ((1900, 5000), "no name")],
    ids=str,
)
def dense_reference(request, tmp_path_factory):
    """Return many records one base from the last of them, and a reference that contains them."""
    (length, count), label = request.param
    sequence = CARETTA.sequence[COI.start :][:length] if length else CARETTA.sequence
    haplotypes = make_records(CARETTA, generate_haplotypes(sequence, count))
    haplotypes.append(replace(CARETTA, id="stored", sequence=sequence))
    haplotypes = [LABEL_FUNCTIONS[label](genome, index) for index, genome in enumerate(haplotypes)]
    others = [
        genome for genome in (BARCODES if length else GENOMES) if genome.id[:8] != CARETTA.id[:8]
    ]
    return haplotypes, build_reference(
        tmp_path_factory.mktemp("dense_reference"), haplotypes + others
    )


def test_a_stored_sequence_is_nearest_an_identical_one(dense_reference):
    haplotypes, reference = dense_reference
    for genome in (haplotypes[-1], *haplotypes[:: len(haplotypes) // 3]):
        forms = [genome.sequence, reverse_complement(genome.sequence), genome.sequence + b"NNN"]
        forms += [rotate_sequence(genome.sequence, 7000)] * (len(genome.sequence) > 7000)
        for form, sequence in enumerate(forms):
            placement = place_sequence(sequence, reference)
            assert (get_neighbour_ids(placement)[0], placement.identical_to) == (
                genome.id,
                (genome.id,),
            ), form


def test_every_record_that_contains_a_fragment_is_identical_to_it(dense_reference):
    haplotypes, reference = dense_reference
    for source in (haplotypes[-1], haplotypes[0]):
        insert = source.sequence[42:-100]
        expected_ids = sorted(genome.id for genome in haplotypes if insert in genome.sequence)
        assert sorted(place_sequence(insert, reference).identical_to) == expected_ids
        if len(insert) < MIN_CIRCULAR_BASES:  # bases 20 to 42 are a primer site, which is trimmed
            placement = place_sequence(source.sequence[20:-100], reference)
            assert placement.trimmed.start == 23
            assert sorted(placement.identical_to) == expected_ids


def test_many_haplotypes_do_not_displace_a_related_species(dense_reference):
    haplotypes, reference = dense_reference
    sequence = RIDLEY.sequence if len(haplotypes[0].sequence) > 7000 else RIDLEY.sequence[COI]
    placement = place_sequence(mutate_sequence(sequence, 0.002), reference)
    assert get_matched_species(placement) == ["Lepidochelys olivacea"]
    assert placement.neighbours[1].identity > 90


def test_exact_copies_rank_before_near_haplotypes(tmp_path):
    copies = make_records(CARETTA, [CARETTA.sequence[COI]] * 200, "z")
    near = make_records(CARETTA, generate_haplotypes(CARETTA.sequence[COI], 200))
    placement = place_sequence(
        CARETTA.sequence[COI], build_reference(tmp_path, copies + near), top=200
    )
    assert (
        set(get_neighbour_ids(placement))
        == set(placement.identical_to)
        == {genome.id for genome in copies}
    )


@pytest.mark.parametrize(("is_genome", "count"), [(True, 400), (False, 5000)])
@pytest.mark.parametrize("rate", [0, 0.003])
def test_more_of_a_species_worsens_no_relative_or_call(tmp_path, is_genome, count, rate):
    base, original = (GENOMES, CARETTA.sequence) if is_genome else (BARCODES, CARETTA.sequence[COI])
    added = make_records(CARETTA, [mutate_sequence(original, rate, seed) for seed in range(count)])
    few, many = build_reference(tmp_path, base), build_reference(tmp_path, base + added)
    queries = [mutate_sequence(original, query_rate, 9999) for query_rate in (0, 0.004, 0.025)]
    for sequence in (*queries, *(mutate_sequence(genome.sequence, 0.003) for genome in base[:6])):
        before, after = place_sequence(sequence, few), place_sequence(sequence, many)
        assert get_called_names(after)[: len(get_called_names(before))] == get_called_names(before)
        assert after.neighbours[0].lineage == before.neighbours[0].lineage
        assert after.neighbours[0].identity >= before.neighbours[0].identity
        relatives = [
            {neighbour.lineage for neighbour in placement.neighbours}
            for placement in (before, after)
        ]
        assert len(relatives[0] & relatives[1]) >= min(len(relatives[0]), 6)
        if before.matches:
            assert after.next_species.species == before.next_species.species


def test_identical_to_lists_every_genome_that_contains_the_fragment(reference):
    circles = {id: genome.sequence * 2 for id, genome in load_starter().items()}
    for index, circle in enumerate(circles.values()):
        for start, length in (
            (500 * index, 650),
            (450 * index, 120),
            (len(circle) // 2 - 300, 650),
        ):
            fragment = circle[start : start + length]
            placement = place_sequence(b"N" * 30 * (index % 2) + fragment, reference)
            containing_ids = {id for id, other in circles.items() if fragment in other}
            assert containing_ids <= set(placement.identical_to)
            if start + length < len(circle) // 2:  # past its end, a shorter genome has no base
                others = set(placement.identical_to) - containing_ids
                assert all(set(fragment + circles[id]) > set(b"ACGT") for id in others)
            assert placement.neighbours[0].identity == 100


@pytest.mark.parametrize(
    "stored",
    [
        BARCODES,
        [*GENOMES[::2], *BARCODES[1::2]],
        [*GENOMES[1::2], *BARCODES[::2]],
        GENOMES + BARCODES,
    ],
    ids=["barcodes", "mixed", "mixed the other way", "both"],
)
def test_a_genome_and_a_barcode_of_one_species_find_each_other(tmp_path, stored):
    reference = build_reference(tmp_path, stored)
    for name, genome in load_species_genomes().items():
        expected_ids = {record.id for record in stored if record.lineage == genome.lineage}
        for sequence in (genome.sequence, genome.sequence[COI]):
            placement = place_sequence(sequence, reference)
            assert (
                set(placement.identical_to)
                == set(get_neighbour_ids(placement)[: len(expected_ids)])
                == expected_ids
            )
            assert get_matched_species(placement) == [name]
        assert get_matched_species(
            place_sequence(mutate_sequence(genome.sequence, 0.001), reference)
        ) == [name]


def test_degenerate_records_and_queries_give_no_false_call(tmp_path):
    genome = CARETTA.sequence
    degenerate = [genome[:size] for size in (60, 64, 65, 128)] + [
        b"A" * 640,
        b"AT" * 3200,
        b"N" * 99 + genome[:61],
    ]
    reference = build_reference(tmp_path, make_records(replace(CARETTA, lineage=()), degenerate))
    for index, sequence in enumerate(degenerate):
        assert f"a{index}" in place_sequence(sequence, reference).identical_to or index in (4, 5)
    tiny_contigs = b"|".join(genome[start : start + 1 + start % 23] for start in range(0, 9000, 25))
    for sequence in (tiny_contigs, b"C" * 64, b"ACGTN" * 64, generate_dna(60)):
        assert place_sequence(sequence, reference).call is None


@pytest.mark.parametrize(("rate", "is_used"), [(0.08, False), (0.0, True)])
def test_short_record_defines_the_barcode_region_only_if_close(tmp_path, rate, is_used):
    genome = mutate_sequence(CARETTA.sequence, 0.13, 1)
    short_records = make_records(
        rename_species(RIDLEY, "Lepidochelys nova"), [mutate_sequence(genome[COI][:150], rate, 2)]
    )
    placement = place_sequence(genome, build_reference(tmp_path, [*BARCODES, *short_records]))
    (note,) = (note for note in placement.notes if note.startswith("Judged on the"))
    assert (int(note.split()[3]) <= 150) == is_used
