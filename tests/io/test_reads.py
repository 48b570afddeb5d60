import gzip
import io

import dnaio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from placer.errors import InputError
from placer.io import reads
from placer.io.samples import find_samples
from tests.simulated_reads import format_fastq, format_interleaved_fastq

READS = [b"ACGT" * (5 + number % 7) for number in range(200)]


@pytest.fixture(autouse=True, scope="module")
def _use_small_chunks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reads, "CHUNK_BYTES", 1000)
        yield


def get_sequences(batch):
    return [batch.text[start:end].tobytes() for _, start, end, _ in batch.offsets]


def read_fragments(*paths):
    mate_batches = reads.read_mates([*map(str, paths)])
    return [
        fragment
        for mates in mate_batches
        for fragment in zip(*map(get_sequences, mates), strict=True)
    ]


@given(
    st.lists(st.text("ACGTNacgt", max_size=150), min_size=1, max_size=30),
    st.sampled_from(["fastq", "fasta"]),
    st.sampled_from([b"\n", b"\r\n"]),
    st.sampled_from([0, 1, 3]),
)
def test_parsed_reads_match_dnaio(save, sequences, format, newline, final_newline_count):
    if format == "fastq":
        text = format_fastq([sequence.encode() for sequence in sequences], quality=b"@")
    else:
        lines = (
            f">r{index}.x\n{sequence[:60]}\n{sequence[60:]}\n"
            for index, sequence in enumerate(sequences)
        )
        text = "".join(lines).encode()
    with dnaio.open(io.BytesIO(text), fileformat=format) as records:
        expected = [(record.sequence.encode(),) for record in records]
    content = text.rstrip(b"\n").replace(b"\n", newline) + newline * final_newline_count
    assert read_fragments(save(gzip.compress(content))) == expected


@pytest.mark.parametrize("newline", [b" \n", b"\t \r\n", b"\r"])
def test_line_ends_do_not_change_the_reads(save, newline):
    content = format_fastq(READS).replace(b"\n", newline)
    assert read_fragments(save(content)) == list(zip(READS))


def test_blank_lines_between_concatenated_files_are_skipped(save):
    content = b"\n\n".join([format_fastq(READS)] * 2) + b"\n" * 3000
    assert read_fragments(save(content)) == list(zip(READS * 2))


def test_mates_stay_synchronized_with_different_read_lengths(save):
    expected = [(sequence, sequence[:3]) for sequence in READS]
    first = save(format_fastq(READS, b"/1"), "first")
    assert (
        read_fragments(first, save(format_fastq([sequence[:3] for sequence in READS], b"/2")))
        == expected
    )
    assert read_fragments(save(format_interleaved_fastq(expected))) == expected


def test_reads_with_different_names_are_not_paired(save):
    unpaired = read_fragments(
        save(format_fastq(READS, b"a"), "first"), save(format_fastq(READS, b"b"))
    )
    assert sorted(unpaired) == sorted(zip(READS * 2))


def test_mate_files_with_unequal_read_counts_are_rejected(save):
    with pytest.raises(InputError, match=r"first holds 200 reads but its mate .* holds 77"):
        read_fragments(save(format_fastq(READS), "first"), save(format_fastq(READS[:77])))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (format_fastq(READS)[:-5], "truncated or damaged at line 797"),
        (format_fastq(READS)[:-40], "truncated or damaged at line 797"),
        (format_fastq(READS[:50]) + b"@x\nACGT\n" + format_fastq(READS), "at line 201"),
        (gzip.compress(format_fastq(READS))[:-30], "truncated or damaged"),
        (format_fastq(READS) + bytes(100), "truncated or damaged at line 801"),
        (b"@HD\tVN:1.6\n", "samtools fastq"),
        (b"CRAM\x03rest", "samtools fastq"),
        (b"sample,well\n", "FASTQ or FASTA"),
        (b">chromosome\n" + b"ACGT" * 1000, "placer place"),
        (format_fastq([b"ACGT", b"ACGT" * 1000]), "placer place"),
    ],
    ids=range(10),
)
def test_error_names_the_invalid_file_and_the_cause(save, content, cause):
    with pytest.raises(InputError, match=f"bad.fq: .*{cause}"):
        read_fragments(save(content, "bad.fq"))


@pytest.mark.parametrize(
    "expected",
    [
        {"a": ["a_R1.fastq.gz+a_R2.fastq.gz"], "b": ["b_1.fq+b_2.fq"], "c": ["c.fasta"]},
        {
            "x": [
                "x_S1_L001_R1_001.fq+x_S1_L001_R2_001.fq",
                "x_S1_L002_R1_001.fq+x_S1_L002_R2_001.fq",
            ]
        },
        {"x": ["x_S1_R1_001.fq+x_S1_R2_001.fq"], "x_2": ["x_2_S2_R1_001.fq+x_2_S2_R2_001.fq"]},
        {"x_S1": ["x_S1_L001_R1_001.fq"], "x_S2": ["x_S2_L001_R1_001.fq"]},
        {"worm_L1": ["worm_L1_R1.fq"], "worm_L2": ["worm_L2_R1.fq"]},
        {"SRR1": ["SRR1.fastq", "SRR1_1.fastq+SRR1_2.fastq"]},
        {"x": ["x_L1_1.fq+x_L1_2.fq", "x_L2_1.fq+x_L2_2.fq"]},
        {"x": ["x_1P.fq+x_2P.fq", "x_1U.fq", "x_2U.fq"]},
        {"x": ["x_R1_paired.fq+x_R2_paired.fq", "x_R1_unpaired.fq", "x_R2_unpaired.fq"]},
        {"x": ["x_R1_val_1.fq+x_R2_val_2.fq"], "y": ["y.R1.trimmed.fq+y.R2.trimmed.fq"]},
        {"x": ["x_forward.fq+x_reverse.fq"], "y": ["y_R1.fq"]},
        {"well_1": ["well_1.fq"], "well_2": ["well_2.fq"], "well_3": ["well_3.fq"]},
        {
            "run_R1_a": ["run_R1_a_R1.fq+run_R1_a_R2.fq"],
            "site_R1_b": ["site_R1_b_1.fq+site_R1_b_2.fq"],
        },
        {"FAX1_pass_barcode01": [f"FAX1_pass_barcode01_0a1b2c3d_{n}.fastq" for n in (0, 1, 2)]},
    ],
    ids=range(14),
)
def test_files_are_grouped_by_their_names(tmp_path, monkeypatch, expected):
    monkeypatch.chdir(tmp_path)
    names = [name for lanes in expected.values() for lane in lanes for name in lane.split("+")]
    for name in [*names, "notes.txt", "x_S1_L001_I1_001.fastq"]:
        (tmp_path / name).write_bytes(format_fastq(READS[:3]))
    for inputs in (["."], names[::-1] + names):
        samples = find_samples(inputs)
        assert {sample.name: sorted(map("+".join, sample.lanes)) for sample in samples} == expected


def test_numbered_samples_and_different_directories_are_not_merged(tmp_path):
    for name in ("a/well_1.fq", "a/well_2.fq", "a/reads.fq", "b/reads.fq"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(format_fastq(READS[:3], name.encode()))
    names = [sample.name for sample in find_samples([tmp_path])]
    assert names == ["a/reads", "well_1", "well_2", "b/reads"]
