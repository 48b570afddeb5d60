import math
import random
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from placer.errors import UsageError
from placer.sequence.records import RANKS, Taxon
from placer.taxonomy.members import find_taxon_rows
from placer.taxonomy.tree import NO_NODE, UNRANKED, build_tree, select_callable_taxa


def parse_ranked(text):
    """Return a lineage from ``text``: names in the order of RANKS, ending in a binomial."""
    *higher, species = text.split(";")
    names = [*higher, *[""] * (6 - len(higher)), species.split()[0], species]
    return tuple(Taxon(rank, name) for rank, name in zip(RANKS, names, strict=True) if name)


def parse_unranked(text):
    *higher, species = text.split(";")
    return (*(Taxon(None, name) for name in higher), *parse_ranked(species))


def parse_chordate(text):
    return parse_ranked(f"Eukaryota;Metazoa;Chordata;{text}")


def rename_taxa(lineage, **names):
    return tuple(Taxon(rank, names.get(rank, name)) for rank, name in lineage)


def drop_ranks(lineage, *ranks):
    return tuple(taxon for taxon in lineage if taxon.rank not in ranks)


def make_congeners(lineage, count):
    return [
        rename_taxa(lineage, species=f"{lineage[-1].name}{'x' * n}") for n in range(1, count + 1)
    ]


GANNET = parse_chordate("Aves;Suliformes;Sulidae;Morus bassanus")
CAPE_GANNET = rename_taxa(GANNET, species="Morus capensis")
BOOBY = parse_chordate("Aves;Suliformes;Sulidae;Sula sula")
HEN = parse_chordate("Aves;Galliformes;Phasianidae;Gallus gallus")
PELICAN = parse_chordate("Aves;Pelecaniformes;Pelecanidae;Pelecanus crispus")
SALMON = parse_chordate("Actinopteri;Salmoniformes;Salmonidae;Salmo salar")
TROUT = rename_taxa(SALMON, species="Salmo trutta")
CARP = parse_chordate("Actinopteri;Cypriniformes;Cyprinidae;Cyprinus carpio")
COD = parse_chordate("Actinopteri;Gadiformes;Gadidae;Gadus morhua")
PIKE = parse_chordate("Actinopteri;Esociformes;Esocidae;Esox lucius")
TURTLE = parse_chordate(";Testudines;Cheloniidae;Caretta caretta")
MULBERRY = parse_ranked(
    "Eukaryota;Viridiplantae;Streptophyta;Magnoliopsida;Rosales;Moraceae;Morus alba"
)
BLACK_MULBERRY = rename_taxa(MULBERRY, species="Morus nigra")
GENBANK_BOOBY = parse_unranked(
    "Eukaryota;Metazoa;Chordata;Craniata;Aves;Suliformes;Sulidae;Sula sula"
)
GENBANK_MULBERRY = parse_unranked(
    "Eukaryota;Viridiplantae;Streptophyta;Rosales;Moraceae;Morus alba"
)
VALID_LINEAGES = [GANNET, BOOBY, HEN, PELICAN, SALMON, CARP, COD, PIKE, TURTLE, MULBERRY]
CONTAINMENT_BY_RANK = {"kingdom": 0.05, "phylum": 0.15, "class": 0.25, "order": 0.3, "family": 0.5}


def reconcile_lineages(lineages, true_lineages=None, weights=None):
    """Return each lineage's path in the tree, and the notes.

    ``true_lineages`` determine the simulated k-mer containment.
    """

    def compute_containment(first_indices, second_indices):
        shared = {
            t.rank
            for a in first_indices
            for b in second_indices
            for t in set(true_lineages[a]) & set(true_lineages[b])
        }
        return max(CONTAINMENT_BY_RANK.get(rank, 0.0) for rank in shared)

    tree, leaves, notes = build_tree(
        lineages, weights, compute_containment if true_lineages else None
    )
    return [tree.get_lineage(leaf) for leaf in leaves], notes


def build_paths(*lineages):
    return reconcile_lineages(lineages)[0]


def test_consistent_lineages_are_unchanged():
    lineages = [*VALID_LINEAGES, GANNET[:4], ()]
    assert reconcile_lineages(lineages, lineages) == reconcile_lineages(lineages) == (lineages, [])
    assert reconcile_lineages([]) == ([], [])


