import csv
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.figure import Figure

from placer.errors import InputError, UsageError
from placer.maps import colours
from placer.report.map_files import write_map
from placer.sequence.records import Taxon
from placer.workflows.build import build_db
from placer.workflows.map import make_map


def count_legend_points(colouring):
    return {group.name: len(group.points) for group in colouring.groups}


def test_subset_map_is_mds_of_submatrix(reference):
    distance_map = make_map(reference, taxa=["sulidae"], ids=["NC_000020"])
    assert distance_map.rows == [*range(12), 19]
    centring = np.eye(13) - 1 / 13
    squares = reference.matrix[np.ix_(distance_map.rows, distance_map.rows)].astype(float) ** 2
    vectors = np.linalg.eigh(-0.5 * centring @ squares @ centring)[1]
    for axis in range(3):
        correlation = np.corrcoef(vectors[:, -1 - axis], distance_map.layout.coordinates[:, axis])[
            0, 1
        ]
        assert abs(correlation) == pytest.approx(1)


@pytest.mark.parametrize("taxa", [[], ["Moraceae"]])
def test_copy_of_reference_projects_to_its_coordinates(reference, make_placement, taxa):
    distance_map = make_map(reference, taxa=taxa, placements=[make_placement(17, rate=0)])
    expected = distance_map.layout.coordinates[distance_map.rows.index(17)]
    assert distance_map.queries[0].point == pytest.approx(expected, abs=1e-5)


def test_partial_and_failed_queries_are_omitted_with_warning(reference, batch, unsafe_name, caplog):
    distance_map = make_map(reference, taxa=["Aves"], placements=batch)
    assert [query.placement.query for query in distance_map.queries] == [
        "plain",
        unsafe_name,
        "noise",
    ]
    assert "piece is not drawn" in caplog.text and "empty is not drawn" in caplog.text


@pytest.mark.parametrize(
    "selection", [{"taxa": ["Sula"]}, {"ids": [f"NC_00000{n}" for n in "567"]}]
)
def test_clade_map_excludes_queries_of_other_taxa(reference, make_placement, caplog, selection):
    def truncate_lineage(placement):
        return replace(placement, lineage=placement.lineage[:2])

    queries = [
        make_placement(7, "inside"),
        truncate_lineage(make_placement(4, "vague")),
        make_placement(8, "cousin", top=24),
    ]
    queries += [
        truncate_lineage(make_placement(8, "vague cousin", top=4)),
        truncate_lineage(make_placement(8, "doubtful", top=24)),
    ]
    distance_map = make_map(reference, placements=queries, **selection)
    assert [query.placement.query for query in distance_map.queries] == [
        "inside",
        "vague",
        "doubtful",
    ]
    assert caplog.messages == [
        "cousin is not drawn. It is called the genus Papasula, outside this map.",
        "vague cousin is not drawn. Its nearest relative, Papasula alba, is outside it.",
        "doubtful may not belong on this map. Its nearest relative, Papasula alba, is outside it.",
    ]


def test_clade_map_does_not_require_stored_map(
    reference, unmapped_reference, make_placement, monkeypatch
):
    query = make_placement(4)
    expected = make_map(reference, taxa=["Aves"], placements=[query])
    query = replace(query, map=None, database=unmapped_reference.version)
    actual = make_map(unmapped_reference, taxa=["Aves"], placements=[query])
    assert actual.layout.coordinates == pytest.approx(expected.layout.coordinates)
    assert actual.queries[0].point == pytest.approx(expected.queries[0].point)
    monkeypatch.setattr("placer.workflows.map.MAX_ON_DEMAND_GENOMES", 20)
    with pytest.raises(UsageError, match="build-map"):
        make_map(unmapped_reference)


