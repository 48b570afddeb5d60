import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.metrics import structural_similarity

from placer.maps import dssim
from placer.maps.cgr import KMER_LENGTHS, compute_cgr, unpack_pixels
from placer.maps.dssim import compute_dssim
from placer.maps.dssim_cache import DssimCache


def compute_skimage_dssim(a, b):
    """scikit-image on float64 images, black on white."""
    a, b = (1.0 - unpack_pixels(image) for image in (a, b))
    options = {"data_range": 1, "gaussian_weights": True, "use_sample_covariance": False}
    return 1 - structural_similarity(a, b, **options)


def pack_images(*images):
    return np.array([np.packbits(image, bitorder="little").view(np.uint64) for image in images])


def make_random_images(k, *densities, seed=0):
    random = np.random.default_rng(seed)
    return [random.random((2**k, 2**k)) < density for density in densities]


def make_edge_case_pairs(k):
    blank, speck, sparse, half, nearly_full, full = make_random_images(
        k, 0, 0.001, 0.05, 0.5, 0.999, 1
    )
    y, x = np.indices(blank.shape)
    clumps = (y % 126 < 31) & (x % 128 < 32)  # as black as a block gets without being dense
    frame = (np.minimum(y, x) == 0) | (np.maximum(y, x) == 2**k - 1)
    return [
        (blank, full),
        (sparse, sparse ^ speck[::-1]),
        (full, nearly_full),
        (half, sparse),
        (clumps, clumps ^ (y == 40)),
        (blank, speck),
        (blank, sparse),
        (full, sparse),
        (half, half.T),
        (nearly_full, nearly_full.T),
        (x < 2**k // 2, (x < 2**k // 2) ^ speck),
        (frame, frame | sparse),
        ((x + y) % 2 == 0, (x + y) % 2 == 1),
    ]


@pytest.mark.parametrize("k", KMER_LENGTHS)
def test_blank_saturated_and_random_images_agree_with_scikit_image(k):
    for pair in make_edge_case_pairs(k)[
        : {10: 6, 11: 3}.get(k)
    ]:  # the oracle is slow on large images
        a, b = pack_images(*pair)
        assert compute_dssim(a[None], b[None])[0, 0] == pytest.approx(
            compute_skimage_dssim(a, b), abs=1e-5
        )


@pytest.mark.parametrize("k", KMER_LENGTHS)
def test_real_genomes_agree_with_scikit_image(k, real_genomes):
    names = "NC_012920", "NC_011137", "NC_016005", "NC_012423"  # two humans, plant, parasite
    images = np.array([compute_cgr(real_genomes[name], k) for name in names])
    table = compute_dssim(images, images)
    for i, j in (0, 1), (0, 2), (2, 3):
        assert table[i, j] == pytest.approx(compute_skimage_dssim(images[i], images[j]), abs=1e-5)


def test_distances_from_the_human_genome(real_genomes):
    expected = {"NC_011137": 0.12216, "NC_013993": 0.21004, "NC_001643": 0.53298}
    expected["NC_016005"] = 0.99626
    images = np.array([compute_cgr(real_genomes[name], 9) for name in ["NC_012920", *expected]])
    assert compute_dssim(images[:1], images[1:])[0] == pytest.approx([*expected.values()], abs=1e-5)


@given(st.integers(5, 8), st.lists(st.floats(0, 1), min_size=2, max_size=7), st.integers(0, 99))
def test_a_pair_has_the_same_bits_in_any_order_and_batch(k, densities, seed):
    images = pack_images(*make_random_images(k, *(density**2 for density in densities), seed=seed))
    table = compute_dssim(images, images)
    assert table.dtype == np.float32
    assert np.array_equal(table, table.T)
    assert not table.diagonal().any()
    assert np.array_equal(compute_dssim(images[-1:], images[::-1])[0], table[-1, ::-1])
    assert np.array_equal(compute_dssim(images, images[1:2])[:, 0], table[1])
    assert table[0, 1] == pytest.approx(compute_skimage_dssim(images[0], images[1]), abs=1e-5)


def test_blocks_whose_hashes_collide_are_still_symmetric():
    images = pack_images(*make_random_images(8, 0.05) * 40) & np.uint64(2**63 - 1)
    images[range(40), range(0, 640, 16)] |= np.uint64(2**63)  # the bit that the hash mixes least
    table = compute_dssim(images, images)
    assert np.array_equal(table, table.T)
    assert np.count_nonzero(table) == 40 * 39


def test_stacks_longer_than_a_tile():
    images = pack_images(*make_random_images(5, *np.linspace(0, 1, dssim.MAX_RESIDENT_IMAGES + 9)))
    rows = [compute_dssim(image[None], images)[0] for image in images[2:]]
    assert np.array_equal(compute_dssim(images[2:], images), rows)


def test_empty_stacks_and_mixed_kmer_lengths():
    small, large = (
        pack_images(*make_random_images(5, 0.1)),
        pack_images(*make_random_images(6, 0.1)),
    )
    assert compute_dssim(small[:0], small).shape == (0, 1)
    assert compute_dssim(small, small[:0]).shape == (1, 0)
    with pytest.raises(ValueError, match="k-mer lengths"):
        compute_dssim(small, large)


def test_memory_maps_share_one_compiled_kernel_with_arrays(tmp_path):
    images = pack_images(*make_random_images(5, 0.1, 0.2))
    np.save(tmp_path / "images.npy", images)
    mapped = np.load(tmp_path / "images.npy", mmap_mode="r")
    assert np.array_equal(compute_dssim(mapped, images), compute_dssim(images, mapped))
    assert images.flags.writeable
    assert len(dssim._add_losses.dispatcher.signatures) == 1


def test_a_processor_without_vector_extensions_gives_the_same_distances(tmp_path):
    images = pack_images(*(image for pair in make_edge_case_pairs(8) for image in pair))
    np.save(tmp_path / "images.npy", images)
    program = (
        "import numpy as np; from placer.maps.dssim import compute_dssim;"
        "images = np.load('images.npy'); np.save('table.npy', compute_dssim(images, images))"
    )
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, env=os.environ | generic, check=True
    )
    assert np.load(tmp_path / "table.npy") == pytest.approx(compute_dssim(images, images), abs=1e-5)


@pytest.mark.parametrize("first_count", [1, 3])
def test_a_mask_selects_pairs_and_leaves_their_values_unchanged(first_count):
    images = pack_images(*make_random_images(5, 0.1, 0.2, 0.3, 0.4, 0.5))
    first, second = images[:first_count], images[first_count:]
    mask = np.arange(len(first) * len(second)).reshape(len(first), -1) % 3 > 0
    assert np.array_equal(compute_dssim(first, second, mask), compute_dssim(first, second) * mask)


def test_the_cache_gives_exact_matrices_and_computes_each_image_once():
    images = pack_images(*make_random_images(5, 0.1, 0.2, 0.3, 0.4, 0.5))
    requested_rows = []

    def get_images(rows):
        requested_rows.extend(rows)
        return images[rows]

    cache = DssimCache(get_images, 5)
    for rows in [0, 2, 3], [1, 2, 3, 4], [0, 1, 2, 3, 4], [4]:
        assert np.array_equal(cache.get_matrix(rows), compute_dssim(images[rows], images[rows]))
    assert sorted(requested_rows) == [0, 1, 2, 3, 4]
