"""Pair the forward and reverse Sanger reads of each sample by their file names."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_DIRECTION = re.compile(
    r"""(?x)
    (?<![A-Za-z0-9])(?:
        (?i:(?:jg|dg)?(?P<folmer>[LH])CO(?:1490|2198)?)
      | (?i:16S(?P<palumbi>[ab])r)
      | (?i:(?P<promoter>T7|SP6))
      | (?i:(?P<word>f|fw|fwd|for|forward|r|rv|rev|reverse)\d?)
    )(?![A-Za-z0-9])
    | (?<=[A-Za-z0-9])(?P<suffix>[FR]|Fwd|Rev|(?<=\d)[fr])\d?(?![A-Za-z0-9])
    """
)
"""A primer's name, a word, or the last letter of a token, as in ``S12F`` and ``FishR1``."""
_FORWARD_MARKER = re.compile(r"(?i)[fla]|t7")
_WELL_SUFFIX = re.compile(r"[._ -][A-P](?:[01]\d|2[0-4])(?:[._ -].*)?$|[._ -][A-H][1-9]$")
"""The well, and whatever the sequencer adds after it: a capillary, a date or a run."""
_WELL_PREFIX = re.compile(r"(?<![^/])[A-P][012]\d[._ -]+(?=[^/]+$)")
_PRIMER_STEM = re.compile(r"(?i)(?<=.)[._ -]+(?:M13|Fish|Lep|Bird|Haem)$")
_SEPARATORS = "._ -"


class TracePair(NamedTuple):
    """Two indices into a list of names, and the name of their sample."""

    forward: int
    reverse: int
    sample: str


def pair_trace_names(names: Sequence[str], directories: Sequence[str]) -> list[TracePair]:
    """Return the pairs among the file ``names``, which have no suffix and lie in ``directories``.

    Stricter parses of a name come first, and a parse that fits more than two files is unused.

    >>> pair_trace_names(["S12R_B01_013", "S1F_C01_011", "S12F_A01_015"], [""] * 3)
    [TracePair(forward=2, reverse=0, sample='S12')]
    """
    pairs: list[TracePair] = []
    unpaired = set(range(len(names)))
    for is_local in (True, False):
        for leniency in range(3):
            indices_by_key: dict[tuple[str, ...], tuple[list[int], list[int]]]
            indices_by_key = defaultdict(lambda: ([], []))
            for index in sorted(unpaired):
                for is_forward, *key in _iter_name_parses(names[index], leniency):
                    directory = directories[index] if is_local else ""
                    indices_by_key[*key, directory][not is_forward].append(index)
            for (sample, *_), (forward, reverse) in indices_by_key.items():
                if len(forward) == len(reverse) == 1 and unpaired >= {*forward, *reverse}:
                    pairs.append(TracePair(forward[0], reverse[0], sample or names[forward[0]]))
                    unpaired -= {*forward, *reverse}
    return pairs


def _iter_name_parses(name: str, leniency: int) -> Iterator[tuple[bool, str, str]]:
    """Yield (is forward, sample, kind of marker) for each direction marker in ``name``.

    A ``leniency`` of 1 ignores a trailing well. 2 also ignores a leading well, the directory,
    and the number in ``_1_F`` and ``_2_R``.
    """
    if leniency == 2:
        name = _WELL_PREFIX.sub("", name.rpartition("/")[2])
    for marker in _DIRECTION.finditer(name, name.rfind("/") + 1):
        kind = marker.lastgroup or ""
        is_forward = bool(_FORWARD_MARKER.match(marker[kind]))
        before, after = name[: marker.start()].rstrip(_SEPARATORS), name[marker.end() :]
        if leniency:
            after = _WELL_SUFFIX.sub("", after)
        if leniency == 2:
            before = before.removesuffix("_1" if is_forward else "_2")
        sample = (_PRIMER_STEM.sub("", before) + after).strip(_SEPARATORS)
        if sample or not leniency:  # otherwise the well was all that named the sample
            yield is_forward, sample, kind
