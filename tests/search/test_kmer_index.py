"""Clusters and the k-mer index, checked against sets of k-mers."""

import random
from collections import Counter
from dataclasses import replace
from math import log

import numpy as np
import pytest

from placer.classify.classifier import Classifier
from placer.classify.derive import derive_classifier_arrays
from placer.search import kmer_index, posting_table
from placer.search.clusters import NO_EXCLUSIONS, build_exclusions
from placer.search.kmer_scores import (
    MAX_CLUSTERS_PER_KMER,
    find_clusters_with_kmers,
    score_clusters,
    score_rows,
)
from placer.sequence.collection import Sequences
from placer.sequence.encoding import reverse_complement
from placer.sequence.kmers import extract_kmers
from placer.sequence.records import Genome
from tests.sequences import generate_dna, generate_haplotypes, mutate_sequence
from tests.store.synthetic import simulate_genomes, sort_by_id

SPECIES = sort_by_id(simulate_genomes(length=700))
QUERY = mutate_sequence(SPECIES[0].sequence, 0.02)


def build_classifier(genomes, **options):
    lineages = list(dict.fromkeys(genome.lineage for genome in genomes))
    labels = np.array([lineages.index(genome.lineage) for genome in genomes], np.int32)
    sequences = Sequences.from_bytes([genome.sequence for genome in genomes])
    arrays = derive_classifier_arrays(
        sequences, [genome.id for genome in genomes], lineages, labels, **options
    )
    return Classifier(sequences, arrays), arrays


def score_species(classifier, excluded=NO_EXCLUSIONS, query=QUERY, **options):
    """Return the k-mer score of each species, by name."""
    lengths, leaves = classifier.clusters.max_lengths, classifier.clusters.leaf_nodes
    result = score_clusters(
        classifier.kmer_index, lengths, extract_kmers(query), len(query), excluded, **options
    )
    names = map(classifier.tree.get_name, leaves[result.clusters].tolist())
    return dict(zip(names, result.kmer_scores.tolist(), strict=True))


def compute_expected_scores(genomes, max_clusters_per_kmer=MAX_CLUSTERS_PER_KMER):
    """Return scores computed from sets. A species contains a k-mer if any of its records does."""
    kmers_by_species = {}
    for genome in genomes:
        kmers_by_species.setdefault(genome.lineage[-1].name, set()).update(
            extract_kmers(genome.sequence).tolist()
        )
    species_counts = Counter(kmer for kmers in kmers_by_species.values() for kmer in kmers)
    weights = {
        kmer: log((len(kmers_by_species) + 1) / max(species_counts[kmer], 1)) ** 2
        for kmer in extract_kmers(QUERY).tolist()
        if species_counts[kmer] <= max_clusters_per_kmer
    }
    total = sum(weights.values())
    scores = {
        name: sum(weights.get(query_kmer, 0) for query_kmer in kmers) / total
        for name, kmers in kmers_by_species.items()
    }
    return pytest.approx({name: score for name, score in scores.items() if score}, abs=2e-3)


def simulate_individuals(genome, count, rate):
    return [
        replace(
            genome, id=f"{genome.id}-{seed}", sequence=mutate_sequence(genome.sequence, rate, seed)
        )
        for seed in range(count)
    ]


@pytest.mark.parametrize("max_clusters_per_kmer", [3, MAX_CLUSTERS_PER_KMER])
@pytest.mark.parametrize("batch_bases", [3000, 10**6])
def test_scores_match_a_set_based_implementation(monkeypatch, max_clusters_per_kmer, batch_bases):
    monkeypatch.setattr(posting_table, "_BATCH_BASES", batch_bases)
    genomes = (
        SPECIES
        + simulate_individuals(SPECIES[0], 30, 0.01)
        + simulate_individuals(SPECIES[6], 3, 0.03)
    )
    assert score_species(
        build_classifier(genomes)[0], max_clusters_per_kmer=max_clusters_per_kmer
    ) == compute_expected_scores(genomes, max_clusters_per_kmer)


