"""Browser tests of the report's search, mixed queries, sort order, methods and printed form."""

from dataclasses import replace

import pytest
from playwright.sync_api import expect

from placer.classify.results import Call, Library, ReadSupport, SpeciesMatch
from placer.report.html import write_report
from placer.sequence.annotations import Flag


@pytest.fixture
def open_report(open_page, reference, tmp_path):
    """A function that writes a report of the given placements and opens it."""

    def write_and_open(*placements):
        write_report(placements, tmp_path / "report.html", reference)
        return open_page(tmp_path / "report.html")

    return write_and_open


def test_a_search_without_matches_displays_no_query(open_page, report_path):
    page = open_page(report_path, "#4")
    page.locator("#search").press_sequentially("chimpanzee")
    expect(page.locator("#no-match")).to_be_visible()
    expect(page.locator("#query")).to_be_hidden()
    page.fill("#search", "")
    expect(page.locator("#no-match")).to_be_hidden()
    expect(page.locator("#label")).to_have_text("piece")
    page.fill("#search", "x")
    page.fill("#search", "xyz")
    page.fill("#search", "plain")
    expect(page.locator("#tree > svg")).to_contain_text("plain")


def test_a_search_reads_file_names_and_chimera_donors(open_report, batch):
    segment = replace(batch[2].mixed[0], taxon="Felis catus", accession="NC_001700.1")
    page = open_report(
        replace(batch[0], source="private/plate_7.fasta"), replace(batch[2], mixed=(segment,))
    )
    expected_ids = {"plate_7.fasta": ["plain"], "felis": ["chimera"], "NC_001700": ["chimera"]}
    for search, ids in (expected_ids | {"private": []}).items():
        page.fill("#search", search)
        expect(page.locator("#listing td.id")).to_have_text(ids)


def test_a_mixed_query_explains_its_identities_and_is_not_green(open_report, batch):
    matches = (SpeciesMatch("Ficus alba", 99.9, 0.9),)
    page = open_report(
        replace(batch[0], matches=matches),
        replace(batch[2], matches=matches),
        replace(batch[0], query="double peaks", flags=(Flag.MIXED_BASES,)),
    )
    answer, explanations = page.locator(".answer"), page.locator(".about-mixed:visible")
    expect(answer).to_have_css("border-left-color", "rgb(0, 158, 115)")
    expect(explanations).to_have_count(0)
    page.click("#next")
    expect(answer).to_have_css("border-left-color", "rgb(213, 94, 0)")
    expect(explanations).to_contain_text(["exclude the segments", "include the segments"])
    page.click("#next")
    expect(answer).to_have_css("border-left-color", "rgb(213, 94, 0)")


def test_a_reload_keeps_the_sort_order(open_page, report_path):
    page = open_page(report_path)
    ids = page.locator("#listing td.id")
    input_order = ids.all_inner_texts()
    page.click("#listing th >> text=Query")
    page.click("#listing th >> text=Query")
    page.click("#listing >> text=S12")
    sorted_order = ids.all_inner_texts()
    page.reload()
    assert ids.all_inner_texts() == sorted_order != input_order
    expect(page.locator("[aria-sort=descending]")).to_have_text("Query")
    expect(page.locator("#label")).to_have_text("S12")


def test_print_keeps_names_whole_labels_legible_and_reasons(open_report, read_pdf, batch):
    genus = "Pseudopleuronectes"
    query = replace(
        batch[2],
        matches=(SpeciesMatch(f"{genus} americanus", 99.9, 0.9),),
        lineage=(Call("genus", genus, 0.99),),
        support=ReadSupport(4210, 0.975, 38, (10, 40, 0, 20)),
    )
    page = open_report(query, batch[4], batch[5])
    screen_view_box = page.get_attribute("#depth > svg", "viewBox")
    pdf_pages = read_pdf(page.pdf(format="A4"))
    word_boxes = [word_box for pdf_page in pdf_pages for word_box in pdf_page.word_boxes]
    assert {word for word, _ in word_boxes if word.startswith("Pseudo")} == {genus}
    label_heights = [box[3] - box[1] for word, box in word_boxes if word in ("Position", "★")]
    assert len(label_heights) >= 3 and min(label_heights) >= 8
    assert batch[4].verdict in pdf_pages[0].text and batch[5].verdict in pdf_pages[0].text
    expect(page.locator("#depth > svg")).to_have_attribute("viewBox", screen_view_box)


@pytest.mark.parametrize(
    ("library", "threshold"),
    [(Library.SHOTGUN, "500 covered bases"), (Library.AMPLICON, "at least 3 reads")],
)
def test_the_methods_of_skim_state_its_thresholds(open_report, batch, library, threshold):
    page = open_report(replace(batch[3], support=ReadSupport(90, 1, 8), library=library))
    for phrase in ("≥ 0.5 ", "≥ 0.9 below 99% identity", "≥ 0.95", threshold):
        expect(page.locator("#methods")).to_contain_text(phrase)
