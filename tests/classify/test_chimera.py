from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from placer import Genome, place
from placer.classify.chimera_features import find_max_subarray
from placer.classify.pipeline import classify_genome
from placer.search.clusters import build_exclusions
from placer.sequence.encoding import reverse_complement
from scripts.dataset import Record, build_classifier, load_records
from tests.sequences import (
    GREEN_TURTLE,
    HUMAN,
    SNAPPER,
    generate_dna,
    load_example,
    load_starter,
    mutate_sequence,
    rotate_sequence,
    splice_segment,
)

HOST = load_example("new_species").sequence
DONOR = mutate_sequence(load_starter()[SNAPPER].sequence, 0.01)
CHIMERA = splice_segment(HOST, DONOR, 10_000, 1500)


def detect_segments(sequence, reference, contigs=()):
    return next(place(Genome("query", sequence, contigs=contigs), reference)).mixed


@settings(deadline=None)
@given(st.lists(st.integers(-5, 5), min_size=1, max_size=12))
def test_circular_max_subarray_matches_brute_force(scores):
    subarrays = [
        (scores * 2)[i : i + n] for i in range(len(scores)) for n in range(len(scores) + 1)
    ]
    gain, start, end = find_max_subarray(np.array(scores, float), 0.0, True)
    assert gain == sum((scores * 2)[start:end]) == max(map(sum, subarrays))


@pytest.mark.parametrize("name", ["known_species", "new_species", "new_genus"])
def test_non_chimeric_genome_is_not_mixed(reference, name):
    assert detect_segments(load_example(name).sequence, reference) == ()


def test_chimera_reports_coordinates_donor_and_host(reference):
    placement = next(place(Genome("query", CHIMERA), reference))
    (segment,) = placement.mixed
    assert (segment.start, segment.end) == pytest.approx((10_001, 11_500), abs=60)
    assert segment.accession == SNAPPER
    assert segment.taxon in [taxon.name for taxon in load_starter()[SNAPPER].lineage[-3:]]
    assert placement.neighbours[0].organism == "Lepidochelys olivacea"
    assert placement.verdict.startswith("Mixed")


def test_coordinates_refer_to_the_input_sequence(reference):
    (forward,), (reverse,) = (
        detect_segments(s, reference) for s in (CHIMERA, reverse_complement(CHIMERA))
    )
    assert (reverse.start, reverse.end) == (
        len(HOST) + 1 - forward.end,
        len(HOST) + 1 - forward.start,
    )
    head, tail = detect_segments(rotate_sequence(CHIMERA, 10_700), reference)
    assert (head.start, head.end, tail.end) == (1, forward.end - 10_700, len(HOST))


@pytest.mark.parametrize("position", [2000, 12_000])
@pytest.mark.parametrize("replaced_bases", [0, 1500])
@pytest.mark.parametrize("is_reverse", [False, True])
def test_second_copy_of_a_gene_from_another_family_is_found(
    reference, position, replaced_bases, is_reverse
):
    host, insertion = load_starter()[GREEN_TURTLE].sequence, DONOR[5500:7000]
    insertion = reverse_complement(insertion) if is_reverse else insertion
    sequence = host[:position] + insertion + host[position + replaced_bases :]
    (placement,) = place(Genome("query", sequence), reference)
    (segment,) = placement.mixed
    assert (segment.start, segment.end) == pytest.approx((position + 1, position + 1500), abs=100)
    assert segment.accession == SNAPPER and "chimera" in placement.flags


def test_duplication_of_the_hosts_own_gene_is_not_mixed(reference):
    assert detect_segments(HOST[:12_000] + HOST[5500:7000] + HOST[12_000:], reference) == ()


def test_real_dog_coi_in_a_cat_genome_is_found(shared_data):
    records = [
        record for record in load_records(shared_data) if record.get_name("order") == "Carnivora"
    ]
    sequences = {record.accession: record.sequence for record in records}
    cat, dog = sequences["NC_001700"], sequences["NC_002008"]
    genome = Genome("query", cat[:12_000] + dog[5500:7000] + cat[12_000:])
    classifier = build_classifier(records, 1, calibration_mask=[False] * len(records))
    (segment,) = classify_genome(
        genome, classifier, [record.id for record in records]
    ).mixed_segments
    assert (segment.start, segment.end) == pytest.approx((12_001, 13_500), abs=100)
    assert segment.taxon.startswith("Can")


def test_contaminant_contig_is_reported_by_name(reference):
    contaminant = load_starter()[HUMAN].sequence[3000:4000]
    (segment,) = detect_segments(HOST + b"|" + contaminant, reference, ("main", "contaminant"))
    assert (segment.contig, segment.offset, segment.accession) == ("contaminant", len(HOST), HUMAN)
    assert segment.end - segment.start > 900


def test_two_whole_genomes_in_one_record_are_mixed(reference):
    segments = detect_segments(HOST + load_starter()[HUMAN].sequence, reference)
    assert sum(segment.end - segment.start for segment in segments) == pytest.approx(
        16_400, rel=0.1
    )


