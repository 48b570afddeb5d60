"""A hash table of integer keys for kernels, with open addressing and linear probing.

The caller stores the keys, and any values, in arrays of its own. A slot holds 1 plus the index of
its key in those arrays, or 0 if it is empty. The table never grows, and must keep an empty slot.

>>> keys, table = np.array([17, 42]), create_hash_table(8)
>>> for index, key in enumerate(keys):
...     table[find_slot(table, keys, key)] = index + 1
>>> [int(table[find_slot(table, keys, key)]) - 1 for key in (42, 5)]
[1, -1]
"""

import numpy as np
from numpy.typing import NDArray

from placer.native.bits import count_trailing_zeros
from placer.native.jit import jit_kernel
from placer.sequence.arrays import UInt32Array
from placer.sequence.encoding import HASH_MULTIPLIER


@jit_kernel(inline="always")
def count_table_bits(min_slot_count: int, min_bits: int) -> int:
    """Return the least ``bits`` >= ``min_bits`` for which 2 ** bits >= ``min_slot_count``."""
    bits = min_bits
    while 1 << bits < min_slot_count:
        bits += 1
    return bits


@jit_kernel(inline="always")
def create_hash_table(min_slot_count: int) -> UInt32Array:
    """Return an empty table whose size is a power of two, and at least ``min_slot_count``."""
    return np.zeros(1 << count_table_bits(min_slot_count, 8), np.uint32)


@jit_kernel(inline="always")
def find_slot(table: UInt32Array, keys: NDArray[np.integer], key: int) -> np.uint64:
    """Return the slot of ``table`` that refers to ``key`` in ``keys``, or else its empty slot."""
    slot = np.uint64(key) * HASH_MULTIPLIER >> np.uint64(64 - count_trailing_zeros(len(table)))
    while table[slot] and keys[np.uint64(table[slot] - 1)] != key:
        slot = (slot + np.uint64(1)) & np.uint64(len(table) - 1)
    return slot
