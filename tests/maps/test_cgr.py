import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from placer.errors import UsageError
from placer.maps.cgr import KMER_LENGTHS, compute_cgr, unpack_pixels

CORNERS = {"A": (0, 0), "C": (0, 1), "G": (1, 1), "T": (1, 0)}


def play_chaos_game(text, k):
    """Play the chaos game for each k-mer from the centre of the unit square, with y upwards."""
    image = np.zeros((2**k, 2**k), bool)
    for start in range(len(text) - k + 1):
        kmer = text[start : start + k]
        if set(kmer) <= CORNERS.keys():
            x = y = 0.5
            for base in kmer:
                x, y = (x + CORNERS[base][0]) / 2, (y + CORNERS[base][1]) / 2
            image[int((1 - y) * 2**k), int(x * 2**k)] = True
    return image


@given(st.lists(st.sampled_from("ACGT" * 10 + "NR|"), min_size=30), st.sampled_from(KMER_LENGTHS))
def test_the_image_is_the_chaos_game(bases, k):
    text = "".join(bases)
    assert np.array_equal(unpack_pixels(compute_cgr(text.encode(), k)), play_chaos_game(text, k))


@pytest.mark.parametrize(
    ("base", "pixel"), [("A", (31, 0)), ("C", (0, 0)), ("G", (0, 31)), ("T", (31, 31))]
)
def test_each_base_has_its_corner(base, pixel):
    assert np.argwhere(unpack_pixels(compute_cgr(base.encode() * 5, 5))).tolist() == [list(pixel)]


@pytest.mark.parametrize("sequence", [b"", b"ACGT", b"ACGTNACGT", b"ACGT|ACGT"])
def test_no_kmer_spans_a_gap(sequence):
    assert not compute_cgr(sequence, 5).any()


@pytest.mark.parametrize("k", [4, 12])
def test_other_kmer_lengths_are_rejected(k):
    with pytest.raises(UsageError, match="from 5 to 11"):
        compute_cgr(b"ACGT" * 9, k)


def test_the_human_image_is_the_authors(shared_data, real_genomes):
    published = np.asarray(Image.open(shared_data / "paper" / "NC_012920.cgr.png")) == 0
    human = real_genomes["NC_012920"]
    assert np.array_equal(unpack_pixels(compute_cgr(human.replace(b"N", b""), 9)), published)
    assert (
        unpack_pixels(compute_cgr(human, 9)) != published
    ).sum() == 6  # the k-mers that span its one N
