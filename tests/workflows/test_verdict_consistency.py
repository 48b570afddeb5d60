"""Every sentence of a verdict agrees with the result's keys, over many queries and options."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from placer import Genome, place
from placer.io.lineages import get_name_at_rank
from placer.workflows.messages import abbreviate_species, format_confidence, format_identity
from tests.references import build_reference, extract_barcode, load_species_genomes, rename_species
from tests.sequences import mutate_sequence

OPTIONS = [
    {},
    {"min_confidence": 0.05},
    {"min_confidence": 0.99},
    {"strand": "as-given", "rank_by": "dssim"},
    {"checklist": {"Caretta caretta", "Caretta tertia"}, "top": 1},
]
SOURCES = ("Caretta caretta", "Chelonia mydas", "Eretmochelys imbricata", "Dermochelys coriacea")


@cache
def build_records():
    """Return genomes and barcodes with a tie, unnamed records, a short record and a gap."""
    genomes = dict(load_species_genomes())
    loggerhead, green, hawksbill = (genomes[name] for name in SOURCES[:3])
    del genomes[SOURCES[3]]
    genomes[SOURCES[2]] = rename_species(hawksbill, None)
    duplicate = replace(rename_species(extract_barcode(green), "Chelonia gemina"), id="twin")
    barcode = extract_barcode(loggerhead)
    short = replace(rename_species(barcode, "Caretta brevis"), sequence=barcode.sequence[:300])
    unnamed = replace(
        rename_species(loggerhead, None),
        id="unnamed",
        sequence=mutate_sequence(loggerhead.sequence, 0.008, 1),
    )
    return [*genomes.values(), duplicate, short, unnamed]


@cache
def build_queries():
    """Return whole genomes, barcodes and short fragments at several distances from the records."""
    rng, queries = np.random.default_rng(0), []
    for name in SOURCES:
        for rate in (0, 0.003, 0.008, 0.02, 0.08):
            sequence = mutate_sequence(load_species_genomes()[name].sequence, rate, 1)
            start = rng.integers(15_000)
            pieces = sequence, sequence[5400:6058], sequence[start : start + rng.integers(40, 200)]
            queries += [Genome(f"{name} {rate} {len(piece)}", piece) for piece in pieces]
    return queries


@pytest.fixture(scope="module")
def mixed_reference(tmp_path_factory):
    return build_reference(tmp_path_factory.mktemp("mixed_reference"), build_records())


def names_species(text, species):
    """Return whether ``text`` has the name ``species``, in full or with its genus abbreviated."""
    return any(name in text for name in abbreviate_species([species, species]))


def check_identical_sentence(placement, verdict):
    assert verdict.startswith("Identical to") == bool(placement.identical_to)
    haplotype = placement.haplotype
    if not placement.identical_to:
        assert not haplotype or haplotype.status != "stored"
        return
    lineages = [record.lineage for record in build_records() if record.id in placement.identical_to]
    species = {get_name_at_rank(lineage, "species") for lineage in lineages} - {None}
    assert placement.identical_to[0] in verdict
    assert (set(haplotype.species), haplotype.differences) == (species, 0)
    assert len(species) > 3 or all(names_species(verdict, name) for name in species)
    overlap = re.search(r"over (all )?(?:[\d,]+ to )?([\d,]+)", verdict)
    assert overlap[2] == f"{haplotype.compared:,}"
    assert not overlap[1] or haplotype.status == "stored"


def check_match_sentences(placement, verdict):
    unnamed = re.search(
        r"Matches an (?:unnamed|unlabelled) (?:member of )?(.*?)(?: \(|\.)", verdict
    )
    assert ("Matches" in verdict and not unnamed) == bool(placement.matches)
    is_species_called = bool(placement.call) and placement.call.rank == "species"
    if unnamed:
        assert not is_species_called
        assert unnamed[1] in [call.name for call in (*placement.lineage, *placement.uncalled)]
    if not placement.matches:
        return
    assert f"Matches {placement.matches[0].species}" in verdict
    assert format_identity(max(match.identity for match in placement.matches)) in verdict
    assert ("cannot tell apart" in verdict) == (len(placement.matches) > 1)
    assert not is_species_called or placement.call.name == placement.matches[0].species
    has_unlisted = any(match.listed is False for match in placement.matches)
    assert ("not on the checklist" in verdict) == has_unlisted
    if next_species := re.search(r"the next species, (.*?), ([\d.]+%)", verdict):
        assert names_species(next_species[1], placement.next_species.species)
        assert next_species[2] == format_identity(placement.next_species.identity)


def check_call_sentences(placement, verdict):
    for phrase in ("Belongs to", "so the call is", r"Looks like a new \w+ of"):
        if re.search(phrase, verdict):
            assert re.search(rf"{phrase} (the \w+ )?{placement.call.name}\b", verdict)
    if uncertain := re.search(r"is uncertain \((.*?)\)", verdict):
        stated = (*placement.uncalled, *placement.matches)
        assert uncertain[1] in [format_confidence(call.confidence) for call in stated]
    novel = re.search(r"Looks like a new (\w+)", verdict)
    assert (novel and novel[1]) == (placement.novel and placement.novel.rank)
    if new := re.search(r"new haplotype: ([\d,]+) differences? from (\S+)", verdict):
        haplotype = placement.haplotype
        assert haplotype.status == "new"
        assert new.groups() == (f"{haplotype.differences:,}", haplotype.accession)


@pytest.mark.parametrize("options", OPTIONS, ids=lambda options: "-".join(options) or "defaults")
def test_sentences_agree_with_keys(mixed_reference, options):
    placements = place(build_queries(), mixed_reference, threads=1, **options)
    placed = [entry for entry in placements if entry.status == "placed" and not entry.mixed]
    for placement in placed:
        for check in (check_identical_sentence, check_match_sentences, check_call_sentences):
            check(placement, placement.verdict)
    verdicts = " ".join(placement.verdict for placement in placed)
    for phrase in ("Identical to", "cannot tell apart", "Matches an unnamed", "new haplotype"):
        assert phrase in verdicts
