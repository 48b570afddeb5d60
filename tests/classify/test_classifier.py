"""A Classifier is read-only data, and caches do not keep it alive."""

import gc
import weakref

from placer.classify.classifier import Classifier, cache_per_classifier
from placer.search.hits import score_query
from placer.search.pipeline import search_references
from placer.search.query import Query
from placer.sequence.collection import Sequences
from scripts.dataset import build_classifier
from tests.references import extract_barcode, load_species_genomes, make_records
from tests.sequences import mutate_sequence


def test_cached_results_are_separate_and_released_with_the_classifier():
    keys = []

    @cache_per_classifier
    def record_key(classifier, key):
        keys.append(key)

    first, second = (Classifier(Sequences.from_bytes([b"ACGT"]), {}) for _ in range(2))
    for key in (1, 1, 2):
        record_key(first, key)
    record_key(second, 1)
    assert keys == [1, 2, 1]
    weak_reference = weakref.ref(first)
    del first
    gc.collect()
    assert weak_reference() is None


def test_search_does_not_modify_its_input_scores():
    barcode = extract_barcode(load_species_genomes()["Caretta caretta"])
    haplotypes = [mutate_sequence(barcode.sequence, 0.02, seed) for seed in range(5)]
    classifier = build_classifier(make_records(barcode, haplotypes))
    query, search_index = Query(barcode.sequence, classifier.sequences), classifier.search_index
    scores = score_query(query, search_index)
    original = scores.kmer_scores.tolist()
    result = search_references(query, search_index, scores, classifier.model.ranking_weights)
    assert scores.kmer_scores.tolist() == original != result.scores.kmer_scores.tolist()
