"""Run the same long computation for several queries, one stage at a time over all of them.

A barcode's classification executes far more code than a CPU's caches hold. If the queries of a
batch take turns after each stage, only the first loads that stage's code and tables. A function
named ``*_in_stages`` is a generator whose bare ``yield`` ends a stage. It shares no state with the
others in its batch, so its result is the same as if it ran alone.
"""

from collections.abc import Generator, Iterable

type Stages[T] = Generator[None, None, T]
"""A computation that yields after each stage, and returns a T."""


def interleave_stages[T](computations: Iterable[Stages[T]]) -> list[T]:
    """Return the result of each of ``computations``, advancing them in round-robin order.

    >>> def echo_in_stages(word):
    ...     for letter in word:
    ...         print(letter, end="")
    ...         yield
    ...     return len(word)
    >>> interleave_stages(map(echo_in_stages, ["abc", "X"]))
    aXbc[3, 1]
    """
    pending = dict(enumerate(computations))
    results: dict[int, T] = {}
    while pending:
        for index, computation in list(pending.items()):
            try:
                next(computation)
            except StopIteration as stop:
                results[index] = stop.value
                del pending[index]
    return [results[index] for index in range(len(results))]


def run_stages[T](computation: Stages[T]) -> T:
    """Return the result of ``computation``, as a batch of one."""
    return interleave_stages([computation])[0]