@pytest.mark.parametrize(
    "label",
    [
        rename_taxa(TROUT, kingdom="Animalia"),
        rename_taxa(TROUT, kingdom="Animalia", **{"class": "Teleostei"})[1:],
        rename_taxa(TROUT, kingdom="Tiere", **{"class": "Pisces"}),
        rename_taxa(TROUT, order="Clupeiformes"),
        drop_ranks(TROUT, "class"),
        drop_ranks(TROUT, "phylum", "class", "order"),
        TROUT[5:],
        TROUT[6:],
        parse_unranked("Animalia;Chordata;Vertebrata;Salmonidae;Salmoninae;Salmo trutta"),
    ],
)
def test_another_form_of_a_lineage_joins_its_relatives(label):
    reference = [*VALID_LINEAGES, *make_congeners(SALMON, 1)]
    for true_lineages in (None, [*reference, TROUT]):
        assert reconcile_lineages([*reference, label], true_lineages)[0] == [*reference, TROUT]


def test_well_known_synonyms_need_no_member_in_common():
    cod = rename_taxa(COD, kingdom="Animalia", **{"class": "Teleostei"})
    assert reconcile_lineages([SALMON, CARP, cod]) == (
        [SALMON, CARP, COD],
        ["Merged synonyms: Animalia is Metazoa; Teleostei is Actinopteri."],
    )
    assert build_paths(cod) == [cod]


def test_other_synonyms_are_found_by_the_members_that_they_share():
    reference = [HEN, *(fish for kind in (SALMON, CARP, PIKE) for fish in make_congeners(kind, 2))]
    added = [SALMON, CARP, PIKE, COD]
    labels = [*reference, *(rename_taxa(fish, **{"class": "Pisces"}) for fish in added)]
    for true_lineages in (None, reference + added):
        assert reconcile_lineages(labels, true_lineages) == (
            reference + added,
            ["Merged synonyms: Pisces is Actinopteri."],
        )


def test_name_gets_its_majority_rank():
    lizard = parse_chordate("Lepidosauria;Squamata;Lacertidae;Lacerta agilis")
    gecko = parse_chordate("Lepidosauria;Squamata;Gekkonidae;Gekko gecko")
    reference = [lizard, *make_congeners(lizard, 1)]
    assert build_paths(*reference, parse_chordate("Squamata;;Gekkonidae;Gekko gecko"))[-1] == gecko


def test_a_family_in_two_orders_goes_to_one_and_the_orders_stay():
    old = rename_taxa(CAPE_GANNET, order="Pelecaniformes")
    assert reconcile_lineages([*VALID_LINEAGES, old]) == (
        [*VALID_LINEAGES, CAPE_GANNET],
        [
            "Conflicting lineages were resolved by species count or sequence similarity: "
            "Sulidae in Suliformes, not Pelecaniformes."
        ],
    )


@pytest.mark.parametrize("outlier_count", [1, 2, 5])
@pytest.mark.parametrize("birds", [[HEN], [HEN, GANNET, BOOBY, PELICAN]])
def test_fish_mislabelled_as_birds_are_corrected_without_merging(outlier_count, birds):
    reference = [*birds, SALMON, CARP, *make_congeners(CARP, 6)]
    fish = make_congeners(SALMON, outlier_count)
    labels = [*reference, *(rename_taxa(lineage, **{"class": "Aves"}) for lineage in fish)]
    assert reconcile_lineages(labels, reference + fish)[0] == reference + fish


def test_bird_mislabelled_with_a_fish_order_does_not_move_the_order():
    birds = [*make_congeners(HEN, 5), GANNET]
    labels = [*birds, SALMON, CARP, rename_taxa(HEN, order="Salmoniformes")]
    for true_lineages in (None, [*birds, SALMON, CARP, HEN]):
        assert reconcile_lineages(labels, true_lineages)[0] == [*birds, SALMON, CARP, HEN]
    labels[-1:] = [TROUT, rename_taxa(PELICAN, order="Salmoniformes")]
    assert reconcile_lineages(labels, [*birds, SALMON, CARP, TROUT, PELICAN]) == (
        [*labels[:-1], drop_ranks(PELICAN, "order")],
        [
            "Ignored a taxon that the sequences are unrelated to: "
            "the Salmoniformes of Pelecanus crispus."
        ],
    )


def test_outlier_does_not_give_turtles_a_class():
    turtles = make_congeners(TURTLE, 3)
    labels = [
        *VALID_LINEAGES,
        *turtles,
        parse_chordate("Aves;Testudines;Cheloniidae;Caretta caretta"),
    ]
    for true_lineages in (None, [*VALID_LINEAGES, *turtles, TURTLE]):
        assert reconcile_lineages(labels, true_lineages)[0] == [*VALID_LINEAGES, *turtles, TURTLE]