def test_table_colours_queries_and_reports_unmatched_rows(reference, batch, tmp_path, caplog):
    rows = ["id,host", "NC_000001,gull", "plain,gull", "NC_000020,fig", "NC_00001,x", "piece,y"]
    (tmp_path / "t.csv").write_text("\n".join(rows))
    options = {"table": tmp_path / "t.csv", "placements": batch}
    distance_map = make_map(reference, taxa=["Aves"], colour_by="host", **options)
    assert [group.points for group in distance_map.colouring.groups] == [[0, 12], [*range(1, 12)]]
    assert "match no genome or query: 1 ('NC_00001')" in caplog.text
    assert ": 11 ('NC_000002.1'" in caplog.text
    with pytest.raises(InputError, match=r"Did you mean '?host"):
        make_map(reference, colour_by="hots", **options)


@pytest.mark.parametrize(
    ("cells", "names"),
    [
        ([str(n * 7) for n in range(36)], [f"{n} to <{n + 50}" for n in range(0, 250, 50)]),
        (["10", "9", "-1,5", "10.0", None], ["-1.5", "9", "10", "no x"]),
        (["1,200", "950", "3"], ["3", "950", "1200"]),
    ],
)
def test_numeric_column_uses_colour_scale(cells, names):
    groups = colours.colour_by_column("x", cells).groups
    assert [group.name for group in groups] == names
    steps = [colours.NUMERIC_SCALE.index(g.colour) for g in groups if g.colour != colours.GREY]
    assert steps == sorted(set(steps)) and (steps[0], steps[-1]) == (
        0,
        len(colours.NUMERIC_SCALE) - 1,
    )


def test_zero_padded_codes_are_categorical():
    assert colours.colour_by_column("x", ["007", "8", "9"]).groups[0].colour in colours.COLOURS


def test_labels_of_nearby_queries_do_not_overlap(reference, make_placement, tmp_path, monkeypatch):
    boxes = {}
    save = Figure.savefig

    def save_and_measure(figure, *arguments, **options):
        save(figure, *arguments, **options)
        boxes.update({text.get_text(): text.get_window_extent() for text in figure.axes[0].texts})

    monkeypatch.setattr(Figure, "savefig", save_and_measure)
    queries = [replace(make_placement(4), query=f"OQ{n:06}.1") for n in range(36)]
    write_map(make_map(reference, placements=queries), tmp_path / "map.png")
    labels = [boxes[query.query] for query in queries]
    assert all(box.count_overlaps(labels) == 1 for box in labels)


def test_homonyms_are_distinct_taxa(reference):
    with pytest.raises(UsageError, match='"Metazoa;Morus" or "Viridiplantae;Morus"'):
        make_map(reference, taxa=["Morus"])
    assert make_map(reference, taxa=["Viridiplantae;Morus"]).rows == [12, 13, 14, 15]
    groups = count_legend_points(make_map(reference, colour_by="Genus").colouring)
    assert groups["Sulidae > Morus"] == groups["Moraceae > Morus"] == groups["Ficus"] == 4


def test_taxon_labelled_by_several_sources_is_merged(reference, tmp_path):
    full = "Eukaryota\tAves\tSulidae\tSula\tEukaryota; Vertebrata; Aves; Sulidae; Sula"
    labels = [full, full, "\tAves\tSulidae\tSula\t", "\t\t\t\tVertebrata; Aves; Sulidae"]
    labels.append("Eukaryota\tInsecta\tApidae\tApis\t")
    rows = [f"g{row}\t{label}" for row, label in enumerate(labels)]
    (tmp_path / "t.tsv").write_text("\n".join(["id\tdomain\tclass\tfamily\tgenus\tlineage", *rows]))
    records = [f">g{row}\n{reference.sequence(row).decode()}\n" for row in range(5)]
    (tmp_path / "g.fasta").write_text("".join(records))
    build_db([tmp_path / "g.fasta"], tmp_path / "db", taxonomy=tmp_path / "t.tsv", k=6)
    for taxon in ("Sulidae", "Vertebrata"):
        assert make_map(tmp_path / "db", taxa=[taxon]).rows == [0, 1, 2, 3]
    colouring = make_map(tmp_path / "db", colour_by="family").colouring
    assert count_legend_points(colouring) == {"Sulidae": 4, "Apidae": 1}


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"taxa": ["Sulidea"]}, UsageError, "Did you mean Sulidae"),
        ({"taxa": ["Sula alba"]}, UsageError, "at least 3 genomes"),
        ({"ids": []}, UsageError, "would have 0"),
        ({"ids": ["x"]}, InputError, "look like 'NC_000001.1'"),
        ({"colour_by": "host"}, UsageError, "--table"),
        ({"colour_by": "famly"}, UsageError, "Did you mean family"),
        ({"table": "hosts.csv"}, UsageError, "--colour-by"),
    ],
)
def test_error_message_suggests_fix(reference, options, error, message):
    with pytest.raises(error, match=message):
        make_map(reference, **options)


