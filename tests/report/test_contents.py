"""The data that a report includes and excludes."""

import base64
import io
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from PIL import Image

from placer import Genome, Placement, build_db, open_reference, place, write_report
from placer.maps.cgr import compute_cgr, unpack_pixels
from placer.report.page import encode_cgr_png
from placer.workflows import query_context
from placer.workflows.query_context import QueryContext
from tests.report.pages import read_embedded_json


def build_subset_reference(reference, directory, row_count, base_count=None):
    """Return a database of the first ``base_count`` bases of the first ``row_count`` rows."""
    records = [
        f">{reference.ids[row]}\n{reference.sequence(row)[:base_count].decode()}\n"
        for row in range(row_count)
    ]
    (directory / "part.fasta").write_text("".join(records))
    table = reference.path.with_name("all.tsv")
    build_db(directory / "part.fasta", directory / "db", taxonomy=table, k=reference.k)
    return open_reference(directory / "db")


def test_a_report_is_small_and_holds_no_sequence(report_path, batch):
    assert report_path.stat().st_size < 400_000
    assert batch[0].sequence[:30] not in report_path.read_bytes()


def test_a_report_omits_directories_and_undisplayed_references(make_placement, reference, tmp_path):
    source = "/home/me/secret/{}/contigs.fasta"
    missing_path = source.format("lost")
    queries = [
        make_placement(4, source=source.format(directory)) for directory in ("patient1", "patient2")
    ]
    queries.append(
        Placement(
            missing_path,
            missing_path,
            1,
            reference.version,
            "failed",
            f"{missing_path} is not there.",
        )
    )
    mates = ["/Smith, secret/a_R1.fq.gz", "/Smith, secret/a_R2.fq.gz"]
    queries.append(replace(queries[2], query="a", source=" + ".join(mates), verdict=mates[0]))
    write_report(queries, tmp_path / "r.html", reference)
    text = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert not [
        word for word in ("Smith", "secret", "/home/me", "Ficus", "Maclura") if word in text
    ]
    data = read_embedded_json(tmp_path / "r.html")
    assert [id for id in reference.ids if id in text] == list(reference.ids)[:13]
    tree = data["queries"][0]["tree"]
    assert tree["hasOutgroup"] and reference.ids[12] in tree["names"][-1]  # displayed only there
    assert "a_R1.fq.gz + a_R2.fq.gz" in text
    assert "patient1" in text and "patient2" in text  # they tell two contigs.fasta apart
    assert len({query["label"] for query in data["queries"]}) == 4
    assert (
        len(data["wholeMap"]["coordinates"][0]) == 24
        and "contigs.fasta" in data["queries"][0]["facts"]
    )


def test_a_very_large_report_leaves_out_only_the_images(batch, reference, tmp_path, monkeypatch):
    path = tmp_path / "report.html"
    write_report(batch, path, reference)
    data = read_embedded_json(path)
    assert len(read_embedded_json(path, "bulk")["queries"]) == 4
    monkeypatch.setattr("placer.report.html.MAX_QUERIES_WITH_IMAGES", 3)
    write_report(batch, path, reference)
    assert read_embedded_json(path) == data | {"queriesWithImages": []}
    assert read_embedded_json(path, "bulk") == {"queries": {}, "genomes": {}}


def test_without_a_map_only_the_position_on_it_is_missing(
    reference, unmapped_reference, make_placement, tmp_path
):
    query = Genome("q", make_placement(4).sequence)
    write_report(place(query, reference), tmp_path / "with.html", reference)
    write_report(place(query, unmapped_reference), tmp_path / "without.html", unmapped_reference)
    mapped, data = (
        read_embedded_json(tmp_path / "with.html"),
        read_embedded_json(tmp_path / "without.html"),
    )
    (unmapped_query,), (mapped_query,) = data["queries"], mapped["queries"]
    assert (
        data["wholeMap"] is None and unmapped_query["position"] is None and mapped_query["position"]
    )
    assert data["clades"] == mapped["clades"] and unmapped_query["clade"] == mapped_query["clade"]
    assert (
        unmapped_query["tree"]
        and unmapped_query["distributions"][:2] == mapped_query["distributions"][:2]
    )


def test_a_library_of_barcodes_gets_no_dssim_image_or_map(reference, tmp_path):
    barcodes = build_subset_reference(reference, tmp_path, 24, 600)
    write_report(place(barcodes.genome(4), barcodes), tmp_path / "r.html", barcodes)
    data = read_embedded_json(tmp_path / "r.html")
    assert (data["wholeMap"], data["clades"], data["queriesWithImages"]) == (None, [], [])
    (query,) = data["queries"]
    assert query["relatives"] and not query["distributions"]
    assert len(query["tree"]["names"]) >= len(query["relatives"])


def test_distance_percentiles_use_pairs_whose_lca_is_at_the_rank(reference, make_placement):
    species, genus, family = QueryContext(reference).get_distance_distributions(make_placement(0))
    for distribution, size, child_size in ((species, 2, 1), (genus, 4, 2), (family, 12, 4)):
        pairs = [
            (a, b) for a, b in combinations(range(size), 2) if a // child_size != b // child_size
        ]
        expected = np.percentile([reference.matrix[pair] for pair in pairs], [5, 25, 50, 75, 95])
        assert distribution.count == len(pairs)
        assert distribution.percentiles == pytest.approx(expected, abs=1e-4)
    assert (species.taxon, genus.taxon, family.taxon) == ("Morus alba", "Morus", "Sulidae")


def test_a_species_with_one_genome_uses_the_distances_of_other_species(
    reference, make_placement, tmp_path
):
    species = QueryContext(
        build_subset_reference(reference, tmp_path, 23)
    ).get_distance_distributions(make_placement(22, rate=0))[0]
    others = [reference.matrix[row, row + 1] for row in range(0, 22, 2)]
    assert (species.taxon, species.count) == (None, 11)
    assert species.percentiles[2] == pytest.approx(np.median(others), abs=1e-4)


def test_a_query_gets_its_narrowest_clade_that_fills_a_map(reference, batch, monkeypatch):
    def summarize_maps():
        clade_maps = QueryContext(reference).build_clade_maps(batch)
        return [
            (distance_map.title, distance_map.rows, query_indices)
            for distance_map, query_indices in clade_maps
        ]

    assert summarize_maps() == [
        ("Sulidae", [*range(12)], [0, 1]),
        ("Moraceae", [*range(12, 24)], [2]),
    ]
    monkeypatch.setattr(query_context, "MAX_CLADE_MAP_GENOMES", 7)
    title, rows, _ = summarize_maps()[0]
    assert title == "Sulidae: 7 of its 12 genomes" and len(rows) == 7
    assert {4, 5} <= set(rows) and {row // 2 for row in rows} == set(range(6))


def decode_greyscale_png(png):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(png))).convert("L"))


def test_cgr_png_is_black_on_white(reference):
    (image,) = reference.get_images([0])
    assert np.array_equal(decode_greyscale_png(encode_cgr_png(image)) == 0, unpack_pixels(image))
    reduced = decode_greyscale_png(encode_cgr_png(compute_cgr(b"A" * 20, 9), 64))
    assert reduced.shape == (64, 64)
    assert np.argwhere(reduced < 255).tolist() == [[63, 0]]