def compute_edit_identity(segment, genome):
    """Return the percent identity of the semi-global alignment of ``segment`` within ``genome``."""
    bases = np.frombuffer(genome, np.uint8)
    steps = np.arange(len(bases) + 1)
    costs = np.zeros(len(bases) + 1, int)
    for base in segment:
        best = np.append(costs[0] + 1, np.minimum(costs[:-1] + (bases != base), costs[1:] + 1))
        costs = np.minimum.accumulate(best - steps) + steps
    return 100 * (1 - costs.min() / len(segment))


@pytest.mark.parametrize("start", [1000, 6000, 12_500])
def test_identities_match_edit_distance_alignment(reference, start):
    chimera = splice_segment(HOST, DONOR, start, 700)
    placement = next(place(Genome("query", chimera), reference))
    (segment,) = placement.mixed
    bases = chimera[segment.start - 1 : segment.end]
    donor, host = (
        load_starter()[id].sequence for id in (SNAPPER, placement.neighbours[0].accession)
    )
    assert segment.identity == pytest.approx(compute_edit_identity(bases, donor), abs=1.5)
    assert segment.host_identity == pytest.approx(compute_edit_identity(bases, host), abs=3)


def test_two_donors_are_both_found_and_do_not_overlap(reference):
    human = load_starter()[HUMAN].sequence[5900:7000]
    first, second = detect_segments(CHIMERA[:5400] + human + CHIMERA[6500:], reference)
    assert (first.accession, second.accession) == (HUMAN, SNAPPER)
    assert (first.start, first.end, second.start) == pytest.approx((5401, 6500, 10_001), abs=80)


@pytest.mark.parametrize(
    "sequence",
    [
        HOST[2000:9000],
        b"".join(HOST[start : start + 700] + b"N" * 300 for start in range(0, len(HOST), 1000)),
        HOST[9000:14_000] + reverse_complement(HOST[3000:9000]) + HOST[:2500],
        b"|".join(HOST[start : start + 1500] for start in range(0, len(HOST), 1500)),
        HOST[:8000] + generate_dna(1500) + HOST[8000:],
    ],
    ids=["partial", "gaps", "rearranged", "contigs", "intron"],
)
def test_assembly_artifacts_are_not_mixed(reference, sequence):
    assert (
        detect_segments(sequence, reference, tuple(map(str, range(sequence.count(b"|") + 1)))) == ()
    )


def detect_segments_against(sequence, genomes, excluded_ids=()):
    """Return the chimeric segments of ``sequence`` against a reference built from ``genomes``."""
    records = [Record(g.id, g.organism, g.sequence, g.lineage, g.id) for g in genomes]
    classifier = build_classifier(records, 1, calibration_mask=[False] * len(records))
    ids = [record.id for record in records]
    excluded = build_exclusions(classifier.clusters, classifier.tree, map(ids.index, excluded_ids))
    return classify_genome(Genome("query", sequence), classifier, ids, excluded).mixed_segments


def test_duplicate_references_do_not_change_segments():
    genomes = list(load_starter().values())
    duplicates = [
        replace(genome, id=f"z{genome.id}-{index}")
        for genome in genomes
        if genome.id == SNAPPER or genome.organism == "Lepidochelys olivacea"
        for index in range(40)
    ]
    assert (
        detect_segments_against(CHIMERA, genomes + duplicates)
        == detect_segments_against(CHIMERA, genomes)
        != ()
    )


def test_excluded_genome_is_not_a_donor():
    chimera = HOST[:5400] + load_starter()[HUMAN].sequence[5900:7000] + HOST[6500:]
    assert HUMAN not in [
        segment.accession
        for segment in detect_segments_against(chimera, load_starter().values(), [HUMAN])
    ]


def test_chimeric_reference_does_not_flag_its_donor():
    source = mutate_sequence(load_starter()[GREEN_TURTLE].sequence, 0.01)
    snapper = load_starter()[SNAPPER]
    chimeric_record = replace(
        snapper, sequence=splice_segment(snapper.sequence, source, 10_000, 1500)
    )
    assert (
        detect_segments_against(source, {**load_starter(), SNAPPER: chimeric_record}.values()) == ()
    )


@pytest.mark.parametrize("length", [650, 3000])
def test_conspecific_fragment_is_not_a_donor(length):
    fragment = replace(load_starter()[SNAPPER], id="piece", sequence=HOST[5400 : 5400 + length])
    assert detect_segments_against(HOST, [*load_starter().values(), fragment]) == ()


def test_recall_at_the_detection_limit_is_high(reference):
    limit = next(place(Genome("query", HOST), reference)).smallest_stretch
    assert 200 <= limit <= 600
    starts = range(2800, 15_000, 1300)
    is_detected = [
        bool(detect_segments(splice_segment(HOST, DONOR, start, limit), reference))
        for start in starts
    ]
    assert np.mean(is_detected) >= 0.6


def test_barcode_has_no_detection_limit(reference):
    assert next(place(Genome("query", HOST[5400:6050]), reference)).smallest_stretch is None
