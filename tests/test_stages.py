"""Interleaved computations."""

import pytest

from placer.stages import interleave_stages, run_stages


def count_in_stages(name, stage_count, log):
    for stage in range(stage_count):
        log.append(f"{name}{stage}")
        yield
    return name


def test_stages_alternate_and_results_keep_the_input_order():
    log = []
    computations = [count_in_stages(*job, log) for job in (("a", 3), ("b", 0), ("c", 2))]
    assert interleave_stages(computations) == ["a", "b", "c"]
    assert log == ["a0", "c0", "a1", "c1", "a2"]


def test_an_empty_batch_has_no_results():
    assert interleave_stages([]) == []


def test_an_error_in_a_stage_reaches_the_caller():
    def fail_in_stages():
        yield
        raise ValueError("second stage")

    with pytest.raises(ValueError, match="second stage"):
        run_stages(fail_in_stages())
