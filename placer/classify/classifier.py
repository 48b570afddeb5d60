"""The read-only data that classification needs. derive.py computes its arrays."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from placer.classify import schema
from placer.models.taxon import PlacementModel, get_model_version, load_placement_model
from placer.search.clusters import ReferenceClusters
from placer.search.hits import SearchIndex
from placer.search.kmer_index import KmerIndex
from placer.sequence.collection import Sequences
from placer.sequence.ends import apply_stored_trims
from placer.taxonomy.tree import Tree

NamedArrays = Mapping[str, NDArray[Any]]


@dataclass(frozen=True, eq=False, repr=False)
class Classifier:
    """Reference sequences with their taxonomy, index and model. Arrays are read on first use."""

    deposited_sequences: Sequences
    arrays: NamedArrays
    """The result of ``derive_classifier_arrays``, under the names in schema.py."""
    custom_model: PlacementModel | None = None
    """Used in place of the shipped model, as during training."""

    @cached_property
    def sequences(self) -> Sequences:
        """The sequences without their primers, adapters and N padding."""
        if schema.TRIMMED_ENDS not in self.arrays:
            return self.deposited_sequences
        return apply_stored_trims(self.deposited_sequences, self.arrays[schema.TRIMMED_ENDS])

    @cached_property
    def model(self) -> PlacementModel:
        return self.custom_model or load_placement_model()

    @cached_property
    def tree(self) -> Tree:
        return Tree(**schema.read_fields(schema.TREE_ARRAYS, self.arrays))

    @cached_property
    def leaves(self) -> NDArray[np.int32]:
        """The node of each row's lowest taxon, or NO_NODE."""
        return self.arrays[schema.LEAF_NODES]

    @cached_property
    def clusters(self) -> ReferenceClusters:
        return ReferenceClusters(**schema.read_fields(schema.CLUSTER_ARRAYS, self.arrays))

    @cached_property
    def kmer_index(self) -> KmerIndex:
        return KmerIndex(**schema.read_fields(schema.KMER_INDEX_ARRAYS, self.arrays))

    @cached_property
    def search_index(self) -> SearchIndex:
        return SearchIndex(self.sequences, self.clusters, self.kmer_index, self.tree)

    @cached_property
    def child_counts(self) -> NDArray[np.int32]:
        """Shape (nodes + 1, 2), the root last: all children, and children with one cluster."""
        return self.arrays[schema.CHILD_COUNTS]

    @cached_property
    def has_barcodes(self) -> bool:
        return bool(self.arrays[schema.BARCODE_CLUSTER_COUNT][0])

    @cached_property
    def rank_corrections(self) -> NDArray[np.float64]:
        """The offset to the model's log odds at each of RANKS, and last at unranked nodes."""
        return self.arrays[schema.RANK_CORRECTIONS]


def cache_per_classifier[K: Hashable, V](
    function: Callable[[Classifier, K], V],
) -> Callable[[Classifier, K], V]:
    """Return a cached version of the pure ``function(classifier, key)``.

    Unlike ``functools.cache``, it holds each classifier weakly, so that a database's memory maps
    are released with it. The results must therefore not refer to the classifier.
    """
    caches: WeakKeyDictionary[Classifier, dict[K, V]] = WeakKeyDictionary()

    @wraps(function)
    def get_cached(classifier: Classifier, key: K) -> V:
        results = caches.setdefault(classifier, {})
        if key not in results:
            results[key] = function(classifier, key)
        return results[key]

    return get_cached


def get_scheme_versions() -> dict[str, str]:
    """Return the versions of the index scheme and the model. Arrays of other versions are stale."""
    return {"words": schema.INDEX_SCHEME_VERSION, "model": get_model_version()}
