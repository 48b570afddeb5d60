import pytest
from hypothesis import given
from hypothesis import strategies as st

from placer.sequence.canonical import MIN_CIRCULAR_BASES, MIN_REPEAT_BASES, canonicalize_sequence
from placer.sequence.encoding import reverse_complement
from tests.sequences import generate_dna, rotate_sequence

circles = st.builds(
    generate_dna, st.integers(MIN_CIRCULAR_BASES, MIN_CIRCULAR_BASES + 3), st.integers(0, 9)
)
short_contigs = st.text("ACGTNR", min_size=1, max_size=70).map(str.encode)
contigs = st.lists(short_contigs | circles, min_size=1, max_size=4)


@given(contigs, st.randoms(use_true_random=False))
def test_canonical_form_is_invariant_to_strand_start_and_contig_order(parts, rng):
    transformed = [
        rotate_sequence(p, rng.randrange(len(p))) if len(p) >= MIN_CIRCULAR_BASES else p
        for p in parts
    ]
    transformed = [reverse_complement(part) if rng.random() < 0.5 else part for part in transformed]
    rng.shuffle(transformed)
    assert (
        canonicalize_sequence(b"|".join(parts))[1:]
        == canonicalize_sequence(b"|".join(transformed))[1:]
    )


@pytest.mark.parametrize(
    "circle",
    [
        generate_dna(MIN_CIRCULAR_BASES),
        generate_dna(50) * 100,
        b"A" * MIN_CIRCULAR_BASES,
        b"C" * MIN_CIRCULAR_BASES + b"A",
    ],
    ids=["random", "periodic", "one base", "least last"],
)
def test_circular_contig_starts_at_its_minimal_rotation(circle):
    strands = circle, reverse_complement(circle)
    expected = min(
        rotate_sequence(strand, position) for strand in strands for position in range(len(circle))
    )
    (contig,) = canonicalize_sequence(circle).contigs
    assert (contig.bases, contig.unrotated_bases) == (expected, strands[contig.is_reverse])


def test_short_contig_is_not_rotated():
    fragment = generate_dna(650)
    assert canonicalize_sequence(fragment).masked == min(fragment, reverse_complement(fragment))


@given(contigs)
def test_input_positions_map_every_base(parts):
    sequence = b"|".join(parts)
    canonical = canonicalize_sequence(sequence)
    positions = canonical.compute_input_positions()
    for contig, start in zip(canonical.contigs, canonical.compute_contig_offsets(), strict=False):
        input_bases = bytes(
            sequence[position] for position in positions[start:][: len(contig.bases)]
        )
        assert contig.bases == (
            reverse_complement(input_bases)[::-1] if contig.is_reverse else input_bases
        )
    assert sorted(positions[positions >= 0]) == [
        position for position, base in enumerate(sequence) if base != ord("|")
    ]


def test_repeat_masking_matches_a_naive_search():
    first, second = generate_dna(900), generate_dna(500, 1)
    canonical = canonicalize_sequence(
        first + b"N" + first[100:300] + second + first[700 : 700 + MIN_REPEAT_BASES] + second[:20]
    )
    bases = canonical.contigs[0].bases
    repeated_positions = {
        position
        for start in range(len(bases) - MIN_REPEAT_BASES + 1)
        if bases.find(bases[start : start + MIN_REPEAT_BASES]) < start
        for position in range(start, start + MIN_REPEAT_BASES)
    }
    masked = bytes(
        ord("N") if position in repeated_positions else base for position, base in enumerate(bases)
    )
    assert canonical.repeat_count == len(repeated_positions) >= 200 + MIN_REPEAT_BASES
    assert (canonical.masked, canonical.known_count) == (masked, len(bases) - 1)
    assert canonical.unmasked_count == len(masked) - masked.count(b"N")
    assert canonical.gc_count == masked.count(b"G") + masked.count(b"C")


@pytest.mark.parametrize("unit", [b"A", b"AT", b"TTAGGG"])
def test_low_complexity_sequence_is_masked(unit):
    assert canonicalize_sequence(unit * 500).unmasked_count < 10
