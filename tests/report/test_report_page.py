"""Browser tests of the report. ``open_page`` fails on any external request or error."""

from dataclasses import replace
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from placer import __version__
from placer.classify.results import Call, ReadSupport, SpeciesMatch
from placer.maps.cgr import compute_cgr, unpack_pixels
from placer.report.html import write_report
from tests.report.pages import get_path_data, get_point_pixel, is_within

HEADINGS = [
    "Query",
    "Status",
    "Call",
    "Rank",
    "Confidence",
    "Nearest",
    "Identity",
    "DSSIM",
    "Length",
]


def get_panel_titles(page):
    return page.locator("#query h3:visible").all_inner_texts()


def locate_query_cells(page):
    return page.locator("#listing td.id")


def test_each_kind_of_query_gets_the_panels_that_apply(open_page, report_path, batch, reference):
    page = open_page(report_path)
    expect(page.locator("#verdict")).to_have_text(batch[0].verdict)
    assert get_panel_titles(page) == [
        *("Lineage", "Alignment", "Along the genome", "Nearest relatives", "On the map of Sulidae"),
        *("On the map of the whole reference", "Tree", "Is this distance usual?"),
        "Genomic signatures",
    ]
    link = page.locator("#relatives a").first
    expect(link).to_have_attribute("href", "https://www.ncbi.nlm.nih.gov/nuccore/NC_000005.1")
    assert page.text_content("#tree > svg").count("(NC_") == 5 + 1  # and the outgroup
    query_pixels, reference_pixels = (
        unpack_pixels(compute_cgr(batch[0].sequence, 7)),
        unpack_pixels(reference.get_images([4])[0]),
    )
    expected_text = f" {(query_pixels & ~reference_pixels).sum()} only in the query"
    expect(page.locator("#signatures")).to_contain_text(expected_text)
    for fact in (f"placer {__version__}", reference.version, "strand given", "at least 0.9 "):
        expect(page.locator("#methods")).to_contain_text(fact)

    page.click("#listing >> text=chimera")
    bar, segment = (rect.bounding_box() for rect in page.locator("#mixed rect").all())
    fractions = (segment["x"] - bar["x"]) / bar["width"], segment["width"] / bar["width"]
    assert fractions == pytest.approx((0.25, 0.25), abs=0.005)
    page.click("#next")
    assert get_panel_titles(page) == [
        "Lineage",
        "Alignment",
        "Along the genome",
        "Nearest relatives",
        "Tree",
    ]
    assert "DSSIM" not in page.inner_text("#query")
    page.click("#next")
    page.click("#next")
    expect(page.locator("#verdict")).to_have_text("It has no bases.")
    assert get_panel_titles(page) == []


def test_species_panel_is_first_and_a_sample_lists_its_organisms(
    open_page, make_placement, reference, tmp_path
):
    main = make_placement(
        4,
        "sample",
        matches=(SpeciesMatch("Sula alba", 99.96, 0.5), SpeciesMatch("Sula nigra", 99.6, 0.4)),
        next_species=SpeciesMatch("Morus alba", 88, 0.01),
        identical_to=("NC_000005.1", "private"),
        support=ReadSupport(4210, 0.975, 38, (10, 40, 0, 20)),
    )
    main = replace(main, neighbours=(replace(main.neighbours[0], extra=(("host", "gull"),)),))
    minor = make_placement(16, "sample", support=ReadSupport(90, 0.025, 0.8))
    unplaced = make_placement(
        0, status="unplaced", lineage=(), uncalled=(Call("domain", "Life", 0.98),)
    )
    write_report([main, minor, unplaced], tmp_path / "r.html", reference)
    page = open_page(tmp_path / "r.html")
    assert get_panel_titles(page)[:4] == [
        *("Species", "Lineage", "Found in this sample", "Read depth along the consensus")
    ]
    expect(page.locator("#listing")).to_contain_text("Sula alba or S. nigra")
    rows = ["Sula alba99.9%50%", "Sula nigra99.6%40%", "Morus alba (next, not a match)88.0%1%"]
    expect(page.locator("#species tbody tr")).to_have_text(rows)
    expect(page.locator("#species")).to_contain_text("to NC_000005.1 and 1 more.")
    expect(page.locator("#relatives")).to_contain_text("gull")
    expect(page.locator("#sample tbody tr").first).to_contain_text("4,21097.5%38x")
    assert get_path_data(page, "#depth path[fill='#56B4E9']").count("H") == 4
    page.click("#sample >> text=Ficus")
    expect(page.locator("#label")).to_have_text("sample (2 of 2)")
    page.click("#next")
    assert "98%" not in page.inner_text("#query")


def test_a_search_reads_ids_taxa_and_statuses_only(open_page, report_path):
    page = open_page(report_path)
    for search, names in {
        "S1": ["S1", "S10", "S11", "S12"],
        "moraceae": ["chimera"],
        "unplaced": ["noise"],
        "Ficus_alba mixed": ["chimera"],
        "7": ["S7"],
    }.items():
        page.fill("#search", search)
        expect(locate_query_cells(page)).to_have_text(names)
        expect(page.locator("#label")).to_have_text(names[0])
    page.fill("#search", "placed")
    expect(locate_query_cells(page)).to_have_count(17)
    assert "noise" not in locate_query_cells(page).all_inner_texts()


