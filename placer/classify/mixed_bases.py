"""Recognize a mixture of two templates from the two-base IUPAC codes of a query."""

from dataclasses import replace
from math import comb, log
from typing import NamedTuple

import numpy as np

from placer.align.ungapped import align_ungapped, unpack_bit_planes
from placer.classify.classifier import Classifier
from placer.classify.identify import Identification
from placer.search.hits import SearchResult, score_query
from placer.search.pipeline import search_references
from placer.search.query import Query
from placer.sequence.arrays import UInt8Array
from placer.sequence.iupac_masks import decode_masks, encode_masks
from placer.sequence.packed import KETO, KNOWN, STRONG
from placer.sequence.records import CONTIG_BREAK
from placer.taxonomy.tree import Tree

MAX_CHANCE_PROBABILITY = 0.01
"""Mixed sites separate two references if miscalls would do so with a lower probability."""
MIN_EXPLAINED_FRACTION = 0.8
"""A pair is named if it has the two bases of this fraction of the mixed sites."""
MAX_MEMBER_DISTANCE = 0.02
"""Differences per base, at other sites, up to which a reference may be the main template."""
MIN_UNEXPLAINED_SITES, MIN_UNEXPLAINED_DENSITY = 6, 0.01
"""This many mixed sites, in all and per base, are reported even if they separate no references."""
_SECOND_BASE_PROBABILITY = 0.5
"""That a miscall adds the base of another reference: above 1/3, as both favour transitions."""
_MIN_SITES_TO_SEARCH = 3
"""With fewer mixed sites, a second template would be among the query's own hits."""
_MAX_CANDIDATE_COUNT = 64
_MAX_COMPARED_BASES = 100_000
"""These bound the time and memory of the comparison; longer queries are not tested for a pair."""
_MASK_BY_PLANES = np.array([1, 2, 8, 4], np.uint8)
"""The IUPAC mask of a base, by STRONG + 2 * KETO."""


class BaseMixture(NamedTuple):
    """The evidence that a query was read from more than one template."""

    site_count: int
    """The positions at which it has two bases."""
    explained_count: int = 0
    """Those at which each of ``rows`` has one of the two."""
    rows: tuple[int, ...] = ()
    """The two references that explain the sites; empty if no pair does."""
    identities: tuple[float | None, ...] = ()
    """The percent identity of each of ``rows`` at the other positions."""


class _Pair(NamedTuple):
    rows: tuple[int, ...]
    """Only the nearest row, if no two explain a site."""
    explained_count: int
    log_chance: float
    """The log probability that miscalls would be explained as well."""


def restrict_to_shared_taxa(
    identification: Identification, tree: Tree, leaves: list[int]
) -> Identification:
    """Return ``identification`` without the calls and matches that exclude one of ``leaves``."""
    shared_count = sum(
        all(tree.contains_node(node, leaf) for leaf in leaves) for node in identification.nodes
    )
    species = identification.species
    if len(set(leaves)) > 1:
        species = species._replace(candidates=[], matched=[], called=[], is_named=True)
    return replace(
        identification,
        calls=identification.calls[:shared_count],
        nodes=identification.nodes[:shared_count],
        species=species,
        implied_call_count=min(identification.implied_call_count, shared_count),
    )


def find_base_mixture(classifier: Classifier, result: SearchResult) -> BaseMixture | None:
    """Return the mixture that the query of ``result`` shows, or None."""
    query = result.query
    if query.canonical.known_count == len(query.sequence):
        return None
    masks = encode_masks(CONTIG_BREAK.join(contig.bases for contig in query.canonical.contigs))
    if not (site_count := int(np.count_nonzero(np.bitwise_count(masks) == 2))):
        return None
    pair = _search_pair(classifier, result, masks) if len(masks) <= _MAX_COMPARED_BASES else None
    if pair and pair.explained_count >= MIN_EXPLAINED_FRACTION * site_count:
        identities = tuple(alignment.identity for alignment in query.align_references(pair.rows))
        return BaseMixture(site_count, pair.explained_count, pair.rows, identities)
    min_site_count = max(MIN_UNEXPLAINED_SITES, MIN_UNEXPLAINED_DENSITY * query.unmasked_count)
    return BaseMixture(site_count) if pair or site_count >= min_site_count else None


