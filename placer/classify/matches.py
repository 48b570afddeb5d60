"""List the species that a query matches, and find the nearest one that it does not."""

import numpy as np

from placer.classify.classifier import Classifier
from placer.classify.identify import Identification
from placer.classify.results import SpeciesMatch
from placer.classify.species import Checklist
from placer.native.bits import select_top_indices
from placer.search.hits import SearchResult
from placer.search.query import AlignmentSummary
from placer.taxonomy.tree import SPECIES

_NEXT_SPECIES_CANDIDATE_COUNT = 3
"""Named relatives that are aligned to find the nearest unmatched species, if none is close."""

type _AlignedSpecies = tuple[int, AlignmentSummary, int]
"""A species' node, the query's alignment to one of its records, and that record's row."""


def find_species_matches(
    classifier: Classifier, identification: Identification, checklist: Checklist | None
) -> tuple[tuple[SpeciesMatch, ...], SpeciesMatch | None]:
    """Return the named species that ``identification`` matches, and the nearest that it does not.

    ``checklist`` only sets their ``listed`` field.
    """
    if not (result := identification.search_result):
        return (), None
    posterior = identification.species
    probabilities = {candidate.node: candidate.probability for candidate in posterior.candidates}

    def build_match(node: int, alignment: AlignmentSummary, row: int) -> SpeciesMatch:
        name, confidence = classifier.tree.get_name(node), round(probabilities.get(node, 0.0), 3)
        is_listed = name in checklist if checklist else None
        return SpeciesMatch(
            name, alignment.identity, confidence, is_listed, alignment.compared_count, int(row)
        )

    matched = {
        candidate.node: candidate.hit for candidate in posterior.matched if posterior.is_named
    }
    nearest = _find_close_species(classifier, identification, set(matched))
    nearest = nearest or _find_distant_species(classifier, result, set(matched))
    matches = tuple(build_match(node, hit.alignment, hit.row) for node, hit in matched.items())
    return matches, nearest and build_match(*nearest)


def _find_close_species(
    classifier: Classifier, identification: Identification, matched_nodes: set[int]
) -> _AlignedSpecies | None:
    """Return the close species outside ``matched_nodes`` with the highest identity, or None.

    Both searches count, and overlap only breaks ties, so a species that is stored as a short
    record is not skipped.
    """
    leaves, ranks = classifier.clusters.leaf_nodes, classifier.tree.ranks
    close_species = [
        (leaf, hit.alignment, hit.row)
        for result in (identification.search_result, identification.alternative_result)
        if result
        for hit in result.close_hits
        if (leaf := leaves.item(hit.cluster)) >= 0
        and leaf not in matched_nodes
        and ranks.item(leaf) == SPECIES
    ]
    return max(
        close_species, key=lambda entry: (entry[1].identity or 0, entry[1].columns), default=None
    )


def _find_distant_species(
    classifier: Classifier, result: SearchResult, matched_nodes: set[int]
) -> _AlignedSpecies | None:
    """Return the nearest of the best-ranked species outside ``matched_nodes``, or None."""
    rows = _find_unmatched_species_rows(classifier, result, matched_nodes)
    nodes = classifier.leaves[rows].tolist()
    aligned_species = zip(nodes, result.query.align_references(rows), rows, strict=True)
    return min(aligned_species, key=lambda entry: entry[1].distance, default=None)


def _find_unmatched_species_rows(
    classifier: Classifier, result: SearchResult, matched_nodes: set[int]
) -> list[int]:
    """Return rows of the nearest named species in ``result`` that are not in ``matched_nodes``."""
    leaves, ranks = classifier.clusters.leaf_nodes, classifier.tree.ranks
    rows = []
    for leaf, row in zip(leaves[result.clusters].tolist(), result.rows.tolist(), strict=True):
        if leaf >= 0 and ranks.item(leaf) == SPECIES and leaf not in matched_nodes:
            rows.append(row)
            if len(rows) == _NEXT_SPECIES_CANDIDATE_COUNT:
                break
    if rows or not len(ranks):
        return rows
    clusters, kmer_scores = result.scores[:2]
    nodes = leaves[clusters]
    kmer_scores = kmer_scores * (
        (nodes >= 0) & (ranks[nodes] == SPECIES) & ~np.isin(nodes, [*matched_nodes])
    )
    rows = result.find_representative_rows(
        clusters[select_top_indices(kmer_scores, clusters, _NEXT_SPECIES_CANDIDATE_COUNT)]
    ).tolist()
    return [row for row in rows if result.query.align_references([row])[0].identity]
