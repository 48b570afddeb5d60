from playwright.sync_api import expect

from placer import write_audit_report
from placer.classify.results import VERDICTS, Call, Finding, SpeciesMatch


def test_audit_page_sorts_by_severity_and_shows_all_extra_columns(
    open_page, read_pdf, unsafe_name, tmp_path
):
    extra_columns = tuple((f"column{index}", f"cell{index}") for index in range(11))
    source_fields = ("/home/me/secret/batch.fasta", 1, "v1")
    findings = [
        *(
            Finding(verdict, *source_fields, verdict, f"{source_fields[0]} is odd.")
            for verdict in VERDICTS[::-1]
        ),
        Finding(
            *("swapped", *source_fields, "conflict", unsafe_name),
            expected="Sula alba",
            call=Call("genus", "Ficus", 0.999),
            matches=(SpeciesMatch("Ficus nigra", 99.96, 0.8),),
            identity=99.96,
            extra=(("voucher", "swapped"), *extra_columns, ("file", source_fields[0])),
            line=7,
        ),
    ]
    write_audit_report(findings, tmp_path / "audit.html")
    assert "secret" not in (tmp_path / "audit.html").read_text(encoding="utf-8")
    page = open_page(tmp_path / "audit.html")
    names = page.locator("#listing td.id")
    assert [name for name in names.all_inner_texts() if name != "swapped"] == list(VERDICTS)
    (pdf_page,) = read_pdf(page.pdf(format="A4"))
    assert all(
        heading in pdf_page.text and cell in pdf_page.text for heading, cell in extra_columns
    )

    page.click("#verdicts >> text=2 conflict")
    expect(names).to_have_text(["conflict", "swapped"])
    page.fill("#search", "cell7")
    entry = page.locator("#listing tbody")
    expect(entry).to_contain_text("Sula albaFicus nigra80%99.9%cell0")
    expect(entry).to_contain_text(unsafe_name)
    expect(entry).to_contain_text("line 7 of the sheet")
    assert page.evaluate("window.ran") is None
