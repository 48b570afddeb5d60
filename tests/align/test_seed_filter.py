"""The filter of short seeds, checked against a lookup of every seed."""

import numpy as np
import pytest

from placer.align.seeds import (
    SEEDS_PER_BLOCK,
    build_seed_filter,
    build_seed_index,
    find_seed,
    find_seed_candidates,
)
from placer.sequence.encoding import reverse_complement
from tests.sequences import generate_dna, mutate_sequence


def pack_plane(bases, set_bases):
    return sum(1 << index for index, base in enumerate(bases[:56]) if base in set_bases)


@pytest.mark.parametrize("seed", range(3))
def test_filter_is_selective_and_has_no_false_negatives(seed):
    query = generate_dna(300, seed)
    relatives = [mutate_sequence(bases, 0.15, seed) for bases in (query, reverse_complement(query))]
    target = generate_dna(3000, seed + 10).join(relatives)
    index = build_seed_index(query)
    seed_filter = build_seed_filter(index.planes, 16_000)
    is_hit, is_candidate = [], []
    for start in range(0, len(target) - 56, SEEDS_PER_BLOCK):
        strong, keto = (pack_plane(target[start:], bases) for bases in (b"CG", b"GT"))
        candidates = range(*find_seed_candidates(seed_filter, strong, keto))
        for offset in range(SEEDS_PER_BLOCK):
            position = find_seed(index.seeds, index.table_bits, strong >> offset, keto >> offset)
            is_hit.append(position > 0)
            is_candidate.append(offset in candidates)
    assert sum(is_hit) > 20 and np.mean(is_candidate) < 0.2
    assert np.array(is_candidate)[is_hit].all()


def test_a_target_as_short_as_the_query_gets_no_filter():
    assert not len(build_seed_filter(build_seed_index(generate_dna(650)).planes, 650))
