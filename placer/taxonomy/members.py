"""Find the database rows of a taxon from a user-supplied name."""

import difflib
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from placer.errors import UsageError
from placer.sequence.records import Lineage, Taxon
from placer.taxonomy.tree import GENUS, Tree


def find_taxon_rows(
    name: str, tree: Tree, leaves: NDArray[np.integer], lineages: Sequence[Lineage]
) -> tuple[str, NDArray[np.intp]]:
    """Return the reference's spelling of the taxon ``name``, and the taxon's rows.

    ``name`` may have any rank or none, be in any case, or be a synonym. A homonym must be qualified
    by an ancestor, as in ``Aves;Morus``. ``leaves`` and ``lineages`` give each row's node in
    ``tree`` and its input lineage. Raises UsageError if ``name`` is unknown or ambiguous.
    """
    *qualifiers, taxon_name = [" ".join(part.split()) for part in name.strip("; ").split(";")]
    candidates = _find_candidate_taxa(taxon_name, tree, leaves, lineages)
    for qualifier in qualifiers:
        qualifier_masks = [
            row_mask for _, _, row_mask in _find_candidate_taxa(qualifier, tree, leaves, lineages)
        ]
        candidates = [
            candidate
            for candidate in candidates
            if any(row_mask[candidate[2]].all() for row_mask in qualifier_masks)
        ]
    if not candidates:
        raise UsageError(
            f"The reference has no taxon named {name}. {_suggest_names(taxon_name, tree)}"
        )
    spelling, node, row_mask = candidates[0]
    if node is not None and len(candidates) > 1:
        nodes = [node for _, node, _ in candidates if node is not None]
        choices = " or ".join(f'"{_qualify_name(node, nodes, tree)}"' for node in nodes)
        raise UsageError(f"{len(nodes)} taxa are named {name}. Ask for {choices}.")
    return spelling, np.flatnonzero(row_mask)


def _find_candidate_taxa(
    name: str, tree: Tree, leaves: NDArray[np.integer], lineages: Sequence[Lineage]
) -> list[tuple[str, int | None, NDArray[np.bool_]]]:
    """Return (spelling, node, row mask) for each taxon called ``name``.

    An unranked clade has no node, and precedes a genus: Vertebrata rarely means the red alga.
    """

    def build_row_mask(nodes: Iterable[int]) -> NDArray[np.bool_]:
        node_mask = np.zeros(len(tree) + 1, np.bool_)
        for node in nodes:
            node_mask[node : tree.subtree_ends[node]] = True
        return node_mask[leaves]

    def build_candidates(nodes: list[int]) -> list[tuple[str, int | None, NDArray[np.bool_]]]:
        return [
            (tree.get_name(node), node, build_row_mask([node]))
            for node in tree.select_broadest(nodes)
        ]

    named_nodes = tree.find_by_name(name)
    if any(tree.ranks[node] != GENUS and tree.get_taxon(node).rank for node in named_nodes):
        return build_candidates(named_nodes)
    # A clade also contains the rows whose lineage names only one of its descendants.
    folded_name, spelling = name.casefold(), name
    rows, names_by_leaf = [], {}
    for row, lineage in enumerate(lineages):
        names = [taxon.name.casefold() for taxon in lineage]
        if folded_name in names and lineage[depth := names.index(folded_name)].rank is None:
            spelling = lineage[depth].name
            rows.append(row)
            names_by_leaf[int(leaves[row])] = set(names[depth:])
    if not rows:
        return build_candidates(named_nodes or tree.find_candidates(Taxon("class", name)))
    row_mask = build_row_mask(
        {
            node
            for leaf, descendant_names in names_by_leaf.items()
            for node in _find_broadest_named_ancestor(tree, leaf, descendant_names)
        }
    )
    row_mask[rows] = True
    return [
        (spelling, None, row_mask),
        *build_candidates([n for n in named_nodes if tree.ranks[n] == GENUS]),
    ]


def _find_broadest_named_ancestor(tree: Tree, leaf: int, names: set[str]) -> list[int]:
    """Return a list of the broadest node with one of ``names`` on the path to ``leaf``, if any."""
    return [node for node in tree.get_path(leaf) if tree.get_name(node).casefold() in names][:1]


def _qualify_name(node: int, homonyms: list[int], tree: Tree) -> str:
    """Return the name of ``node``, prefixed by an ancestor that its ``homonyms`` lack."""
    other_names = {
        tree.get_name(path_node)
        for other in homonyms
        if other != node
        for path_node in tree.get_path(other)
    }
    *ancestors, name = map(tree.get_name, tree.get_path(node))
    return ";".join(
        [*[ancestor for ancestor in ancestors if ancestor not in other_names][:1], name]
    )


def _suggest_names(name: str, tree: Tree) -> str:
    """Return a sentence that suggests the names in ``tree`` that resemble ``name``."""
    names = {node_name.casefold(): node_name for node_name in map(tree.get_name, range(len(tree)))}
    close_matches = difflib.get_close_matches(name.casefold(), names, 3, 0.8)
    suggestions = " or ".join(names[match] for match in close_matches)
    return f"Did you mean {suggestions}?" if close_matches else "Give a name from its lineages."
