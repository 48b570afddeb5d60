import random
from dataclasses import replace

import pytest

from placer import Genome, UsageError, build_db, place
from placer.maps.cgr import compute_cgr
from placer.maps.dssim import compute_dssim
from placer.parallel import MIN_ITEMS_TO_FORK
from placer.sequence.encoding import reverse_complement
from placer.workflows.place import _MAX_BATCH_BASES, _MAX_BATCH_QUERIES, _iter_batches
from tests.references import (
    COI,
    build_reference,
    get_called_names,
    load_species_genomes,
    place_sequence,
)
from tests.sequences import (
    HUMAN,
    MOUSE,
    generate_dna,
    load_example,
    load_starter,
    mutate_sequence,
    rotate_sequence,
)

TURTLE = load_example("new_genus").sequence
LOGGERHEAD = mutate_sequence(load_species_genomes()["Caretta caretta"].sequence, 0.003)
HUMAN_QUERY = mutate_sequence(load_starter()[HUMAN].sequence, 0.001)


def get_call_fields(placement):
    names = "status lineage uncalled verdict matches next_species identical_to"
    return [getattr(placement, name) for name in names.split()]


def test_call_stops_at_deepest_taxon_in_reference(reference):
    assert place_sequence(HUMAN_QUERY, reference).call.name == "Homo sapiens"
    new_genus = place_sequence(TURTLE, reference)
    assert new_genus.call.name == "Cheloniidae"
    confidences = [call.confidence for call in (*new_genus.lineage, *new_genus.uncalled)]
    assert confidences == sorted(confidences, reverse=True)


def test_zero_threshold_calls_full_lineage_of_nearest_neighbour(reference):
    placement = place_sequence(TURTLE, reference, min_confidence=0)
    nearest = [taxon.name for taxon in placement.neighbours[0].lineage if taxon.rank]
    assert [call.name for call in placement.lineage] == nearest


def test_result_is_invariant_to_strand(reference):
    forward, reverse = (place_sequence(s, reference) for s in (TURTLE, reverse_complement(TURTLE)))
    assert (forward.strand, reverse.strand) == ("+", "-")
    mirrored_genes = tuple(
        (name, len(TURTLE) + 1 - end, len(TURTLE) + 1 - start, "+" if strand == "-" else "-")
        for name, start, end, strand in reversed(reverse.genes)
    )
    assert replace(reverse, strand="+", genes=mirrored_genes) == forward


def test_result_is_invariant_to_case(reference):
    assert place_sequence(TURTLE[:5000].lower() + TURTLE[5000:], reference) == place_sequence(
        TURTLE, reference
    )


def test_contigs_are_oriented_independently(reference):
    contigs = TURTLE[:9000], TURTLE[9000:]
    expected = place_sequence(b"|".join(contigs), reference)
    actual = place_sequence(reverse_complement(contigs[1]) + b"|" + contigs[0], reference)
    assert (get_call_fields(actual), actual.neighbours, actual.map) == (
        get_call_fields(expected),
        expected.neighbours,
        expected.map,
    )


@pytest.mark.parametrize("sequence", [TURTLE, HUMAN_QUERY, LOGGERHEAD], ids=len)
def test_result_is_invariant_to_rotation(reference, sequence):
    expected = place_sequence(sequence, reference)
    for start in (1, 10, 5000, 16_000):
        actual = place_sequence(rotate_sequence(sequence, start), reference)
        for name in ("status", "lineage", "uncalled", "matches", "identical_to"):
            assert getattr(actual, name) == getattr(expected, name)
        # As in BLAST, an alignment ends where the query does, which can move a distant identity.
        assert actual.next_species.species == expected.next_species.species
        assert actual.next_species.identity == pytest.approx(
            expected.next_species.identity, abs=0.15
        )


@pytest.mark.parametrize("sequence", [TURTLE, LOGGERHEAD, LOGGERHEAD[COI]], ids=len)
def test_top_only_truncates_neighbours(reference, sequence):
    untruncated = place_sequence(sequence, reference, top=99)
    for top in (1, 3, 10, 20):
        expected = replace(untruncated, neighbours=untruncated.neighbours[:top])
        assert place_sequence(sequence, reference, top=top) == expected