def test_a_table_without_classes_gets_them_from_one_relative():
    hens = make_congeners(HEN, 4)
    labels = [*VALID_LINEAGES, *(drop_ranks(hen, "class") for hen in hens)]
    assert reconcile_lineages(labels, VALID_LINEAGES + hens)[0] == VALID_LINEAGES + hens


@pytest.mark.parametrize("mulberry", [MULBERRY, GENBANK_MULBERRY, MULBERRY[5:]])
def test_homonyms_are_not_merged(mulberry):
    gannet, other = build_paths(GANNET, mulberry)
    assert gannet == GANNET
    assert Taxon("class", "Aves") not in other


def test_a_plant_and_an_animal_may_share_a_binomial():
    bird = rename_taxa(GANNET, species="Morus alba")
    both = [bird, MULBERRY]
    assert reconcile_lineages(both) == reconcile_lineages(both, both) == (both, [])
    tree, leaves, _ = build_tree(both)
    assert [tree.resolve_lineage(label[5:])[-1] for label in both] == leaves.tolist()
    assert build_tree([bird])[0].resolve_lineage(MULBERRY[5:]) == [None] * 3


def test_containment_resolves_the_homonymous_genus_of_a_binomial():
    added = [BLACK_MULBERRY, CAPE_GANNET]
    labels = [lineage[6:] for lineage in added]
    assert (
        reconcile_lineages([*VALID_LINEAGES, *labels], VALID_LINEAGES + added)[0]
        == VALID_LINEAGES + added
    )
    assert reconcile_lineages([GANNET, *labels], [GANNET, *added]) == (
        [GANNET, labels[0], CAPE_GANNET],
        ["Kept separate from a taxon of the same name: the Morus of Morus nigra."],
    )
    assert build_paths(*VALID_LINEAGES, MULBERRY[6:], labels[0])[-2:] == [MULBERRY, labels[0]]


def test_conserved_gene_does_not_merge_homonyms():
    tree, leaves, _ = build_tree([GANNET, HEN, MULBERRY[6:]], None, lambda *_: 0.15)
    assert tree.get_lineage(leaves[2]) == MULBERRY[6:]


def test_unknown_containment_falls_back_to_names():
    tree, leaves, _ = build_tree([SALMON, TROUT[6:]], None, lambda *_: math.nan)
    assert tree.get_lineage(leaves[1]) == TROUT


def test_unranked_nodes_are_kept_only_where_ranks_are_missing():
    assert build_paths((*GANNET[:3], Taxon(None, "Craniata"), *GANNET[3:])) == [GANNET]
    assert build_paths(GENBANK_BOOBY, GENBANK_MULBERRY) == [GENBANK_BOOBY, GENBANK_MULBERRY]
    assert build_paths(GANNET, GENBANK_BOOBY) == [GANNET, BOOBY]
    short = parse_unranked("Animalia;Aves;Sulidae;Morus bassanus")
    assert build_paths(GENBANK_BOOBY, short)[1] == GENBANK_BOOBY[:-2] + GANNET[6:]


def test_order_and_copies_do_not_matter():
    lineages = [GANNET, GENBANK_BOOBY, rename_taxa(BOOBY, order="Pelecaniformes"), PELICAN, HEN[6:]]
    results = {frozenset(zip(p, build_paths(*p), strict=True)) for p in permutations(lineages)}
    assert len(results) == 1
    assert reconcile_lineages(lineages, weights=np.array([1, 1, 1, 5000, 1])) == reconcile_lineages(
        lineages
    )


TAXA = st.builds(Taxon, st.sampled_from([None, None, *RANKS]), st.sampled_from("ABCDE"))
ORDERED_LINEAGES = st.tuples(*[st.sampled_from(["", "A", "B", "C"])] * len(RANKS)).map(
    lambda names: tuple(Taxon(r, f"{n} {r}") for r, n in zip(RANKS, names, strict=True) if n)
)


