import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from placer.sequence.hash_table import create_hash_table, find_slot


@settings(deadline=None)
@given(st.lists(st.integers(0, 300) | st.integers(0, 2**62), max_size=255))
def test_hash_table_matches_a_dict(values):
    keys, table, expected = np.array(values, np.int64), create_hash_table(len(values) + 1), {}
    for index, key in enumerate(values):
        slot = find_slot(table, keys, key)
        assert table[slot] == expected.get(key, 0)
        table[slot] = expected[key] = index + 1