def _search_pair(classifier: Classifier, result: SearchResult, masks: UInt8Array) -> _Pair | None:
    """Return the two references that best explain the mixed sites, unless chance would too.

    ``masks`` is the canonical query of ``result``. Its hits may lack one template, since the search
    skips mixed sites, so the sequence that complements each member of the pair is searched too.
    """
    query, is_mixed = result.query, np.bitwise_count(masks) == 2
    references = _align_hits(query, result)
    pair = _select_pair(masks, references)
    for row in pair.rows if is_mixed.sum() >= _MIN_SITES_TO_SEARCH else ():
        remainder = np.where(is_mixed, masks & ~references[row], masks)
        complement = Query(decode_masks(remainder), query.references)
        scores = score_query(complement, result.search_index, result.excluded)
        weights = classifier.model.ranking_weights
        if hits := search_references(
            complement, result.search_index, scores, weights, result.excluded
        ):
            references |= _align_hits(query, hits)
    pair = _select_pair(masks, references)
    return pair if pair.log_chance < log(MAX_CHANCE_PROBABILITY) else None


def _align_hits(query: Query, result: SearchResult) -> dict[int, UInt8Array]:
    """Return, by row, the masks of the hits in ``result`` along ``query``; 0 where unaligned."""
    nearest_rows = [*(hit.row for hit in result.close_hits), *result.rows.tolist()]
    rows = list(dict.fromkeys(nearest_rows))[:_MAX_CANDIDATE_COUNT]
    planes = align_ungapped(query.seed_index, query.references.buffers, np.array(rows))[0]
    bits = unpack_bit_planes(planes, query.seed_index.length)
    masks = _MASK_BY_PLANES[bits[:, STRONG] + 2 * bits[:, KETO]] * bits[:, KNOWN]
    return dict(zip(rows, masks, strict=True))


def _select_pair(masks: UInt8Array, masks_by_row: dict[int, UInt8Array]) -> _Pair:
    """Return the two rows of ``masks_by_row`` that explain the most mixed sites of ``masks``.

    The first is the nearer at the other sites. Only it must be near, because a minor template may
    show at just a few of the sites where it differs.
    """
    rows, references = list(masks_by_row), np.array(list(masks_by_row.values()))
    is_mixed, is_covered = np.bitwise_count(masks) == 2, references > 0
    mismatch_counts = (is_covered & (references & masks == 0)).sum(axis=1)
    covered_counts = is_covered.sum(axis=1)
    sites = references[:, is_mixed]
    is_lower = (sites == (masks & -masks)[is_mixed]).astype(np.float32)
    is_upper = (sites & masks[is_mixed] > 0) - is_lower
    explained_counts = is_lower @ is_upper.T + is_upper @ is_lower.T
    # An unexplained site outweighs all mismatches, which outweigh all missing coverage.
    costs = (mismatch_counts + 1 - covered_counts / len(masks)) / (2 * len(masks) + 2)
    is_member = mismatch_counts <= MAX_MEMBER_DISTANCE * covered_counts
    is_allowed = is_member[:, None] & (costs[:, None] <= costs)
    scores = np.where(is_allowed, explained_counts - costs[:, None] - costs, -np.inf)
    first, second = map(int, np.unravel_index(scores.argmax(), scores.shape))
    if not (explained_count := int(explained_counts[first, second] * is_allowed[first, second])):
        return _Pair((rows[first],), 0, 0.0)
    is_compared = is_covered & is_covered[first]
    difference_counts = (is_compared & (references != references[first])).sum(axis=1)
    distances = difference_counts / np.maximum(is_compared.sum(axis=1), 1)
    # The union bound over the references that are as near, and over the subsets of sites.
    log_chance = (
        log(np.count_nonzero((distances > 0) & (distances <= distances[second])))
        + log(comb(sites.shape[1], explained_count))
        + explained_count * log(_SECOND_BASE_PROBABILITY * distances[second])
    )
    return _Pair((rows[first], rows[second]), explained_count, log_chance)
