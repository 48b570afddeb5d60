import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from placer.search.orientation import choose_reversals, compute_sketches
from placer.sequence.collection import Sequences
from placer.sequence.encoding import reverse_complement
from tests.sequences import generate_dna, mutate_sequence

CLADES = [
    [mutate_sequence(generate_dna(2000, clade), 0.02, n) for n in range(5)] for clade in (1, 2)
]


def reverse_sketches(sketches):
    return sketches ^ (sketches > 0)


def compute_reversals(sequences, is_reverse):
    pairs = zip(sequences, is_reverse, strict=True)
    sketches = compute_sketches(
        Sequences.from_bytes(
            [reverse_complement(bases) if flag else bases for bases, flag in pairs]
        )
    )
    return choose_reversals(sketches, [f"{index:03}" for index in range(len(sequences))]).tolist()


@given(st.lists(st.booleans(), min_size=10, max_size=10))
def test_each_clade_follows_its_own_majority(is_reverse):
    votes = is_reverse[:5], is_reverse[5:]
    expected = [flag != (sum(clade) > 2) for clade in votes for flag in clade]
    assert compute_reversals(CLADES[0] + CLADES[1], is_reverse) == expected


def test_a_tie_keeps_the_first_id():
    assert compute_reversals(CLADES[0][:4], [True, False, False, True]) == [
        False,
        True,
        True,
        False,
    ]


def test_half_inverted_relative_is_not_reversed():
    last = CLADES[0][4]
    inverted = last[:900] + reverse_complement(last[900:])
    assert compute_reversals([*CLADES[0][:4], inverted], [False] * 5) == [False] * 5


def test_inverted_genome_does_not_disconnect_its_relatives():
    genome = CLADES[0][0]
    inverted = genome[:1000] + reverse_complement(genome[1000:])
    assert (
        compute_reversals([genome, inverted, genome, genome], [True, False, False, False])
        == [True] + [False] * 3
    )


@given(st.permutations(range(10)), st.lists(st.booleans(), min_size=10, max_size=10))
def test_row_order_does_not_matter(order, is_reverse):
    sketches = compute_sketches(Sequences.from_bytes(CLADES[0] + CLADES[1][:4] + [b"N" * 99]))
    sketches[is_reverse] = reverse_sketches(sketches[is_reverse])
    ids = np.array(list("abcdefghij"))
    assert (
        choose_reversals(sketches[order], ids[order]) == choose_reversals(sketches, ids)[order]
    ).all()


def test_reverse_complement_only_flips_the_strand_bits():
    genome = CLADES[0][0]
    forward, reverse = compute_sketches(Sequences.from_bytes([genome, reverse_complement(genome)]))
    assert (reverse_sketches(forward) == reverse).all()
    assert (forward != reverse).mean() > 0.9


def test_chain_of_relatives_is_one_component():
    chain = [generate_dna(4000, 3)]
    for step in range(40):
        chain.append(mutate_sequence(chain[-1], 0.04, step))
    is_reverse = [step % 3 == 0 for step in range(len(chain))]
    assert compute_reversals(chain, is_reverse) == is_reverse


def test_no_genomes():
    assert compute_reversals([], []) == []
