"""Browser tests of the map page. ``open_page`` fails on any external request or error."""

from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from placer.report.map_files import write_map
from placer.workflows.map import make_map
from tests.report.pages import get_path_data, get_point_pixel, is_within, wait_for_redraw

DUPLICATE_QUERY_POINT = 26


def test_points_are_selected_measured_and_deselected(
    open_page, map_path, reference, batch, unsafe_name
):
    page = open_page(map_path)
    titles = page.locator("#selected h3")
    page.mouse.click(*get_point_pixel(page, DUPLICATE_QUERY_POINT))
    expect(titles).to_have_text(["twin"])
    expect(page.locator("#selected img")).to_be_visible()
    page.fill("#search", "NC_000002")
    page.click("#search-results button")
    expect(titles).to_have_text([unsafe_name, "twin"])
    expect(page.locator("#distance")).to_contain_text(f"DSSIM {reference.matrix[1, 20]:.3f}")
    stored = page.evaluate("Promise.all([...Array(23).keys()].map((p) => readStoredDssim(p, 23)))")
    assert stored == pytest.approx(np.array(reference.matrix[23, :23]), abs=0.00051)

    page.click("[title=Deselect]")
    expect(titles).to_have_text(["twin"])
    page.mouse.click(*get_point_pixel(page, DUPLICATE_QUERY_POINT))
    expect(titles).to_have_count(0)
    assert get_path_data(page, "#map .selected") == "" and page.evaluate("window.ran") is None


def test_a_search_puts_exact_names_first_and_brings_them_into_view(open_page, map_path):
    page = open_page(map_path)
    result_buttons = page.locator("#search-results button")
    page.fill("#search", "Homo_sapiens")
    expect(result_buttons).to_have_text(["twin"])
    page.fill("#search", "sula")
    expect(page.locator("#search-results b")).to_contain_text("5 found and highlighted")
    names = [name.split()[0] for name in result_buttons.all_inner_texts()]
    assert names == [*["Sula"] * 4, "plain", *["Papasula"] * 4]

    axes, points = get_path_data(page, "#map .axes path"), get_path_data(page, "#map .points path")
    page.click("#map .legend >> text=Ficus")
    remaining_points = get_path_data(page, "#map .points path")
    assert (
        set(remaining_points.split("M")) < set(points.split("M"))
        and get_path_data(page, "#map .axes path") == axes
    )

    page.mouse.move(*get_point_pixel(page, 0))
    for _ in range(8):
        page.mouse.wheel(0, -120)
    page.fill("#search", "NC_000017")
    expect(result_buttons).to_have_count(1)
    assert get_path_data(page, "#map .rings path") == ""
    result_buttons.click()
    wait_for_redraw(page)
    assert is_within(page.locator("#map .selected"), page.locator("#map > svg"))
    expect(page.locator("#map .legend [aria-pressed=false]")).to_have_count(0)


def test_3d_labels_its_queries_and_keeps_its_view(open_page, map_path):
    page = open_page(map_path)
    page.click("#view-3d")
    expect(page.locator("#map .axes")).to_contain_text("Axis 3")
    expect(page.locator("#map .labels")).to_contain_text("twin")
    expect(page.locator("#map .legend")).to_contain_text("queries (3)")
    before = get_path_data(page, "#map .points path")
    x, y = get_point_pixel(page, 0)
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + 60, y + 20, steps=3)
    page.mouse.up()
    rotated = get_path_data(page, "#map .points path")
    page.fill("#search", "Ficus")
    page.click("#search-results button")
    expect(page.locator("#selected h3")).to_have_count(1)
    assert before != rotated == get_path_data(page, "#map .points path")


