"""Ordered parallel maps."""

import pytest

from placer.parallel import MIN_ITEMS_TO_FORK, map_in_process_batches


@pytest.mark.parametrize("item_count", [0, 1, MIN_ITEMS_TO_FORK, MIN_ITEMS_TO_FORK + 70])
@pytest.mark.parametrize("threads", [1, 2])
def test_process_batches_yield_every_result_in_order(item_count, threads):
    results = map_in_process_batches(
        lambda batch: [item**2 for item in batch], range(item_count), threads
    )
    assert list(results) == [item**2 for item in range(item_count)]