def test_scores_are_invariant_to_duplicates_and_strand():
    reversed_genomes = [
        replace(genome, sequence=reverse_complement(genome.sequence)) for genome in SPECIES
    ]
    duplicates = simulate_individuals(SPECIES[0], 1000, 0)
    assert score_species(build_classifier(reversed_genomes + duplicates)[0]) == score_species(
        build_classifier(SPECIES)[0]
    )


def test_query_with_only_frequent_kmers_is_scored():
    duplicates = [replace(genome, sequence=QUERY) for genome in SPECIES]
    assert list(
        score_species(build_classifier(duplicates)[0], max_clusters_per_kmer=2).values()
    ) == [1] * len(duplicates)


def test_row_score_equals_singleton_cluster_score():
    classifier, _ = build_classifier(SPECIES)
    clusters, kmers = classifier.clusters, extract_kmers(QUERY)
    result = score_clusters(classifier.kmer_index, clusters.max_lengths, kmers, 700, NO_EXCLUSIONS)
    rows = np.array([clusters.get_cluster_rows(cluster)[0] for cluster in result.clusters])
    row_scores = score_rows(classifier.sequences.buffers, rows, kmers, result.kmer_weights, 700)
    assert row_scores == pytest.approx(result.kmer_scores, abs=1e-8)


@pytest.mark.parametrize("max_clusters_per_kmer", [3, MAX_CLUSTERS_PER_KMER])
@pytest.mark.parametrize("depth", [1, 2, 3])
def test_excluding_clusters_equals_removing_them(depth, max_clusters_per_kmer):
    classifier, _ = build_classifier(SPECIES)
    node = classifier.tree.get_path(classifier.leaves.item(0))[depth]
    excluded = build_exclusions(classifier.clusters, classifier.tree, [0, 7], [node])
    taxon = SPECIES[0].lineage[depth]
    remaining = [
        genome for row, genome in enumerate(SPECIES) if row != 7 and taxon not in genome.lineage
    ]
    query = QUERY + SPECIES[1].sequence
    before = score_species(classifier, query=query)
    expected = score_species(
        build_classifier(remaining)[0], query=query, max_clusters_per_kmer=max_clusters_per_kmer
    )
    assert (
        score_species(classifier, excluded, query, max_clusters_per_kmer=max_clusters_per_kmer)
        == expected
        != before
    )
    assert score_species(classifier, query=query) == before


def test_updated_index_equals_a_rebuilt_index(monkeypatch):
    monkeypatch.setattr(kmer_index, "_MAX_DELTA_FRACTION", 1 / 4)
    rng = random.Random(0)
    genomes, arrays, reused = SPECIES, build_classifier(SPECIES)[1], []
    for step in range(60):
        existing, template = rng.choice(genomes), rng.choice(SPECIES)
        remaining = [genome for genome in genomes if genome is not existing]
        changes = (
            remaining,
            [*remaining, replace(existing, lineage=template.lineage)],
            [*genomes, replace(template, id=f"b{step}", sequence=existing.sequence)],
            [
                *genomes,
                replace(template, id=f"a{step}", sequence=mutate_sequence(QUERY, 0.05, step)),
            ],
        )
        rows = {genome.id: row for row, genome in enumerate(genomes)}
        genomes, before = sort_by_id(rng.choice(changes)), arrays
        previous_rows = np.array([rows.get(genome.id, -1) for genome in genomes])
        updated, arrays = build_classifier(genomes, previous=(before, previous_rows))
        rebuilt, _ = build_classifier(genomes)
        assert all(map(np.array_equal, updated.clusters, rebuilt.clusters, strict=True))
        for query in (QUERY, existing.sequence):
            for row in ([], [step % len(genomes)]):
                excluded = build_exclusions(rebuilt.clusters, rebuilt.tree, row)
                assert score_species(updated, excluded, query) == score_species(
                    rebuilt, excluded, query
                )
        reused.append(arrays["index.entries"] is before["index.entries"])
    assert 2 < reused.count(False) < reused.count(True)


