"""Unaligned BAM and wrapped FASTQ, and the grouping of read files by name."""

import gzip
import struct
import textwrap

import pytest

from placer.errors import InputError
from placer.io import limits, reads
from placer.io.samples import find_samples

READS = [("ACGTTGCAN" * 30)[index : 20 + 7 * index] for index in range(30)]


def format_bam(sequences, flag=4, quality=31):
    """Return a BAM file without references, laid out as in section 4.2 of the SAM specification."""
    content = b"BAM\x01" + struct.pack("<II", 0, 0)
    for index, sequence in enumerate(sequences):
        name = b"r%d\0" % index
        digits = "".join(f"{'=ACMGRSVTWYHKDBN'.index(base):x}" for base in sequence)
        block = struct.pack(
            "<iiBBHHHIiii", -1, -1, len(name), 0, 0, 0, flag, len(sequence), -1, -1, 0
        )
        block += name + bytes.fromhex(digits + "0" * (len(digits) % 2))
        block += bytes([quality]) * len(sequence)
        content += struct.pack("<I", len(block)) + block
    return gzip.compress(content[:100]) + gzip.compress(content[100:])


def format_wrapped_fastq(sequences, newline="\n"):
    return "".join(
        f"@r{index}\n{textwrap.fill(sequence, 60)}\n+\n{textwrap.fill('@' * len(sequence), 60)}\n"
        for index, sequence in enumerate(sequences)
    ).replace("\n", newline)


def read_all(path):
    """Return the sequence and the qualities of each read in ``path``."""
    return [
        (bytes(batch.text[start:end]).decode(), bytes(batch.text[quality : quality + end - start]))
        for batch in reads.read_batches(str(path))
        for _, start, end, quality in batch.offsets
    ]


@pytest.mark.parametrize(
    ("content", "quality"),
    [
        (format_bam(READS), b"@"),
        (format_bam(READS, quality=255), b"?"),
        (format_wrapped_fastq(READS), b"@"),
        (format_wrapped_fastq(READS, "\r\n"), b"@"),
    ],
    ids=["bam", "bam-without-qualities", "wrapped", "wrapped-crlf"],
)
def test_converted_reads_keep_bases_and_qualities(save, monkeypatch, content, quality):
    monkeypatch.setattr(reads, "CHUNK_BYTES", 1000)
    assert read_all(save(content)) == [(read, quality * len(read)) for read in READS]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (format_bam(READS, flag=0), "samtools fastq"),
        (gzip.decompress(format_bam(READS))[:-9], "truncated or damaged"),
        (b"BAM\x01rest", "truncated or damaged"),
        (format_wrapped_fastq(READS)[:-9], "damaged at read 30"),
        (format_bam(["ACGT" * 100_000]), "too long for a read"),
        (format_wrapped_fastq(READS[-1:]) + "@r\n" + "ACGT\n" * 100_000, "too long for a read"),
    ],
    ids=["aligned", "truncated-bam", "truncated-header", "truncated", "long-bam", "long-wrapped"],
)
def test_invalid_reads_are_rejected_with_the_cause(save, monkeypatch, content, cause):
    monkeypatch.setattr(limits, "MAX_RECORD_BYTES", 300_000)
    with pytest.raises(InputError, match=cause):
        read_all(save(content))


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (
            "b1/fastq_runid_0a_0_0 b1/fastq_runid_0b_1_0 b2/fastq_runid_0a_0",
            {"b1": [1, 1], "b2": [1]},
        ),
        ("x/b1/fastq_runid_0a_0 y/b1/fastq_runid_0a_0", {"x/b1": [1], "y/b1": [1]}),
        (
            "PAO1_pass_vole_0123abcd_0123abcd_0 PAO1_pass_vole_0123abcd_0123abcd_1",
            {"PAO1_pass_vole": [1, 1]},
        ),
        ("a_F a_R b_F_filt b_R_filt c_F", {"a": [2], "b": [2], "c_F": [1]}),
        ("SRR1_pass_1 SRR1_pass_3 SRR2_1 SRR2_3", {"SRR1_pass": [2], "SRR2": [2]}),
        ("well_1 well_3", {"well_1": [1], "well_3": [1]}),
        (
            "V300000001_L01_57_1 V300000001_L01_57_2 V300000001_L02_57_1 V300000001_L02_57_2 "
            "V300000001_L01_58",
            {"V300000001_57": [2, 2], "V300000001_58": [1]},
        ),
    ],
)
def test_files_are_grouped_by_name(tmp_path, names, expected):
    for name in names.split():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / f"{name}.fastq").write_text("@r\nACGT\n+\nIIII\n")
    samples = find_samples([tmp_path])
    assert {sample.name: list(map(len, sample.lanes)) for sample in samples} == expected


def test_f_and_r_with_different_read_names_are_separate_samples(tmp_path):
    for name in ("site_F", "site_R"):
        (tmp_path / f"{name}.fq").write_text(f"@{name}\nACGT\n+\nIIII\n")
    assert [sample.name for sample in find_samples([tmp_path])] == ["site_F", "site_R"]


def test_technical_reads_between_sra_mates_are_skipped(tmp_path):
    for number, length in enumerate([100, 8, 100], 1):
        (tmp_path / f"SRR1_pass_{number}.fq").write_text(f"@r\n{'A' * length}\n+\n{'I' * length}\n")
    (sample,) = find_samples([tmp_path])
    assert sample.lanes == (tuple(str(tmp_path / f"SRR1_pass_{mate}.fq") for mate in (1, 3)),)


def test_bam_in_a_directory_is_read_only_without_fastq(tmp_path):
    (tmp_path / "a.bam").write_bytes(format_bam(READS))
    assert [sample.name for sample in find_samples([tmp_path])] == ["a"]
    (tmp_path / "b.fq").write_text("@r\nACGT\n+\nIIII\n")
    assert [sample.name for sample in find_samples([tmp_path])] == ["b"]
