"""Fit the species model to real individuals from the tuning split."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from placer.classify import SHORT_MARKER_BASES
from placer.classify.species import compute_checklist_prior, find_species_candidates
from placer.classify.species_features import (
    MAX_SUPPORT_RECORDS,
    compute_presence_features,
    find_genus,
)
from placer.classify.species_novelty import compute_absence_features
from placer.models.species import (
    CHOICE_FEATURES,
    PriorFeatures,
    SpeciesModel,
    replace_prior,
    save_species_model,
)
from placer.models.taxon import load_placement_model
from placer.parallel import map_in_threads
from placer.search.hits import score_query
from placer.search.pipeline import search_references
from placer.search.query import Query
from placer.sequence.arrays import Float64Array
from placer.taxonomy.tree import NO_NODE
from scripts.dataset import LIBRARY_TABLES
from scripts.training.cases import RecordSets
from scripts.training.fitting import ChoiceSet, fit_conditional_logit
from scripts.training.species_cases import (
    SpeciesCase,
    generate_genome_cases,
    generate_library_cases,
    generate_refseq_cases,
)

GENOME_WEIGHT = 2
"""Whole genomes count this many times, as two data sets beside 13 of shorter queries."""
UNCOUNTED_GENUS_WEIGHT, CHECKLIST_WEIGHT = 0.1, 0.3
"""The weights of an example's copies: for a genus that NCBI lacks, and with a checklist."""
SHORT_MARKER_TIE_WEIGHT = 3
"""The weight of a tie on a short marker, in records. A longer tie weighs its species' records."""


class SpeciesExample(NamedTuple):
    """The features and labels of one SpeciesCase. A field is None if its model does not apply."""

    source: str
    weight: float
    is_present: bool
    absence_features: list[float] | None = None
    """None unless the first hit is in the query's genus."""
    presence_features: list[float] | None = None
    choice: ChoiceSet | None = None
    checklist_prior: PriorFeatures | None = None


def generate_species_cases(data: RecordSets) -> Iterator[SpeciesCase]:
    """Yield the cases of the genomes and of every barcode library in ``data``."""
    rng = np.random.default_rng(0)
    genomes, barcodes = (
        [record for name in names for record in data[name]]
        for names in (("reference", "later", "specimens"), ("barcodes", *LIBRARY_TABLES))
    )
    return chain(
        generate_genome_cases(genomes, rng),
        generate_refseq_cases(data["reference"], [*data["later"], *data["specimens"]], rng),
        generate_library_cases(barcodes, rng),
    )


def build_species_example(case: SpeciesCase) -> SpeciesExample:
    """Search for the query of ``case``, and return its features and labels."""
    classifier, tree = case.classifier, case.classifier.tree
    example = SpeciesExample(case.source, case.weight, case.is_present)
    query, index = Query(case.sequence, classifier.sequences), classifier.search_index
    scores = score_query(query, index, case.excluded)
    weights = load_placement_model().ranking_weights
    if not (result := search_references(query, index, scores, weights, case.excluded)):
        return example
    leaves = classifier.clusters.leaf_nodes
    genus = find_genus(tree, leaves.item(result.clusters[0]))
    if genus != NO_NODE and tree.get_name(genus) == case.record.get_name("genus"):
        example = example._replace(absence_features=compute_absence_features(classifier, result))
    if not (candidates := find_species_candidates(classifier, result)) or not candidates.is_named:
        return example
    clusters, nearest = [hit.cluster for hit in candidates.hits], candidates.nearest_hit
    is_correct = [
        tree.get_name(node) == case.record.get_name("species") for node in leaves[clusters]
    ]
    # Among species tied on a long query, one with more records is also queried more often. On a
    # short marker, ties are shared haplotypes, and a rare species must stay among the matches.
    members = classifier.clusters.get_cluster_rows(clusters[np.argmax(is_correct)])
    record_count = min(len(np.setdiff1d(members, case.excluded.rows)), MAX_SUPPORT_RECORDS)
    if candidates.hits[0].alignment.columns < SHORT_MARKER_BASES:
        record_count = SHORT_MARKER_TIE_WEIGHT
    inliers = result.drop_clusters(candidates.outlier_clusters)
    return example._replace(
        presence_features=compute_presence_features(
            classifier, inliers, nearest.cluster, nearest.alignment
        ),
        choice=ChoiceSet(np.array(candidates.choice_features), is_correct, record_count),
        checklist_prior=compute_checklist_prior(classifier, candidates, case.checklist)
        if case.checklist
        else None,
    )


def fit_species_model(examples: Sequence[SpeciesExample]) -> SpeciesModel:
    """Return the model fitted to ``examples``.

    A data set weighs as the square root of its species count, so that the flies do not dominate.
    """
    totals: dict[str, float] = defaultdict(float)
    for example in examples:
        totals[example.source] += example.weight
    presences, absences, ties = [], [], []
    for example in examples:
        weight = example.weight * totals[example.source] ** -0.5
        weight *= GENOME_WEIGHT if example.source in ("genomes", "refseq") else 1
        if example.absence_features:
            absences.append((example.absence_features, not example.is_present, weight))
        if (features := example.presence_features) and (choice := example.choice):
            is_candidate = any(choice.is_correct)
            presences.append((features, is_candidate, weight))
            presences += [
                (replace_prior(features, prior), is_candidate, weight * factor)
                for prior, factor in (
                    (PriorFeatures(), UNCOUNTED_GENUS_WEIGHT),
                    (example.checklist_prior, CHECKLIST_WEIGHT),
                )
                if prior
            ]
            if is_candidate and not all(choice.is_correct):
                ties.append(choice._replace(weight=weight * choice.weight))
    # A species that is further, or has fewer records, must not become more probable.
    signs = [0 if name.endswith(("_by_shortness", "_if_long")) else -1 for name in CHOICE_FEATURES]
    return SpeciesModel(
        _fit_logistic(presences), fit_conditional_logit(ties, signs), _fit_logistic(absences)
    )


def _fit_logistic(examples: Sequence[tuple[list[float], bool, float]]) -> Float64Array:
    """Return the weights of a logistic regression on ``examples``: (features, label, weight)."""
    return fit_conditional_logit(
        [
            ChoiceSet(np.array([features, [0] * len(features)]), [label, not label], weight)
            for features, label, weight in examples
        ]
    )


def fit_species(data: RecordSets, threads: int | None) -> None:
    """Fit the species model to ``data``, and replace the shipped one."""
    examples = map_in_threads(build_species_example, generate_species_cases(data), threads)
    save_species_model(fit_species_model(list(examples)))
