"""The main paths through the pages in Firefox, driven by Mozilla's Marionette."""

import base64

from marionette_driver import Wait

from tests.browsers import find_element, wait_for_text


def print_to_pdf(firefox):
    a4 = {"page": {"width": 21, "height": 29.7}, "shrinkToFit": False}
    return base64.b64decode(firefox._send_message("WebDriver:Print", a4, key="value"))


def test_report_prints_searches_and_navigates(firefox, read_pdf, report_path):
    firefox.navigate(report_path.as_uri())
    pdf_pages = read_pdf(print_to_pdf(firefox))
    assert "Length" in pdf_pages[0].text and "S12" in pdf_pages[0].text
    assert sum(pdf_page.text.count("Axis 1") for pdf_page in pdf_pages) == 2
    assert sum(pdf_page.count_starred_labels("plain") for pdf_page in pdf_pages) == 2
    wait_for_text(firefox, "#signatures", "only in the query")
    find_element(firefox, "#search").send_keys("chimera")
    wait_for_text(firefox, "#whole .labels", "chimera")
    firefox.go_back()
    wait_for_text(firefox, "#label", "plain")


def test_map_prints_selects_and_saves(firefox, read_pdf, map_path, reference):
    firefox.navigate(map_path.as_uri())
    (pdf_page,) = read_pdf(print_to_pdf(firefox))
    assert (
        "Axis 1" in pdf_page.text
        and pdf_page.count_starred_labels("plain")
        and pdf_page.count_starred_labels("twin")
    )
    star = firefox.find_elements("css selector", "#map > svg .star")[-1]
    firefox.actions.sequence("pointer", "mouse", {"pointerType": "mouse"}).click(star).perform()
    find_element(firefox, "#search").send_keys("NC_000002")
    find_element(firefox, "#search-results button").click()
    wait_for_text(firefox, "#distance", f"DSSIM {reference.matrix[1, 20]:.3f}")
    find_element(firefox, "#view-3d").click()
    wait_for_text(firefox, "#map .axes", "Axis 3")
    find_element(firefox, "[title='Save as PNG']").click()
    saved = firefox.downloads / "molecular-distance-map-of-the-whole-reference.png"
    Wait(firefox, 30).until(lambda _: saved.exists() and saved.stat().st_size > 20_000)