@pytest.mark.parametrize("kmer_count", [0, 1, 3, 30])
def test_clusters_with_all_kmers_match_sets_after_an_update(monkeypatch, kmer_count):
    monkeypatch.setattr(kmer_index, "_MAX_DELTA_FRACTION", 1 / 4)
    genomes = [replace(SPECIES[0], sequence=QUERY), *SPECIES[1:]]
    previous = build_classifier(SPECIES)[1], np.append(-1, np.arange(1, len(genomes)))
    classifier, _ = build_classifier(genomes, previous=previous)
    index, clusters = classifier.kmer_index, classifier.clusters
    assert len(index.delta_entries) and len(index.deleted_slots)
    kmer_sets = [set() for _ in clusters.leaf_nodes]
    for genome, cluster in zip(genomes, clusters.cluster_by_row, strict=True):
        kmer_sets[cluster].update(extract_kmers(genome.sequence).tolist())
    rng = np.random.default_rng(kmer_count)
    for genome in [*genomes, SPECIES[0]]:
        kmers = rng.choice(extract_kmers(genome.sequence), kmer_count)
        expected = [
            cluster
            for cluster, kmer_set in enumerate(kmer_sets)
            if kmer_count and kmer_set.issuperset(kmers.tolist()) and cluster != 3
        ]
        assert sorted(find_clusters_with_kmers(index, kmers, np.array([[3, 4]]))) == expected


def test_records_that_lose_their_species_are_clustered_as_in_a_rebuild():
    unnamed = [replace(genome, lineage=genome.lineage[:-1]) for genome in SPECIES]
    previous = build_classifier(SPECIES)[1], np.arange(len(SPECIES))
    updated, rebuilt = build_classifier(unnamed, previous=previous)[0], build_classifier(unnamed)[0]
    assert updated.clusters.minhashes.all()
    assert all(map(np.array_equal, updated.clusters, rebuilt.clusters, strict=True))


def test_genomes_and_barcodes_of_a_species_form_separate_clusters():
    genome = replace(SPECIES[0], sequence=generate_dna(3000))
    genomes = [SPECIES[0], genome, SPECIES[1], *simulate_individuals(genome, 2, 0.2), SPECIES[0]]
    clusters = build_classifier(genomes)[0].clusters
    members = sorted(
        sorted(clusters.get_cluster_rows(cluster)) for cluster in range(len(clusters.leaf_nodes))
    )
    assert members == [[0, 5], [1, 3, 4], [2]]
    assert sorted(np.diff(clusters.haplotype_offsets)) == [1, 1, 1, 1, 2]
    assert clusters.find_identical_rows(SPECIES[0].sequence).tolist() == [0, 5]
    assert not len(clusters.find_identical_rows(QUERY))


def test_unnamed_records_are_clustered_by_minhash_on_either_strand():
    first, second = generate_dna(3001), generate_dna(3001, 1)
    sequences = [first, reverse_complement(first), second, *generate_haplotypes(first, 100)]
    cluster_by_row = build_classifier(
        [Genome(str(index), sequence) for index, sequence in enumerate(sequences)]
    )[0].clusters.cluster_by_row
    assert cluster_by_row[0] == cluster_by_row[1] != cluster_by_row[2]
    assert np.mean(cluster_by_row[3:] == cluster_by_row[0]) > 0.9


@pytest.mark.parametrize("kmer_bits", [24, 25, 29, 32])
@pytest.mark.parametrize("count", [0, 1, 5000])
def test_the_radix_sort_equals_numpy_unique(kmer_bits, count):
    rng = np.random.default_rng(count)
    high_bits = 2**32 - 2**kmer_bits
    kmers = rng.choice(rng.integers(2**kmer_bits, size=700), count) | high_bits
    slots = np.sort(rng.integers(5, size=count))
    postings = kmers.astype(np.uint64) << np.uint64(32) | slots.astype(np.uint64)
    expected = np.unique(postings)
    assert np.array_equal(posting_table.sort_postings(postings, kmer_bits), expected)
