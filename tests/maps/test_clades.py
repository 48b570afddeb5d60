import numpy as np

from placer.maps.clades import CladeIndex, find_lca
from placer.sequence.records import Taxon
from placer.taxonomy.tree import NO_NODE, build_tree

SPECIES = ["Homo sapiens", "Pan paniscus", "Pan troglodytes", "Pongo abelii"]
TREE, TIPS, _ = build_tree(
    [
        (Taxon("family", "Hominidae"), Taxon("genus", name.split()[0]), Taxon("species", name))
        for name in SPECIES
    ]
)
LEAVES = np.append(np.repeat(TIPS, [5000, 2, 3, 1]), NO_NODE)
APES = CladeIndex(TREE, LEAVES, np.arange(len(LEAVES)))
(FAMILY,) = TREE.find_by_name("Hominidae")


def test_a_sample_includes_rare_species():
    sample = APES.sample_rows(FAMILY, 20)
    assert len(set(sample)) == 20 and set(range(5000, 5006)) <= set(sample)


def test_a_sample_takes_the_nearest_species_first():
    sample = APES.sample_rows(FAMILY, 2, APES.compute_taxonomic_distances(FAMILY, 5000))
    assert [APES.get_lineage(row)[-1].name for row in sample] == SPECIES[1:3]


def test_the_common_taxon_ignores_unlabelled_rows():
    assert TREE.get_name(find_lca(TREE, LEAVES[[5000, 5003, 5006]])) == "Pan"
    assert find_lca(TREE, LEAVES[[5006]]) == NO_NODE
