"""Load the profiles that ``scripts.training.gene_profiles`` builds, and index their words."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from placer.genes.clades import NON_ANIMAL_RRNA_NAMES, Clade
from placer.genes.seeds import UNITS_PER_BIT, ProfileSet, list_words
from placer.sequence.encoding import UNKNOWN_CODE

PROFILE_DIRECTORY = Path(__file__).parent / "profiles"
_PROTEIN_WORD = (4, 11 * UNITS_PER_BIT)
_RRNA_WORD = (8, 11 * UNITS_PER_BIT)
"""The length and minimum score of a seed word. About one position in five matches by chance."""


class GeneProfiles(NamedTuple):
    """A ``ProfileSet`` with the name and the number of columns of each gene."""

    names: list[str]
    lengths: list[int]
    arrays: ProfileSet


@cache
def load_profiles(clade: Clade, is_protein: bool = True) -> GeneProfiles:
    """Return the profiles of the proteins of ``clade``, or else of its rRNAs."""
    prefix, (word_length, min_word_score) = (
        ("protein", _PROTEIN_WORD) if is_protein else ("rrna", _RRNA_WORD)
    )
    with np.load(PROFILE_DIRECTORY / f"{clade.name}.npz") as stored:
        names, lengths, emissions, gap_penalties = (
            stored[f"{prefix}_{key}"] for key in ("names", "lengths", "emissions", "gap_penalties")
        )
        first_bases = np.indices((UNKNOWN_CODE + 1,) * 3, np.uint8)[0]
        symbol_by_codon = stored["symbol_by_codon"] if is_protein else first_bases
    gene_by_column = np.repeat(np.arange(len(names)), lengths)
    arrays = ProfileSet(
        emissions,
        gap_penalties,
        np.append(0, np.cumsum(lengths)),
        gene_by_column,
        symbol_by_codon,
        3 if is_protein else 1,
        word_length,
        *list_words(emissions, gene_by_column, word_length, min_word_score),
    )
    aliases = {} if clade.is_animal else NON_ANIMAL_RRNA_NAMES
    return GeneProfiles(
        [aliases.get(name, name) for name in names.tolist()], lengths.tolist(), arrays
    )