@given(
    st.lists(st.lists(TAXA, max_size=6).map(tuple) | ORDERED_LINEAGES, max_size=25), st.randoms()
)
def test_any_lineages_give_a_valid_tree_in_any_order(lineages, rng):
    def build_random_tree(lineages):
        def compute_containment(first_indices, second_indices):
            return random.Random(len(first_indices) + 7 * len(second_indices)).random() / 2

        return build_tree(lineages, None, compute_containment)

    tree, leaves, notes = build_random_tree(lineages)
    for node in range(len(tree)):
        subtree = [other for other in range(len(tree)) if node in tree.get_path(other)]
        assert subtree == list(range(node, tree.subtree_ends[node]))
        assert any(leaf in subtree for leaf in leaves)
        ranks = [rank for rank in tree.ranks[tree.get_path(node)] if rank != UNRANKED]
        assert ranks == sorted(set(ranks))
        assert node in tree.find_by_name(tree.get_name(node))
    order = rng.sample(range(len(lineages)), len(lineages))
    shuffled_tree, shuffled_leaves, shuffled_notes = build_random_tree([lineages[n] for n in order])
    np.testing.assert_equal(vars(shuffled_tree), vars(tree))
    assert (shuffled_leaves.tolist(), shuffled_notes) == (leaves[order].tolist(), notes)


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        (SALMON[4:], "Salmoniformes Salmonidae Salmo Salmo salar"),
        (TROUT[6:], "Salmo -"),
        (parse_chordate("Pisces;;;Salmo trutta")[2:], "Chordata - Salmo -"),
        (
            rename_taxa(COD[1:4], kingdom="ANIMALIA", **{"class": "Teleostei"}),
            "Metazoa Chordata Actinopteri",
        ),
        (rename_taxa(BOOBY[3:7], order="Pelecaniformes"), "Aves - Sulidae Sula"),
        (
            parse_chordate("Reptilia;Testudines;Cheloniidae;Chelonia mydas")[3:],
            "- Testudines Cheloniidae - -",
        ),
        (GENBANK_BOOBY[2:6], "Chordata - Aves Suliformes"),
        ((Taxon(None, "gadidae"),), "Gadidae"),
        ((Taxon("class", "Testudines"),), "Testudines"),
        ((Taxon("genus", "Testudines"),), "-"),
        (CAPE_GANNET[6:], "- -"),
        (parse_ranked("Eukaryota;Fungi;Ascomycota;;;;Sula nova")[1:], "- - - -"),
        ((), ""),
    ],
)
def test_external_lineage_is_resolved(label, expected):
    tree = build_tree(VALID_LINEAGES)[0]
    assert (
        " ".join("-" if n is None else tree.get_name(n) for n in tree.resolve_lineage(label))
        == expected
    )


def test_lineage_resolves_to_the_correct_homonym():
    tree, leaves, _ = build_tree([GANNET, MULBERRY])
    gannets, mulberries = tree.parents[leaves]
    assert (
        tree.resolve_lineage(MULBERRY[6:])[0]
        == tree.resolve_lineage(BLACK_MULBERRY[5:])[1]
        == mulberries
    )
    assert (
        tree.resolve_lineage(GANNET[6:])[0]
        == tree.resolve_lineage((GANNET[3], GANNET[6]))[1]
        == gannets
    )
    assert build_tree([GANNET])[0].resolve_lineage(MULBERRY[5:]) == [None] * 3


def test_taxon_rows_are_found_by_any_name():
    alga = parse_ranked("Eukaryota;;Rhodophyta;;;;Vertebrata lanosa")
    booby = (*BOOBY[:3], Taxon(None, "Vertebrata"), *BOOBY[3:])
    lineages = [GANNET, booby, MULBERRY, SALMON, alga, ()]
    tree, leaves, _ = build_tree(lineages)

    def find_rows(name):
        spelling, rows = find_taxon_rows(name, tree, leaves, lineages)
        return spelling, rows.tolist()

    assert find_rows("aves") == ("Aves", [0, 1])
    assert find_rows("Animalia") == ("Metazoa", [0, 1, 3])
    assert find_rows("Teleostei") == ("Actinopteri", [3])
    assert find_rows("vertebrata") == ("Vertebrata", [0, 1])
    assert find_rows("Rhodophyta; Vertebrata") == ("Vertebrata", [4])
    assert find_rows("Vertebrata;Morus") == find_rows("Aves;Morus") == ("Morus", [0])
    with pytest.raises(UsageError, match='Ask for "Metazoa;Morus" or "Viridiplantae;Morus"'):
        find_rows("Morus")
    with pytest.raises(UsageError, match="Did you mean Sulidae"):
        find_rows("Sullidae")


def test_refseq_lineages_are_unchanged(shared_data):
    from tests.io.samples import read_labels

    table = shared_data / "reference.tsv"
    ids = [line.split("\t")[0] for line in table.read_text().splitlines()[1:]]
    lineages = [label.lineage for label in read_labels(table, ids, [""] * len(ids))]
    tree, leaves, notes = build_tree(lineages, None, lambda *_: 0.0)
    assert [tree.get_lineage(leaf) for leaf in leaves] == list(map(select_callable_taxa, lineages))
    assert not notes
    for lineage, leaf in list(zip(lineages, leaves, strict=True))[::20]:
        assert [NO_NODE, *(n for n in tree.resolve_lineage(lineage) if n is not None)][-1] == leaf
