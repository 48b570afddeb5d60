"""Test the outcome codes of label checks, their sentences, and the audit's model files."""

import numpy as np
import pytest

from placer import Genome, PlacerError, Taxon
from placer.classify.label_check import LabelCheck, LabelOutcome, check_label
from placer.classify.label_resolution import resolve_label
from placer.classify.mislabel_evidence import MislabelEvidence, NearestMember
from placer.classify.pipeline import classify_genome
from placer.io.lineages import infer_lineage
from placer.models import chimera, mislabel
from placer.search.clusters import NO_EXCLUSIONS
from placer.search.query import Query
from placer.workflows.audit_messages import format_label_check
from tests.sequences import generate_dna, load_starter, mutate_sequence

LOGGERHEAD = mutate_sequence(load_starter()["JX454977.1"].sequence, 0.004)
MODEL_FILES = [
    (chimera.CHIMERA_MODEL_FILE, chimera.load_chimera_model, chimera.save_chimera_model),
    (mislabel.MISLABEL_MODEL_FILE, mislabel.load_mislabel_model, mislabel.save_mislabel_model),
]


@pytest.mark.parametrize(
    ("sequence", "name", "expected"),
    [
        (LOGGERHEAD, "Caretta caretta", LabelOutcome.CONFIRMED_BY_CALL),
        (LOGGERHEAD, "Caretta careta", LabelOutcome.SYNONYM),
        (LOGGERHEAD, "Caretta gigas", LabelOutcome.ABSENT),
        (LOGGERHEAD, "Chelonia mydas", LabelOutcome.MISLABELLED),
        (LOGGERHEAD, None, LabelOutcome.UNLABELLED),
        (generate_dna(9000), "Mus musculus", LabelOutcome.NO_EXPECTED_HITS),
        (generate_dna(120), "Mus musculus", LabelOutcome.LOW_QUALITY),
    ],
    ids=lambda value: value.name if isinstance(value, LabelOutcome) else "",
)
def test_check_label_returns_an_outcome_that_has_a_sentence(reference, sequence, name, expected):
    classifier = reference.classifier
    label = resolve_label(infer_lineage(name) if name else (), classifier, NO_EXCLUSIONS)
    check = check_label(label, classify_genome(Genome("q", sequence), classifier, reference.ids))
    assert check.outcome is expected
    assert format_label_check(check).endswith(".")


def test_conflict_sentence_keeps_a_genus_that_ends_in_is(reference):
    (unaligned,) = Query(generate_dna(900), reference.sequences).align_references([0])
    taxon = Taxon("species", "Canis lupus")
    features = mislabel.MislabelFeatures(*np.zeros(4))
    member = NearestMember(taxon, 0, unaligned)
    evidence = MislabelEvidence(mislabel.LabelCoverage.SPECIES, features, taxon, None, member)
    check = LabelCheck(
        LabelOutcome.MISLABELLED, "conflict", taxon=taxon, mislabel_evidence=evidence
    )
    expected = "Labelled as Canis lupus, but it barely aligns to the nearest Canis lupus."
    assert format_label_check(check) == expected


@pytest.mark.parametrize(("path", "load_model", "save_model"), MODEL_FILES)
def test_saving_a_loaded_model_reproduces_its_file(tmp_path, path, load_model, save_model):
    save_model(load_model(), tmp_path / path.name)
    assert (tmp_path / path.name).read_text() == path.read_text()


@pytest.mark.parametrize(("path", "load_model"), [entry[:2] for entry in MODEL_FILES])
def test_model_with_other_feature_names_is_rejected(tmp_path, path, load_model):
    (tmp_path / path.name).write_text(path.read_text().replace('"intercept"', '"renamed"'))
    with pytest.raises(PlacerError, match="renamed"):
        load_model(tmp_path / path.name)
