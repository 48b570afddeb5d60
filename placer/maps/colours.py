"""Assign the points of a map to legend groups, in colours that suit colour-blind readers."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from placer.sequence.records import RANKS, Lineage

# Okabe and Ito's palette without yellow and black, then three of Paul Tol's muted colours.
COLOURS = (
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00"),
    *("#332288", "#999933", "#882255"),
)
SHAPES = ("circle", "square", "diamond", "cross")
GREY = "#B4B9BF"
MAX_GROUP_COUNT = math.lcm(len(COLOURS), len(SHAPES))
"""Colours and shapes cycle together, so this many groups each get a unique combination."""

NUMERIC_SCALE = (
    *("#5B3A9B", "#41559B", "#31708E", "#24888E", "#1FA187"),
    *("#3DBC74", "#74D055", "#B5DE2B", "#F0D91E"),
)
"""Based on viridis, without its darkest end, which would be invisible on a dark page."""

_MIN_RELATIVE_ENTROPY = 0.6
"""A rank is informative enough to colour by at this fraction of the best rank's entropy."""
_NUMBER = re.compile(r"[-+]?(?!0\d)(\d+[.,]?\d*|\.\d+)([eE][-+]?\d{1,2})?")
"""A leading zero marks a code, not a quantity."""


class LegendGroup(NamedTuple):
    name: str
    colour: str
    shape: str
    points: list[int]


@dataclass(frozen=True)
class Colouring:
    """A legend: its title, the value of each point, and the groups that are drawn."""

    title: str
    values: Sequence[str | None]
    groups: tuple[LegendGroup, ...]


def colour_by_category(
    title: str, values: Sequence[str | None], max_group_count: int = MAX_GROUP_COUNT
) -> Colouring:
    """Return a group for each of the ``max_group_count`` most frequent ``values``, largest first,
    and a grey group for the rest.
    """
    sizes = Counter(filter(None, values))
    names = sorted(sizes, key=lambda name: (-sizes[name], name))[:max_group_count]
    groups = {
        name: LegendGroup(name, COLOURS[index % len(COLOURS)], SHAPES[index % len(SHAPES)], [])
        for index, name in enumerate(names)
    }
    return _assign_points(
        title, values, groups, "other" if len(sizes) > max_group_count else f"no {title}"
    )


def colour_by_column(title: str, values: Sequence[str | None]) -> Colouring:
    """Return a binned colour scale if ``values`` are three or more distinct numbers, and categories
    otherwise.
    """
    texts = set(filter(None, values))
    if not all(map(_NUMBER.fullmatch, texts)):
        return colour_by_category(title, values)
    has_thousands_separator = all(
        re.fullmatch(r"[^,]*|[-+]?[1-9]\d{0,2},\d{3}", text) for text in texts
    )
    numbers = {
        text: float(text.replace(",", "" if has_thousands_separator else ".")) for text in texts
    }
    distinct = sorted(set(numbers.values()))
    if len(distinct) < 3 or not math.isfinite(span := distinct[-1] - distinct[0]):
        return colour_by_category(title, values)
    if len(distinct) <= len(NUMERIC_SCALE):
        steps = {text: distinct.index(number) for text, number in numbers.items()}
        names = [f"{number:.10g}" for number in distinct]
    else:
        min_width = span / (len(NUMERIC_SCALE) - 1)
        power = 10 ** math.floor(math.log10(min_width))
        width = next(factor * power for factor in (1, 2, 2.5, 5, 10) if factor * power >= min_width)
        bins = {text: math.floor(number / width + 1e-9) for text, number in numbers.items()}
        first, last = min(bins.values()), max(bins.values())
        steps = {text: step - first for text, step in bins.items()}
        names = [f"{n * width:.10g} to <{(n + 1) * width:.10g}" for n in range(first, last + 1)]
    scale = [
        LegendGroup(
            name,
            NUMERIC_SCALE[round(step * (len(NUMERIC_SCALE) - 1) / (len(names) - 1))],
            SHAPES[0],
            [],
        )
        for step, name in enumerate(names)
    ]
    groups = {text: scale[steps[text]] for text in sorted(steps, key=steps.__getitem__)}
    return _assign_points(title, values, groups, f"no {title}")


def _assign_points(
    title: str, values: Sequence[str | None], groups: dict[str, LegendGroup], default_name: str
) -> Colouring:
    """Return a Colouring with each point in ``groups[value]``, or in a last, grey group named
    ``default_name``.
    """
    grey = LegendGroup(default_name, GREY, SHAPES[0], [])
    for point, value in enumerate(values):
        groups.get(value or "", grey).points.append(point)
    distinct = {id(group): group for group in (*groups.values(), grey) if group.points}
    return Colouring(title, values, tuple(distinct.values()))


def colour_by_rank(
    lineages: Sequence[Lineage], rank: str, max_group_count: int = MAX_GROUP_COUNT
) -> Colouring:
    """Return a group for each taxon of ``rank`` in ``lineages``. Homonyms get their parent's name
    as a prefix.
    """
    paths = [_get_ranked_path(lineage, rank) for lineage in lineages]
    name_counts = Counter(path[-1] for path in set(paths) if path)
    names = [
        (path[-1] if name_counts[path[-1]] == 1 else " > ".join(path[-2:])) if path else None
        for path in paths
    ]
    return colour_by_category(rank, names, max_group_count)


def colour_by_best_rank(lineages: Sequence[Lineage]) -> Colouring:
    """Return the colouring by the broadest rank whose entropy is close to that of the best rank.

    If ``lineages`` have no informative rank, a depth of their unranked paths is used.
    """
    ranked = [dict(lineage) for lineage in lineages]
    entropy_by_rank = {
        rank: _compute_weighted_entropy([names.get(rank) for names in ranked]) for rank in RANKS
    }
    levels = [
        [lineage[depth].name if depth < len(lineage) else None for lineage in lineages]
        for depth in range(max(map(len, lineages), default=0))
    ]
    level_entropies = [_compute_weighted_entropy(level) for level in levels]
    max_entropy = max(entropy_by_rank.values())
    has_ranks = any(rank in names for names in ranked for rank in RANKS[:-2])
    if not has_ranks and max_entropy < _MIN_RELATIVE_ENTROPY * max(level_entropies, default=0):
        level = next(
            v
            for v, s in zip(levels, level_entropies, strict=True)
            if s >= _MIN_RELATIVE_ENTROPY * max(level_entropies)
        )
        return colour_by_category("taxon", level, len(COLOURS))
    rank = (
        next(rank for rank in RANKS if entropy_by_rank[rank] >= _MIN_RELATIVE_ENTROPY * max_entropy)
        if max_entropy
        else RANKS[-1]
    )
    return colour_by_rank(lineages, rank, len(COLOURS))


def _get_ranked_path(lineage: Lineage, rank: str) -> tuple[str, ...]:
    """Return the names of the ranked taxa of ``lineage`` down to ``rank``, or () if it lacks that
    rank.
    """
    names = []
    for taxon in lineage:
        if taxon.rank:
            names.append(taxon.name)
        if taxon.rank == rank:
            return tuple(names)
    return ()


def _compute_weighted_entropy(values: Sequence[str | None]) -> float:
    """Return the entropy of the ``values`` that would get a colour, times the fraction of points
    that they cover.
    """
    sizes = [size for _, size in Counter(filter(None, values)).most_common(len(COLOURS))]
    return -sum(size / len(values) * math.log(size / sum(sizes)) for size in sizes)
