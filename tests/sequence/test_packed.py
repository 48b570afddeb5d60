import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from placer.native.bits import BLOCK_BYTES, select_top_indices
from placer.sequence.encoding import reverse_complement
from placer.sequence.packed import FORWARD_START, pack_bit_planes
from tests.sequences import generate_dna


@pytest.mark.parametrize("length", [0, 1, 31, 32, 33, 60, 63, 64, 65, 127, 128, 129, 500])
def test_planes_contain_both_strands_and_zero_padding(length):
    sequence = generate_dna(length).replace(b"AC", b"NC").replace(b"GG", b"R|")
    planes = pack_bit_planes(np.frombuffer(sequence, np.uint8))
    bits = np.unpackbits(planes.view(np.uint8), axis=1, bitorder="little")
    packed = sequence if length >= BLOCK_BYTES else b""
    padding = b"N" * (bits.shape[1] - 2 * (FORWARD_START + len(packed)))
    expected = (
        b"N" * FORWARD_START + packed + padding + reverse_complement(packed) + b"N" * FORWARD_START
    )
    assert bits.tolist() == [
        [base in bases for base in expected] for bases in (b"CG", b"GT", b"ACGT")
    ]


@given(st.lists(st.tuples(st.integers(-1, 4), st.integers(0, 3))), st.integers(0, 9))
def test_select_top_indices_is_a_stable_sort_of_positive_keys(pairs, count):
    keys, ties = np.array([k for k, _ in pairs], float), np.array([t for _, t in pairs], np.int64)
    order = sorted(np.flatnonzero(keys > 0), key=lambda index: (-keys[index], ties[index]))
    assert select_top_indices(keys, ties, count).tolist() == order[:count]
