"""Test ``placer audit`` with sheets whose rows name raw reads or Sanger traces."""

from pathlib import Path

import pytest

from placer import audit
from placer.sequence.encoding import reverse_complement
from tests.io.test_traces import encode_read
from tests.references import COI, load_species_genomes
from tests.simulated_reads import format_fastq, simulate_read_pairs

CARETTA, CHELONIA = (
    load_species_genomes()[name].sequence for name in ("Caretta caretta", "Chelonia mydas")
)


@pytest.fixture
def audit_sheet(reference, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("raw").mkdir()

    def run(text, inputs=()):
        Path("sheet.csv").write_text(text)
        findings = audit([*inputs, "sheet.csv"], reference, threads=1)
        return {finding.query: finding for finding in findings}

    return run


def get_verdicts(findings):
    return {key: finding.verdict for key, finding in findings.items()}


@pytest.mark.parametrize("inputs", [(), ("raw",)])
def test_rows_of_amplicon_reads(audit_sheet, inputs):
    caretta, chelonia = CARETTA[COI][:300], CHELONIA[COI][:300]
    Path("raw/a.fastq").write_bytes(format_fastq([caretta] * 100))
    Path("raw/b.fastq").write_bytes(format_fastq([chelonia] * 100))
    Path("raw/c.fastq").write_bytes(format_fastq([caretta] * 70 + [chelonia] * 30))
    Path("raw/d.fastq").touch()
    rows = "".join(f"{name.upper()},{name}.fastq,Caretta caretta\n" for name in "abcde")
    findings = audit_sheet(f"voucher,file,species\n{rows}", inputs)
    assert get_verdicts(findings) == {
        **{"A": "agrees", "B": "conflict", "C": "mixed"},
        **{"D": "unusable", "E": "unusable"},
    }
    assert "consensus of 70 of the sample's 100 reads" in findings["C"].evidence
    assert "Chelonia mydas (30.0%)" in findings["C"].evidence


@pytest.mark.parametrize("cells", ["raw/s_R1.fq,raw/s_R2.fq", "raw/s_R1.fq,", "raw,"])
def test_both_mates_of_a_skim_are_used(audit_sheet, cells):
    pairs = simulate_read_pairs(CARETTA[5000:8000], 10, is_circular=False)
    for index, mates in enumerate(zip(*pairs, strict=True), 1):
        Path(f"raw/s_R{index}.fq").write_bytes(format_fastq(mates))
    findings = audit_sheet(f"sample,fastq_1,fastq_2,species\nV1,{cells},Caretta caretta\n")
    assert get_verdicts(findings) == {"V1": "agrees"}
    assert f"sample's {2 * len(pairs)} reads" in findings["V1"].evidence


def test_rows_of_traces(audit_sheet):
    barcode = CARETTA[COI][:600]
    for forward, reverse, mate in (
        ("a_F", "a_R", barcode),
        ("well1", "well2", barcode),
        ("c_F", "c_R", CHELONIA[COI][:600]),
    ):
        Path(f"raw/{forward}.ab1").write_bytes(encode_read(barcode[:450]))
        Path(f"raw/{reverse}.ab1").write_bytes(encode_read(reverse_complement(mate[150:])))
    findings = audit_sheet(
        "voucher,forward,reverse,species\nA,a_R.ab1,,Caretta caretta\n"
        "B,well1.ab1,well2.ab1,Chelonia mydas\nC,c_F.ab1,c_R.ab1,Caretta caretta\n"
    )
    assert get_verdicts(findings) == {"A": "agrees", "B": "conflict", "C": "unusable"}
    assert findings["A"].length == findings["B"].length == 600
    assert "not from one template" in findings["C"].evidence
