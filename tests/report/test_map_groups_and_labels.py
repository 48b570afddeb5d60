"""Browser tests of the map page's hidden groups, labels, cards and saved figures."""

import csv
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from placer.report.map_files import write_map
from placer.workflows.map import make_map
from tests.report.pages import get_point_pixel, is_within, wait_for_redraw

LONG_LABEL = "MUSEUM_2019_WING_007"


@pytest.fixture(scope="module")
def host_map_path(reference, make_placement, tmp_path_factory):
    """A map coloured by a table's hosts, with a TSV beside it. Points 24 and 25 are queries."""
    directory = tmp_path_factory.mktemp("hosts")
    rows = [f"{id},{'gull' if row < 12 else 'tern'}" for row, id in enumerate(reference.ids)]
    table = directory / "hosts.csv"
    table.write_text("\n".join(["id,host", *rows, f"{LONG_LABEL},gull", "second,puffin"]))
    placements = [make_placement(4, LONG_LABEL), make_placement(16, "second")]
    chart = make_map(reference, colour_by="host", table=table, placements=placements)
    for name in ("map.html", "map.tsv"):
        write_map(chart, directory / name)
    return directory / "map.html"


def save_figure(page, format):
    """Return the path of the map, saved in ``format``."""
    wait_for_redraw(page)
    with page.expect_download() as download:
        page.click(f"[title='Save as {format}']")
    return download.value.path()


def read_saved_texts(page):
    root = ElementTree.parse(save_figure(page, "SVG")).getroot()
    return {text.strip() for text in root.itertext()}


def test_a_hidden_group_hides_its_queries(open_page, host_map_path):
    page = open_page(host_map_path)
    page.click("#map .legend >> text=gull")
    expect(page.locator("#map > svg .star")).to_have_count(1)
    expect(page.locator("#map .legend [aria-pressed=false]")).to_be_focused()
    texts = read_saved_texts(page)
    assert {"second", "puffin (1)", "queries (1)"} <= texts
    assert not {LONG_LABEL, "gull (13)"} & texts
    page.press("#map .legend [aria-pressed=false]", "Enter")
    expect(page.locator("#map > svg .star")).to_have_count(2)


def test_a_search_finds_a_query_by_value_and_counts_hidden_points_separately(
    open_page, host_map_path
):
    page = open_page(host_map_path)
    summary = page.locator("#search-results b")
    page.fill("#search", "puffin")
    expect(page.locator("#search-results button")).to_have_text(["second"])
    page.fill("#search", "Morus")
    expect(summary).to_have_text("8 found and highlighted:")
    page.click("#map .legend >> text=tern")
    expect(summary).to_have_text("4 found and highlighted, 4 in hidden groups:")
    page.press("#search", "Enter")
    expect(summary).to_have_text("8 found and highlighted:")


def test_a_zoomed_3d_view_is_saved_without_axes_in_its_legend(open_page, host_map_path):
    page = open_page(host_map_path)
    page.click("#view-3d")
    images = []
    for zoom in (1, 2.5):
        page.evaluate("(zoom) => view.updateState({zoom})", zoom)
        images.append(np.asarray(Image.open(save_figure(page, "PNG"))))
    title_rows, legend_rows = slice(3 * 36), slice(-3 * 50, None)
    assert (images[0] != images[1]).any()
    for rows in (title_rows, legend_rows):
        assert (images[0][rows] == images[1][rows]).all()


def test_a_phone_labels_a_long_name_at_the_centre(open_page, host_map_path):
    page = open_page(host_map_path, is_mobile=True)
    page.evaluate("view.updateState({zoom: 2, centre: view.points[24]})")
    assert LONG_LABEL in read_saved_texts(page)
    assert is_within(page.locator("#map .labels text", has_text=LONG_LABEL), page.locator("#map"))


def test_on_a_phone_the_card_leaves_the_found_point_visible(open_page, host_map_path, reference):
    page = open_page(host_map_path, is_mobile=True)
    page.set_viewport_size({"width": 390, "height": 600})
    lowest_row = int(reference.map.coordinates[:, 1].argmin())
    page.fill("#search", reference.ids[lowest_row])
    page.press("#search", "Enter")
    expect(page.locator("#selected h3")).to_have_count(1)
    wait_for_redraw(page)
    uncovered = {"x": 0, "y": 0, "width": 390}
    uncovered["height"] = page.locator("#selected").bounding_box()["y"]
    assert is_within(page.locator("#map .selected"), uncovered)


def test_a_query_label_covers_no_relative(open_page, report_path):
    page = open_page(report_path)
    count_covered_points = """(view) => {
        const {x, y, width, height} = view.svg.querySelector('.labels rect').getBBox();
        const box = {x: x - 4, y: y - 4, width: width + 8, height: height + 8};
        return view.points.map((_, point) => view.projectPoint(point))
            .filter(([x, y]) => hasOverlap({x, y, width: 0, height: 0}, box)).length;
    }"""
    counts = page.evaluate(
        f"""() => [0, 1, 2, 7, 18].flatMap((index) => {{
            showQuery(index);
            return [figures.clade, figures.whole].flatMap((view) => [1, 3, 9].map((zoom) => {{
                Object.assign(view, {{zoom, centre: view.points.at(-1)}}).draw();
                return ({count_covered_points})(view);
            }}));
        }})"""
    )
    assert counts == [0] * 30


def test_cards_show_the_coordinates_of_the_tsv(open_page, host_map_path):
    with host_map_path.with_suffix(".tsv").open(encoding="utf-8") as stream:
        rows = list(csv.DictReader(stream, delimiter="\t"))
    texts = open_page(host_map_path).evaluate(
        "view.points.map((_, point) => createPointCard(point).querySelector('.position').innerText)"
    )
    displayed = [list(map(float, text.removeprefix("At ").split(", "))) for text in texts]
    assert displayed == [[float(row[axis]) for axis in "xyz"] for row in rows]


def compute_luminance(css_colour):
    """Return the WCAG relative luminance of ``css_colour``, given as ``rgb(r, g, b)``."""
    channels = np.array(re.findall(r"\d+", css_colour), float) / 255
    linear = np.where(channels <= 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4)
    return linear @ (0.2126, 0.7152, 0.0722)


def test_a_numeric_scale_contrasts_with_a_dark_page(open_page, reference, tmp_path):
    rows = [f"{id},{row % 9}" for row, id in enumerate(reference.ids)]
    (tmp_path / "t.csv").write_text("\n".join(["id,depth", *rows]))
    write_map(make_map(reference, colour_by="depth", table=tmp_path / "t.csv"), tmp_path / "m.html")
    page = open_page(tmp_path / "m.html", color_scheme="dark")
    background = page.locator(".chart").evaluate("(card) => getComputedStyle(card).backgroundColor")
    fills = page.locator("#map .points path").evaluate_all(
        "(paths) => paths.map((path) => getComputedStyle(path).fill)"
    )
    assert len(set(fills)) == 9
    darkest = min(map(compute_luminance, fills))
    assert (darkest + 0.05) / (compute_luminance(background) + 0.05) >= 4


def test_closing_a_card_moves_the_focus_to_the_map(open_page, host_map_path):
    page = open_page(host_map_path)
    page.mouse.click(*get_point_pixel(page, 25))
    page.press("[title=Deselect]", "Enter")
    expect(page.locator("#selected h3")).to_have_count(0)
    expect(page.locator("#map > svg")).to_be_focused()
