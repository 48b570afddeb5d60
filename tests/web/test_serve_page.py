"""Browser tests of ``placer serve``, in Chromium and Firefox."""

import gzip
import json
from pathlib import Path
from typing import NamedTuple

import pytest
from playwright.sync_api import expect

from placer.sequence.encoding import reverse_complement
from scripts.benchmarks.abif import encode_abif
from tests.browsers import find_element, wait_for_text
from tests.simulated_reads import format_fastq, sample_molecules
from tests.web.client import MAX_UPLOAD_BYTES


class Case(NamedTuple):
    """An input, and the command line's TSV and verdict for it."""

    pasted_text: str
    paths: list[Path]
    tsv: str
    verdict: str


@pytest.fixture(params=["barcode", "traces", "genome", "fastq"])
def case(request, cli, barcode, genome, genome_path, tmp_path, monkeypatch):
    files = {
        "barcode": {"pasted.txt": barcode},
        "traces": {
            "turtle_F.ab1": encode_abif(barcode[:500], [50] * 500),
            "turtle_R.ab1": encode_abif(reverse_complement(barcode)[:500], [50] * 500),
        },
        "genome": {"genome.fasta": genome_path.read_bytes()},
        "fastq": {"skim.fastq.gz": gzip.compress(format_fastq(sample_molecules(genome, 4, 150)))},
    }[request.param]
    monkeypatch.chdir(tmp_path)
    for name, content in files.items():
        Path(name).write_bytes(content)
    arguments = ["skim" if request.param == "fastq" else "place", *files, "--threads", "1"]
    (result,) = json.loads(cli(*arguments, "--format", "json").out)["results"]
    assert result["matches"][0]["species"] == "Caretta caretta"
    expected = cli(*arguments, "--format", "tsv").out, result["verdict"]
    if request.param == "barcode":
        return Case(barcode.decode(), [], *expected)
    return Case("", [tmp_path / name for name in files], *expected)


@pytest.fixture
def page(browser, server):
    """The form in Chromium. A request to another URL or a script error fails the test."""
    page, problems = browser.new_page(), []
    allowed = (server.url, "data:", "blob:")
    page.on("request", lambda sent: sent.url.startswith(allowed) or problems.append(sent.url))
    page.on("pageerror", lambda error: problems.append(error.stack))
    page.goto(server.url)
    yield page
    page.close()
    assert problems == []


def locate_verdict(page):
    return page.frame_locator("iframe").locator("#verdict")


def test_chromium_gets_the_answer_of_the_command_line(page, case):
    page.fill("#text", case.pasted_text)
    page.set_input_files("#files", case.paths)
    page.click("#submit")
    expect(locate_verdict(page)).to_have_text(case.verdict)
    with page.expect_download() as download:
        page.click("[data-suffix=tsv]")
    assert download.value.path().read_text("utf-8") == case.tsv


def test_firefox_gets_the_answer_of_the_command_line(firefox, server, case):
    from marionette_driver import Wait

    firefox.navigate(server.url)
    firefox.execute_script(
        "document.getElementById('text').value = arguments[0]", [case.pasted_text]
    )
    if case.paths:
        find_element(firefox, "#files").send_keys("\n".join(map(str, case.paths)))
    find_element(firefox, "#submit").click()
    firefox.switch_to_frame(find_element(firefox, "iframe"))
    wait_for_text(firefox, "#verdict", case.verdict)
    firefox.switch_to_frame()
    find_element(firefox, "[data-suffix=tsv]").click()
    saved_path = firefox.downloads / "placer.tsv"
    Wait(firefox, 30).until(lambda _: saved_path.exists() and saved_path.stat().st_size)
    assert saved_path.read_text("utf-8") == case.tsv
    saved_path.unlink()


def test_the_example_fits_a_phone_survives_a_reload_and_is_cleared(page, client):
    page.set_viewport_size({"width": 390, "height": 800})
    for text in ("28 genomes", "starter", "placer build-db --refseq"):
        expect(page.locator("#reference")).to_contain_text(text)
    page.click("#example")
    expect(locate_verdict(page)).to_contain_text("Matches Caretta caretta")
    expect(locate_verdict(page)).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    page.wait_for_function(
        "() => { const frame = document.querySelector('iframe');"
        "return frame.offsetHeight >= frame.contentDocument.body.offsetHeight }"
    )
    page.reload()
    expect(locate_verdict(page)).to_contain_text("Matches Caretta caretta")
    job_url = f"jobs/{page.url.partition('#')[2]}"
    with page.expect_response(lambda response: response.request.method == "DELETE"):
        page.click("#clear")
    expect(page.locator("#result")).to_be_hidden()
    assert client.get(job_url).status_code == 404


def test_progress_is_displayed_and_cancel_stops_the_job(page, blocked_analysis):
    page.fill("#text", "ACGT")
    page.press("#text", "Control+Enter")
    expect(page.locator("#stage")).to_have_text("Placing: 3 of 12")
    expect(page.locator("progress")).to_have_attribute("value", "0.25")
    page.click("#cancel")
    expect(page.locator("#message")).to_have_text("Cancelled.")
    expect(page.locator("#progress")).to_be_hidden()
    assert blocked_analysis.wait(60)


def test_bad_inputs_give_messages_and_a_dropped_file_then_works(page, barcode):
    message = page.locator("#message")
    page.click("#submit")
    expect(message).to_contain_text("Paste a sequence")
    large_file = {"name": "large.fq", "mimeType": "", "buffer": b"A" * (MAX_UPLOAD_BYTES + 1)}
    page.set_input_files("#files", large_file)
    page.click("#submit")
    expect(message).to_contain_text("exceeds the limit of 2 MB")
    page.click("[aria-label='Remove large.fq']")

    transfer = page.evaluate_handle(
        """(text) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([text], "<b>dropped.fa"));
            return transfer;
        }""",
        barcode.decode(),
    )
    page.dispatch_event("#drop-zone", "drop", {"dataTransfer": transfer})
    expect(page.locator("#file-list")).to_contain_text("<b>dropped.fa")
    page.set_input_files("#checklist", {"name": "list.pdf", "mimeType": "", "buffer": b"%PDF-"})
    page.click("#submit")
    expect(message).to_contain_text("list.pdf")
    page.set_input_files("#checklist", [])
    page.click("#submit")
    expect(locate_verdict(page)).to_contain_text("Caretta caretta")
    expect(message).to_be_hidden()


def test_a_browser_without_the_token_is_told_what_to_open(browser, server):
    page = browser.new_page()
    assert page.goto(server.url.rsplit("/", 2)[0]).status == 403
    expect(page.locator("body")).to_contain_text("Open the URL that 'placer serve' printed.")
    page.close()
