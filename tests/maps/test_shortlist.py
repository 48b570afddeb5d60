import numpy as np
import pytest

from placer.maps.cgr import unpack_pixels
from placer.maps.shortlist import compute_jaccard_distances
from tests.maps.test_dssim import make_random_images, pack_images


@pytest.mark.parametrize(("k", "count"), [(5, 1100), (9, 40)])
def test_jaccard_distances_are_those_of_the_pixels(k, count):
    images = pack_images(*make_random_images(k, *np.linspace(0, 0.6, count)))
    images.flags.writeable = False
    query = unpack_pixels(images[7])
    expected = [(query ^ unpack_pixels(b)).sum() / (query | unpack_pixels(b)).sum() for b in images]
    assert compute_jaccard_distances(images, images[7]) == pytest.approx(expected)


def test_equal_and_blank_images():
    blank, sparse = pack_images(*make_random_images(5, 0, 0.2))
    images = np.array([sparse, blank, sparse, blank])
    assert compute_jaccard_distances(images, sparse).tolist() == [0, 1, 0, 1]
    assert compute_jaccard_distances(images, blank).tolist() == [1, 0, 1, 0]