def test_the_keyboard_zooms_pans_selects_and_rotates(open_page, map_path):
    page = open_page(map_path)
    svg = page.locator("#map > svg")

    def press_keys(*keys):
        for key in keys:
            svg.press(key)
        return get_path_data(page, "#map .points path")

    assert press_keys(*"++++++") != ""
    page.fill("#search", "NC_000009")
    page.press("#search", "Enter")
    press_keys(*"++")
    assert is_within(page.locator("#map .selected"), svg)
    x, y = get_point_pixel(page, 8)
    press_keys("ArrowLeft", "ArrowUp")
    assert get_point_pixel(page, 8) == pytest.approx([x + 30, y + 30], abs=0.1)
    press_keys("Escape")
    expect(page.locator("#selected h3")).to_have_count(0)
    press_keys("Enter")
    expect(page.locator("#selected h3")).to_have_count(1)
    page.press("#view-3d", "Enter")
    assert press_keys("0") != press_keys("ArrowRight")


def test_the_current_view_is_saved_in_light_colours_from_a_dark_page(
    open_page, map_path, reference
):
    page = open_page(map_path, color_scheme="dark")
    background = page.evaluate("getComputedStyle(document.body).backgroundColor")
    text_colour = page.locator("#map .axes text").last.evaluate(
        "(text) => getComputedStyle(text).fill"
    )
    assert (background, text_colour) == ("rgb(16, 21, 27)", "rgb(228, 233, 239)")
    page.click("[title='Zoom in']")
    points = get_path_data(page, "#map .points path")
    with page.expect_download() as saved:
        page.click("[title='Save as SVG']")
    root = ElementTree.parse(saved.value.path()).getroot()
    assert "".join(path.get("d") for path in root.find(".//*[@class='points']")) == points
    legend = page.locator("#map .legend button").all_inner_texts()
    assert {page.inner_text("h1"), *legend} <= {text.strip() for text in root.itertext()}
    with page.expect_download() as saved:
        page.click("[title='Save as PNG']")
    image = Image.open(saved.value.path()).convert("RGB")
    assert image.width == 3 * int(root.get("width")) and image.getpixel((0, 0)) == (255,) * 3
    assert (np.asarray(image) == (0x1B, 0x24, 0x30)).all(axis=2).sum() > 1000


def test_a_printed_map_has_its_axes_legend_and_queries(open_page, read_pdf, map_path):
    (pdf_page,) = read_pdf(open_page(map_path).pdf(format="A4"))
    assert (
        "Axis 1" in pdf_page.text and "Axis 2" in pdf_page.text and "queries (3)" in pdf_page.text
    )
    assert pdf_page.count_starred_labels("plain") and pdf_page.count_starred_labels(
        "twin"
    )  # at opposite ends of the first axis


def test_on_a_phone_a_swipe_scrolls_a_pinch_zooms_and_the_card_is_visible(open_page, map_path):
    page = open_page(map_path, is_mobile=True)
    page.set_viewport_size({"width": 390, "height": 560})
    cdp_session = page.context.new_cdp_session(page)

    def dispatch_touch(*fingers):
        for step, kind in enumerate(["touchStart", *["touchMove"] * 5]):
            touch_points = [{"x": x + step * dx, "y": y + step * dy} for x, y, dx, dy in fingers]
            cdp_session.send(
                "Input.dispatchTouchEvent", {"type": kind, "touchPoints": touch_points}
            )
        cdp_session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    page.touchscreen.tap(*get_point_pixel(page, DUPLICATE_QUERY_POINT))
    assert is_within(page.locator("#selected h3"), {"x": 0, "y": 0, "width": 390, "height": 560})
    page.tap("[title=Deselect]")
    page.evaluate("scrollTo(0, 0)")
    before = get_path_data(page, "#map .points path")
    dispatch_touch((200, 450, 1, -20))
    page.wait_for_function("() => scrollY > 0")
    assert get_path_data(page, "#map .points path") == before
    dispatch_touch((180, 330, -12, 0), (220, 330, 12, 0))
    assert page.evaluate("view.zoom") > 2
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_a_light_map_reports_that_it_has_no_distances(open_page, reference, tmp_path):
    write_map(make_map(reference), tmp_path / "map.html", light=True)
    page = open_page(tmp_path / "map.html")
    page.fill("#search", "ficus")
    page.click("#search-results button >> nth=0")
    page.click("#search-results button >> nth=1")
    expect(page.locator("#distance")).to_contain_text("does not hold their DSSIM")
