"""The names under which a database stores the classifier's arrays.

Released databases hold these names, so they never follow the renaming of a field. Each mapping
goes from a field's name to its stored name.
"""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from placer.sequence.arrays import view_read_only

INDEX_SCHEME_VERSION = "3"
"""Increment this when the k-mers, the clusters, the tree or the stored names change."""

LEAF_NODES = "leaves"
CHILD_COUNTS = "branching"
BARCODE_CLUSTER_COUNT = "barcodes"
TRIMMED_ENDS = "trimmed_ends"
RANK_CORRECTIONS = "corrections"
TREE_ARRAYS = {
    "parents": "tree.parents",
    "subtree_ends": "tree.ends",
    "ranks": "tree.ranks",
    "name_bytes": "tree.utf8",
    "name_offsets": "tree.starts",
    "name_nodes": "tree.bearers",
    "name_order": "tree.alphabetical",
}
CLUSTER_ARRAYS = {
    "rows": "groups.rows",
    "haplotype_offsets": "groups.variants",
    "cluster_offsets": "groups.starts",
    "leaf_nodes": "groups.leaves",
    "max_lengths": "groups.lengths",
    "content_hashes": "groups.contents",
    "node_offsets": "groups.firsts",
    "cluster_by_row": "groups.of_rows",
    "digests": "groups.digests",
    "minhashes": "groups.likenesses",
    "rows_by_digest": "groups.by_digest",
}
KMER_INDEX_ARRAYS = {
    "entries": "index.entries",
    "bucket_offsets": "index.buckets",
    "content_hashes": "index.contents",
    "delta_entries": "index.small_entries",
    "delta_bucket_offsets": "index.small_buckets",
    "slot_by_cluster": "index.slots",
    "cluster_by_slot": "index.groups",
    "deleted_slots": "index.dead",
}


def read_fields(schema: Mapping[str, str], arrays: Mapping[str, NDArray[Any]]) -> dict[str, Any]:
    """Return read-only views of the stored ``arrays`` that ``schema`` lists, by field name."""
    return {field: view_read_only(arrays[name]) for field, name in schema.items()}


def write_fields(schema: Mapping[str, str], instance: object) -> dict[str, NDArray[Any]]:
    """Return the fields of ``instance`` that ``schema`` lists, by stored name."""
    return {name: getattr(instance, field) for field, name in schema.items()}