@pytest.mark.parametrize("sequence", [TURTLE, TURTLE[COI]], ids=["genome", "barcode"])
def test_aligned_names_the_other_neighbours_and_changes_nothing_else(reference, sequence):
    full, brief = (place_sequence(sequence, reference, aligned=count) for count in (None, 2))
    assert len(full.neighbours) == 10
    assert brief.neighbour_ids == full.neighbour_ids
    expected = replace(
        full, neighbours=full.neighbours[:2], unaligned_neighbours=full.neighbour_ids[2:]
    )
    assert brief == expected


def test_call_is_invariant_to_reference_order_and_strand(tmp_path):
    genomes = list(load_starter().values())
    reversed_genomes = [
        replace(genome, sequence=reverse_complement(genome.sequence)) for genome in genomes
    ]
    references = [
        build_reference(tmp_path, variant) for variant in (genomes, genomes[::-1], reversed_genomes)
    ]
    for sequence in (TURTLE, LOGGERHEAD, TURTLE[COI], LOGGERHEAD[COI]):
        expected, reordered, reverse = (place_sequence(sequence, variant) for variant in references)
        assert get_call_fields(reordered) == get_call_fields(expected)
        assert (get_called_names(reverse), reverse.identical_to) == (
            get_called_names(expected),
            expected.identical_to,
        )
        assert reverse.call.confidence == pytest.approx(expected.call.confidence, abs=0.01)


def test_duplicate_queries_are_marked_same_as(reference):
    barcode = TURTLE[COI]
    sequences = [
        TURTLE,
        barcode,
        b"ACGT",
        reverse_complement(rotate_sequence(TURTLE, 99)),
        barcode.lower(),
    ]
    sequences += [mutate_sequence(barcode, 1 / 658), b"ACGT", rotate_sequence(barcode, 99), TURTLE]
    batch = [Genome(str(index), sequence) for index, sequence in enumerate(sequences)]
    same_as = {
        placement.query: placement.same_as
        for placement in place(batch, reference)
        if placement.same_as
    }
    assert same_as == {"3": "0", "4": "1", "8": "0"}


