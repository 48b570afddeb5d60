"""Calibration corrects the model's log odds from holdout trials on the reference."""

from dataclasses import replace

import numpy as np
import pytest

from placer.classify.calibration import TRIAL_COUNT, compare_lineages
from placer.sequence.records import Taxon
from placer.taxonomy.tree import GENUS
from scripts.dataset import build_classifier
from tests.references import build_reference, make_epithet, place_sequence
from tests.sequences import mutate_sequence
from tests.store.synthetic import simulate_genomes


@pytest.fixture(scope="module")
def genomes():
    return simulate_genomes(families=8, genera=7, species=4, length=700)


def test_a_trial_ends_at_the_first_wrong_taxon_or_with_the_label():
    assert compare_lineages("abcd", "abxd") == [True, True, False]
    assert compare_lineages("ab", "abcd") == [True, True]


def test_small_reference_gets_no_corrections(genomes):
    assert not build_classifier(genomes[: TRIAL_COUNT - 1]).rank_corrections.any()


def test_mislabelled_genera_lower_the_genus_correction(genomes):
    def relabel_genus(genome, name):
        taxa = Taxon("genus", name), Taxon("species", f"{name} alius")
        return replace(genome, lineage=(*genome.lineage[:2], *taxa))

    mislabelled = [
        relabel_genus(genome, make_epithet(row).title()) if row % 4 == 3 else genome
        for row, genome in enumerate(genomes)
    ]
    baseline, corrected = (
        build_classifier(records, threads=1).rank_corrections for records in (genomes, mislabelled)
    )
    assert corrected[GENUS] < baseline[GENUS] - 0.1
    assert build_classifier(mislabelled, threads=3).rank_corrections.tolist() == corrected.tolist()


def test_one_added_record_changes_confidences_little(genomes, tmp_path):
    def collect_confidences(reference):
        placements = [
            place_sequence(mutate_sequence(genome.sequence, 0.05), reference)
            for genome in genomes[30::12]
        ]
        return np.array(
            [
                call.confidence
                for placement in placements
                for call in (*placement.lineage, *placement.uncalled)
            ]
        )

    before, after = (
        collect_confidences(build_reference(tmp_path, records))
        for records in (genomes[1:], genomes)
    )
    assert after == pytest.approx(before, abs=0.02)