def test_sorting_shows_the_top_of_the_table(open_page, report_path):
    page = open_page(report_path, "#18")
    frame = page.locator(".listing .scroll")
    assert is_within(page.locator("[aria-current]"), frame)
    page.click("#listing th >> text=Status")
    assert locate_query_cells(page).all_inner_texts()[:5] == [
        "empty",
        "last",
        "noise",
        "chimera",
        "piece",
    ]
    assert is_within(locate_query_cells(page).first, frame)
    for _ in ("ascending", "descending"):
        page.click("#listing th >> text=DSSIM")
        assert locate_query_cells(page).all_inner_texts()[-3:] == ["piece", "empty", "last"]


def test_links_history_and_keys(open_page, report_path):
    page = open_page(report_path, "#999", permissions=["clipboard-read", "clipboard-write"])
    label = page.locator("#label")
    expect(page.locator("#missing")).to_have_text(
        "There is no query 999 in this report of 20 queries."
    )
    expect(label).to_be_hidden()
    page.click("#listing >> text=plain")
    page.click("#listing >> text=chimera")
    expect(page.locator("#missing")).to_be_hidden()
    page.click("#copy")
    expect(page.locator("#copy")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == report_path.as_uri() + "#3"
    page.go_back()
    expect(label).to_have_text("plain")

    page.locator("#listing tbody tr:first-child").nth(8).focus()
    page.keyboard.press("ArrowDown")
    expect(label).to_have_text("S3")
    page.keyboard.press("Tab")
    expect(page.locator("#previous")).to_be_focused()


def test_each_query_resets_the_view_and_names_are_escaped(open_page, report_path, unsafe_name):
    page = open_page(report_path)
    for _ in range(5):
        page.click("#whole [title='Zoom in']")
    page.click("#listing >> text=chimera")
    assert is_within(page.locator("#whole > svg .star"), page.locator("#whole > svg"))
    page.mouse.click(*get_point_pixel(page, 0, "figures.clade"))
    expect(page.locator("#clade-selected")).to_contain_text("Moraceae")

    page.click("#previous")
    for selector in ("#label", "#notes", "#relatives", "#tree", "#listing"):
        expect(page.locator(selector)).to_contain_text(unsafe_name[:20])
    page.mouse.move(*get_point_pixel(page, 24, "figures.whole"))
    expect(page.locator("#whole .tooltip")).to_have_text(unsafe_name)
    assert page.evaluate("window.ran") is None


def test_every_figure_can_be_saved_as_svg(open_page, report_path):
    page = open_page(report_path, "#3")
    save_buttons = page.locator("[title='Save as SVG']:visible").all()
    assert len(save_buttons) == 6
    for save_button in save_buttons:
        with page.expect_download() as saved:
            save_button.click()
        text = "".join(ElementTree.parse(saved.value.path()).getroot().itertext())
        assert "chimera" in text and "chimera" in saved.value.suggested_filename


def test_an_unscrolled_report_prints_all_rows_and_maps(open_page, read_pdf, report_path):
    pdf_pages = read_pdf(open_page(report_path, color_scheme="dark").pdf(format="A4"))
    assert all(heading in pdf_pages[0].text for heading in HEADINGS) and "S12" in pdf_pages[0].text
    for axis in ("Axis 1", "Axis 2"):
        assert sum(pdf_page.text.count(axis) for pdf_page in pdf_pages) == 2
    assert sum(pdf_page.count_starred_labels("plain") for pdf_page in pdf_pages) == 2


def test_a_printed_batch_repeats_its_headings(open_page, read_pdf, batch, reference, tmp_path):
    queries = [replace(batch[3], query=f"q{index}", length=123_456) for index in range(120)]
    write_report(queries, tmp_path / "r.html", reference)
    pdf_pages = read_pdf(open_page(tmp_path / "r.html").pdf(format="A4"))
    tables = [pdf_page for pdf_page in pdf_pages if "placed" in pdf_page.text]
    assert len(tables) > 1 and "q10" in pdf_pages[0].text
    assert all(
        heading in pdf_page.text
        for pdf_page in tables
        for heading in HEADINGS
        if heading != "DSSIM"
    )
    assert sum(pdf_page.text.count("123,456") for pdf_page in pdf_pages) == 120 + 1


def test_a_phone_loses_no_column_or_label(open_page, report_path):
    page = open_page(report_path, "#19", is_mobile=True)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    for table, heading in ((".listing .scroll", "Length"), ("#relatives", "Family")):
        cell = page.locator(f"{table} th", has_text=heading)
        cell.scroll_into_view_if_needed()
        assert is_within(cell, page.locator(table))
    tree, labels = page.locator("#tree > svg"), page.locator("#tree text")
    assert all(is_within(label, tree) for label in labels.all())
    assert "long_" * 12 in "".join(labels.all_text_contents())