@pytest.mark.parametrize("bases_per_n", [5, 10, 30])
def test_ambiguous_bases_do_not_change_nearest_neighbour(reference, bases_per_n):
    bases = bytearray(HUMAN_QUERY)
    for position in random.Random(0).sample(range(len(bases)), len(bases) // bases_per_n):
        bases[position] = ord("N")
    placement = place_sequence(bytes(bases), reference)
    assert (placement.call.name, placement.neighbours[0].accession) == ("Homo sapiens", HUMAN)
    assert placement.neighbours[0].identity == pytest.approx(99.9, abs=0.05)


def test_end_overlap_and_doubling_do_not_change_call(reference):
    overlapping, doubled = (
        place_sequence(HUMAN_QUERY + extra, reference) for extra in (HUMAN_QUERY[:300], HUMAN_QUERY)
    )
    assert overlapping.call.name == doubled.call.name == "Homo sapiens"
    assert [any("doubled" in note for note in p.notes) for p in (overlapping, doubled)] == [0, 1]


def test_result_is_invariant_to_batch_order_and_thread_count(reference):
    batch = [
        Genome(id, mutate_sequence(g.sequence, 0.02)) for id, g in list(load_starter().items())[::3]
    ]
    expected = [next(place(genome, reference, threads=1)) for genome in batch]
    assert list(place(batch[::-1], reference, threads=3)) == expected[::-1]


def test_barcode_result_is_invariant_to_batch_and_worker_count(reference):
    barcodes = [genome.sequence[COI] for genome in load_starter().values()][:12] * 11
    batch = [
        Genome(f"query{seed}", mutate_sequence(barcode, 0.02, seed))
        for seed, barcode in enumerate(barcodes)
    ]
    assert len(batch) > MIN_ITEMS_TO_FORK
    expected = [next(place(genome, reference, threads=1)) for genome in batch]
    assert list(place(batch, reference, threads=2)) == expected


@pytest.mark.parametrize("worker_count", [1, 2, 8])
@pytest.mark.parametrize(("length", "count"), [(0, 70), (650, 0), (650, 3000), (16_000, 300)])
def test_batches_keep_the_order_and_their_limits(worker_count, length, count):
    queries = [Genome(f"query{index}", b"A" * length) for index in range(count)]
    batches = [batch.queries for batch in _iter_batches(iter(queries), worker_count)]
    assert [query for batch in batches for query in batch] == queries
    assert all(0 < len(batch) <= _MAX_BATCH_QUERIES for batch in batches)
    assert all((len(batch) - 2) * length < _MAX_BATCH_BASES for batch in batches)
    if worker_count > 1:
        assert all(len(batch) == 1 for batch in batches[-worker_count:])


def test_reference_genome_projects_to_its_coordinates(reference):
    row = reference.ids.index(MOUSE)
    placement = place_sequence(reference.sequence(row), reference, exact=True)
    nearest = placement.neighbours[0]
    assert (nearest.accession, nearest.dssim, nearest.identity) == (MOUSE, 0, 100)
    assert placement.map == pytest.approx(reference.map.coordinates[row].tolist(), abs=1e-6)


def test_projection_matches_gower_formula(reference):
    distances = compute_dssim(
        compute_cgr(TURTLE, reference.k)[None], reference.get_images(reference.mapped)
    )[0]
    placement = place_sequence(TURTLE, reference, rank_by="dssim", top=99)
    assert placement.map == pytest.approx(reference.map.project(distances).tolist(), abs=1e-6)
    assert [neighbour.dssim for neighbour in placement.neighbours] == sorted(distances.tolist())


def test_identity_is_percentage_of_unmutated_bases(reference):
    nearest = place_sequence(
        mutate_sequence(load_starter()[MOUSE].sequence, 0.05), reference
    ).neighbours[0]
    assert nearest.identity == pytest.approx(95, abs=0.1)


@pytest.mark.parametrize("length", [650, 3000, 8000])
def test_fragment_is_classified_but_not_mapped(reference, length):
    placement = place_sequence(HUMAN_QUERY[5900 : 5900 + length], reference)
    nearest = placement.neighbours[0]
    assert (placement.partial, placement.map, nearest.dssim) == (True, None, None)
    assert nearest.accession == HUMAN
    assert "Homo" in [call.name for call in placement.lineage]


@pytest.mark.parametrize(
    "sequence",
    [
        *(
            generate_dna(16_000, at_fraction=fraction)
            for fraction in (0, 0.2, 0.5, 0.7, 0.85, 0.95, 1)
        ),
        bytes(random.Random(0).sample(HUMAN_QUERY, len(HUMAN_QUERY))),
        *(unit * (9000 // len(unit)) for unit in (b"A", b"AT", b"CA", b"TTAGGG", b"TATATTA")),
        mutate_sequence(b"CCCTAA" * 2000, 0.05),
    ],
    ids=lambda sequence: sequence[:8].decode(),
)
def test_noise_is_unplaced(reference, sequence):
    placement = place_sequence(sequence, reference)
    assert (placement.status, placement.lineage, placement.map) == ("unplaced", (), None)


def test_short_query_fails_without_affecting_batch(reference):
    batch = [Genome("short", b"ACGT" * 9 + b"N" * 900), Genome("whole", TURTLE)]
    short, whole = place(batch, reference)
    assert (short.status, whole.status) == ("failed", "placed")
    assert "36 bases" in short.notes[0]


@pytest.mark.parametrize(
    "option",
    [
        {"top": 0},
        {"aligned": 0},
        {"rank_by": "x"},
        {"strand": "x"},
        {"min_confidence": 2},
        {"threads": 0},
    ],
)
def test_invalid_option_raises_before_iteration(reference, option):
    with pytest.raises(UsageError):
        place([], reference, **option)


def test_unlabelled_reference_gives_neighbours_without_call(tmp_path):
    fasta = tmp_path / "one.fasta"
    fasta.write_bytes(b">only\n" + TURTLE)
    placement = place_sequence(
        mutate_sequence(TURTLE, 0.01), build_db(fasta, tmp_path / "db", k=6).path
    )
    assert (placement.status, placement.call) == ("placed", None)
    assert placement.neighbours[0].accession == "only"
