"""Recognize a label that is another name or spelling of the matched species."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from re import sub

from placer.classify.classification import Classification
from placer.classify.label_resolution import ResolvedLabel
from placer.classify.results import SpeciesMatch
from placer.classify.species import Checklist
from placer.io.lineages import get_name_at_rank
from placer.taxonomy.tree import Tree

MIN_TYPO_SIMILARITY = 0.85
"""Epithets with this similarity ratio differ by a typo: one character in seven."""
_LATIN_ENDING_PATTERN = r"(?:(?<=[bcdgpt])e?r(?:us|um|a|is|e)?|us|um|ae|a|is|es|e|ii|i|os|on)$"


def find_synonym(
    label: ResolvedLabel,
    classification: Classification,
    matches: Sequence[SpeciesMatch],
    checklist: Checklist | None,
) -> SpeciesMatch | None:
    """Return the first of ``matches`` with the epithet of ``label`` in a related genus, or None."""
    species, tree = get_name_at_rank(label.taxa, "species"), classification.classifier.tree
    candidate_nodes = {
        tree.get_name(candidate.node): candidate.node
        for candidate in classification.identification.species.candidates
    }
    # Anas americana is not a synonym of Aythya americana if it has distant records of its own.
    if not species or (not label.absent_taxa and species not in candidate_nodes):
        return None
    return next(
        (
            match
            for match in matches
            if match.species != species
            and has_same_epithet(species, match.species)
            and _is_in_related_taxon(label, tree, candidate_nodes[match.species])
            and not (checklist and species in checklist and match.listed)
        ),
        None,
    )


def has_same_epithet(first_species: str, second_species: str) -> bool:
    """Return whether two epithets differ only by a Latin ending or, within one genus, by a typo.

    >>> has_same_epithet("Parus ater", "Periparus atra")
    True
    >>> has_same_epithet("Anas acuta", "Anas crecca")
    False
    """
    genera, _, epithets = zip(
        *(name.partition(" ") for name in (first_species, second_species)), strict=True
    )
    if not all(epithet.replace("-", "").isalpha() for epithet in epithets):
        return False
    stems = {sub(_LATIN_ENDING_PATTERN, "", epithet) for epithet in epithets}
    is_typo = (
        genera[0] == genera[1] and SequenceMatcher(None, *epithets).ratio() >= MIN_TYPO_SIMILARITY
    )
    return len(stems) == 1 or is_typo


def _is_in_related_taxon(label: ResolvedLabel, tree: Tree, node: int) -> bool:
    """Return whether ``node`` lies within the order of ``label``, or its family if it has no order.

    Species are moved between the genera of an order, but epithets recur throughout the tree.
    """
    taxa = zip(label.nodes, label.taxa, strict=False)
    above_genus = [ancestor for ancestor, taxon in taxa if taxon.rank not in (None, "genus")]
    above_family = [
        ancestor for ancestor in above_genus if tree.get_taxon(ancestor).rank != "family"
    ]
    return all(tree.contains_node(ancestor, node) for ancestor in above_family or above_genus)