def test_requested_taxa_form_legend(reference):
    distance_map = make_map(reference, taxa=["Sula", "Aves", "Ficus"])
    assert count_legend_points(distance_map.colouring) == {"Aves": 8, "Ficus": 4, "Sula": 4}


def test_automatic_legend_partitions_points_with_or_without_ranks(reference):
    assert make_map(reference, taxa=["Aves"]).colouring.title == "genus"
    unranked = [(Taxon(None, "Life"), Taxon(None, name)) for name in "AABBC"]
    assert count_legend_points(colours.colour_by_best_rank(unranked)) == {"A": 2, "B": 2, "C": 1}
    assert [group.points for group in colours.colour_by_best_rank([(), ()]).groups] == [[0, 1]]


def test_legend_groups_have_unique_markers():
    groups = colours.colour_by_category("site", [f"site {n}" for n in range(50)]).groups
    assert len({(group.colour, group.shape) for group in groups}) == len(groups) == 37
    assert (groups[-1].name, len(groups[-1].points)) == ("other", 14)


def test_svg_reports_stress_and_escapes_labels(reference, batch, unsafe_name, tmp_path):
    (tmp_path / "hosts.csv").write_text("id,Host\nNC_000001,_$a$<b>\nNC_000002,_$a$<b>\n")
    distance_map = make_map(
        reference, colour_by="host", table=tmp_path / "hosts.csv", placements=batch
    )
    write_map(distance_map, tmp_path / "map.svg")
    texts = [node.text or "" for node in ElementTree.parse(tmp_path / "map.svg").iter()]
    assert {"_$a$<b> (2)", "no host (22)", "plain"} <= set(texts)
    assert any(text.startswith(unsafe_name[:40]) for text in texts)
    assert any(f"Stress-1 {reference.map.stress:.3f}" in text for text in texts)
    assert f"Axis 1 ({reference.map.variance_explained[0]:.1%})" in texts


@pytest.mark.filterwarnings("error")
def test_missing_glyphs_log_one_warning(reference, tmp_path, caplog):
    distance_map = make_map(reference, title="海龟")
    write_map(distance_map, tmp_path / "map.svg")
    assert "海龟" in (tmp_path / "map.svg").read_text(encoding="utf-8") and not caplog.text
    write_map(distance_map, tmp_path / "map.pdf")
    assert caplog.text.count("The font lacks some characters") == 1


def test_tsv_contains_coordinates_and_stress(reference, batch, unsafe_name, tmp_path):
    write_map(make_map(reference, placements=batch[:2]), tmp_path / "map.tsv")
    with (tmp_path / "map.tsv").open(encoding="utf-8") as stream:
        rows = list(csv.DictReader(stream, delimiter="\t"))
    positions = np.array([[float(row[axis]) for axis in "xyz"] for row in rows])
    expected = np.vstack([reference.map.coordinates, batch[0].map, batch[1].map])
    assert positions == pytest.approx(expected, abs=1e-6)
    assert (rows[-1]["id"], rows[-1]["kind"]) == (f"'{unsafe_name}", "query")
    assert float(rows[0]["stress_1"]) == pytest.approx(reference.map.stress, abs=1e-6)
