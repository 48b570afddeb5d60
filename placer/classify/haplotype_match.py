"""Decide whether a query is a haplotype that the reference stores, or a new one."""

from collections import Counter
from collections.abc import Sequence

from placer.classify.classification import Classification
from placer.classify.classifier import Classifier
from placer.classify.results import HaplotypeMatch
from placer.sequence.annotations import Flag
from placer.taxonomy.tree import NO_NODE, SPECIES


def match_haplotype(
    classification: Classification, identical_rows: list[int], ids: Sequence[str]
) -> HaplotypeMatch | None:
    """Return the comparison with the nearest stored haplotype; None if no record is close.

    ``identical_rows`` is from ``classification.find_identical_rows``, and ``ids`` has the id of
    each reference row. A chimera or a mixture is no haplotype, and gets None.
    """
    classifier, query = classification.classifier, classification.full_query
    result = classification.identification.search_result
    if not result or classification.mixed_segments or classification.mixture:
        return None
    base_count = query.canonical.known_count
    if not identical_rows:
        if not result.close_hits:
            return None
        alignment, row = result.close_hits[0][:2]
        return HaplotypeMatch(
            "new" if alignment.edit_count else "unresolved",
            ids[row],
            alignment.edit_count,
            alignment.compared_count,
            alignment.compared_count,
            base_count,
        )
    digests = classifier.clusters.digests[identical_rows].tolist()
    row_by_digest: dict[int, int] = {}
    for digest, row in zip(digests, identical_rows, strict=True):
        row_by_digest.setdefault(digest, row)
    rows = list(row_by_digest.values())
    overlaps = [min(alignment.columns, base_count) for alignment in query.align_references(rows)]
    is_stored = Flag.MIXED_BASES not in classification.flags and (
        max(overlaps) == base_count or classifier.sequences[rows[0]] == query.sequence
    )
    return HaplotypeMatch(
        "stored" if is_stored else "unresolved",
        ids[rows[overlaps.index(max(overlaps))]],
        0,
        max(overlaps),
        min(overlaps),
        base_count,
        _list_species(classifier, identical_rows),
    )


def _list_species(classifier: Classifier, rows: list[int]) -> tuple[str, ...]:
    """Return the species that ``rows`` name, in descending order of their number of rows."""
    tree, row_counts = classifier.tree, Counter(classifier.leaves[rows].tolist())
    return tuple(
        tree.get_name(leaf)
        for leaf, _ in row_counts.most_common()
        if leaf != NO_NODE and tree.ranks.item(leaf) == SPECIES
    )
