"""Short queries, haplotypes, partial overlaps and new species."""

from dataclasses import replace

import numpy as np
import pytest

from placer import build_db, place
from placer.sequence.encoding import reverse_complement
from placer.sequence.records import Taxon
from placer.workflows.messages import Message
from placer.workflows.verdict_messages import format_chimera_verdict
from tests.references import (
    build_reference,
    extract_barcode,
    get_matched_species,
    load_species_genomes,
    place_sequence,
    rename_species,
)
from tests.sequences import mutate_sequence

SPECIES_NAME = "Caretta caretta"


def substitute_bases(sequence, positions):
    bases = bytearray(sequence)
    for position in positions:
        bases[position] = bytes.maketrans(b"ACGT", b"GTAC")[bases[position]]
    return bytes(bases)


@pytest.fixture(scope="module")
def barcodes():
    return {name: extract_barcode(genome) for name, genome in load_species_genomes().items()}


@pytest.fixture(scope="module")
def library(barcodes, tmp_path_factory):
    return build_reference(tmp_path_factory.mktemp("library"), list(barcodes.values()))


@pytest.mark.parametrize("length", [40, 50, 64])
def test_short_exact_queries_find_their_record_on_both_strands(reference, length):
    genome = load_species_genomes()[SPECIES_NAME]
    for start in range(5400, 6900, 150):
        fragment = genome.sequence[start : start + length]
        for sequence in (fragment, reverse_complement(fragment)):
            placement = place_sequence(sequence, reference)
            assert genome.id in placement.identical_to
            assert SPECIES_NAME in placement.haplotype.species
            assert f"over all {length} bases" in placement.verdict


def test_short_random_queries_are_unplaced(reference):
    rng = np.random.default_rng(0)
    for _ in range(50):
        sequence = bytes(rng.choice(list(b"ACGT"), 40, p=(0.35, 0.15, 0.15, 0.35)).tolist())
        assert place_sequence(sequence, reference).status == "unplaced"


@pytest.mark.parametrize("positions", [(), (300,), (0,), (100, 200, 500)])
def test_haplotype_counts_differences(barcodes, library, positions):
    record = barcodes[SPECIES_NAME]
    placement = place_sequence(substitute_bases(record.sequence, positions), library)
    haplotype = placement.haplotype
    assert (haplotype.accession, haplotype.differences) == (record.id, len(positions))
    assert haplotype.compared == len(record.sequence)
    assert haplotype.status == ("new" if positions else "stored")
    assert (f"new haplotype: {len(positions)} difference" in placement.verdict) == bool(positions)


def test_distant_query_has_no_haplotype(barcodes, library):
    sequence = mutate_sequence(barcodes[SPECIES_NAME].sequence, 0.12)
    assert place_sequence(sequence, library).haplotype is None


def test_identity_on_a_partial_overlap_is_unresolved(barcodes, tmp_path):
    record = barcodes[SPECIES_NAME]
    stored = barcodes | {SPECIES_NAME: replace(record, sequence=record.sequence[:400])}
    placement = place_sequence(record.sequence, build_reference(tmp_path, list(stored.values())))
    assert (placement.haplotype.status, placement.haplotype.compared) == ("unresolved", 400)
    assert placement.verdict.startswith(f"Identical to {record.id} over 400 of its 658 bases.")


def test_next_species_may_be_stored_only_as_a_barcode(barcodes, tmp_path):
    genomes = load_species_genomes()
    sibling = rename_species(barcodes[SPECIES_NAME], "Caretta gemina")
    reference = build_reference(tmp_path, [*genomes.values(), sibling])
    placement = place_sequence(genomes[SPECIES_NAME].sequence, reference)
    assert get_matched_species(placement) == [SPECIES_NAME]
    assert "the next species, C. gemina, 100% over 658 bases" in placement.verdict


def rename_genus(record, genus, epithet):
    names = (genus, f"{genus} {epithet}")
    taxa = map(Taxon, ("genus", "species"), names, strict=True)
    return replace(record, lineage=(*record.lineage[:-2], *taxa))


def test_new_species_is_not_claimed_if_congeners_cover_another_region(barcodes, tmp_path):
    record, genome = barcodes[SPECIES_NAME], load_species_genomes()[SPECIES_NAME]
    sequence = substitute_bases(record.sequence, range(9, 650, 12))
    stored = [*(barcodes | {SPECIES_NAME: rename_genus(record, "Mauremys", "prima")}).values()]
    other_region = [
        replace(
            rename_genus(genome, "Mauremys", name), id=name, sequence=genome.sequence[14300:15000]
        )
        for name in ("secunda", "tertia", "quarta")
    ]
    claimed, unclaimed = (
        place_sequence(sequence, build_reference(tmp_path, records), min_confidence=0.001)
        for records in (stored, stored + other_region)
    )
    assert (claimed.novel.rank, unclaimed.novel) == ("species", None)
    assert claimed.verdict.startswith("Looks like a new species of the genus Mauremys")
    assert unclaimed.verdict.startswith("Belongs to the genus Mauremys")


def test_confidence_is_lower_in_a_poorly_covered_genus(barcodes, tmp_path):
    record, confidences = barcodes[SPECIES_NAME], []
    for genus in ("Caretta", "Anolis"):  # NCBI lists one species of Caretta, and hundreds of Anolis
        stored = barcodes | {SPECIES_NAME: rename_genus(record, genus, "caretta")}
        reference = build_reference(tmp_path, list(stored.values()))
        placement = place_sequence(mutate_sequence(record.sequence, 0.005), reference)
        confidences.append((*placement.lineage, *placement.uncalled)[-1].confidence)
    assert confidences[0] > confidences[1] + 0.05


def test_mixed_verdict_on_an_unplaced_query_is_two_sentences():
    verdict = format_chimera_verdict(Message.NO_RELATIVES.value, is_placed=False)
    assert verdict.startswith("Mixed, and the larger part cannot be named. Nothing in this")


def test_real_lineages_on_partial_overlaps(shared_data, tmp_path):
    case = shared_data.parent / "cases" / "haemosporidians"
    build_db(case / "ref.fasta.xz", tmp_path / "db", taxonomy=case / "ref.tsv.xz", no_map=True)
    (robin,) = place(case.parent / "next-species-omitted" / "q.fasta", tmp_path / "db")
    assert robin.next_species.species == "Haemoproteus attenuatus"
    *new, partial = place(case.parent / "new-lineage" / "q.fasta", tmp_path / "db")
    assert [placement.haplotype.status for placement in new] == ["new", "new"]
    assert (partial.haplotype.status, partial.haplotype.compared) == ("unresolved", 269)
