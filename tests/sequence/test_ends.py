"""Finding N padding, adapters and primers without a reference."""

import random

import pytest

from placer.sequence.collection import Sequences
from placer.sequence.encoding import reverse_complement
from placer.sequence.ends import apply_stored_trims, find_insert, find_oligos, find_stored_trims
from placer.sequence.primers import OLIGOS
from scripts.benchmarks.ends import draw_oligo
from tests.sequences import generate_dna

INSERT = generate_dna(200, seed=1)
LCO, HCO, M13F = (draw_oligo(name) for name in ("LCO1490", "HCO2198", "M13F"))


@pytest.mark.parametrize("oligo", OLIGOS, ids=lambda oligo: oligo.name)
def test_each_oligo_is_trimmed_from_either_strand(oligo):
    for molecule in (draw_oligo(oligo.name), oligo.sequence):
        sequence = molecule + INSERT
        assert find_insert(sequence) == (len(molecule), len(sequence))
        assert find_insert(reverse_complement(sequence)) == (0, len(INSERT))


@pytest.mark.parametrize(
    ("start", "end"),
    [
        (b"N" * 3000, b"N" * 3000),
        (b"NN" + generate_dna(300, seed=2) + M13F + LCO, HCO[-12:]),
        (M13F + draw_oligo("FishF1"), draw_oligo("M13R") + draw_oligo("FishR1")),
        (b"ACGTTGCA" + LCO, b"TTGACCAG" + HCO),
        (LCO[:-3] + b"C" + LCO[-2:], b""),
    ],
)
def test_only_the_insert_remains(start, end):
    sequence = start + INSERT + reverse_complement(end)
    assert sequence[slice(*find_insert(sequence))] == INSERT


@pytest.mark.parametrize(
    "sequence",
    [
        INSERT[:30] + LCO + INSERT[30:],  # a natural site
        reverse_complement(LCO) + INSERT,  # it reads outwards
        b"AACTTTATATTTTATTTTTGG" + INSERT,  # the start of an insect's barcode, in ZBJ's site
        LCO + reverse_complement(HCO),  # a dimer
        b"NN" + LCO + generate_dna(6000),  # possibly circular
        LCO + INSERT + b"|" + INSERT,
        b"N" * 100,
        b"",
    ],
)
def test_other_sequences_are_not_trimmed(sequence):
    assert find_insert(sequence) == (0, len(sequence))


def test_seeds_find_every_single_mismatch():
    rng = random.Random(0)
    for position, base in enumerate(HCO):
        variant = bytearray(HCO)
        variant[position] = rng.choice([other for other in b"ACGT" if other != base])
        matches = find_oligos(INSERT + variant + INSERT)
        assert ("HCO2198", 200) in [(match.oligo.name, match.outer) for match in matches]


def test_stored_trims_give_a_view_of_the_inserts():
    sequences = Sequences.from_bytes([INSERT, LCO + INSERT + b"NN", INSERT])
    assert list(apply_stored_trims(sequences, find_stored_trims(sequences))) == [INSERT] * 3
    assert sequences[1].startswith(LCO)
