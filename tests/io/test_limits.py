import gzip
import io
import subprocess
import sys
import zipfile

import pytest

from placer.errors import InputError
from placer.io import limits
from placer.io.tables import read_ids
from placer.sequence.records import Genome
from tests.io.samples import format_fasta, make_workbook, make_zip

READ_GENOMES_SCRIPT = """
import resource, sys
from placer.io.sequences import read_genomes
if sys.platform == "linux":
    resource.setrlimit(resource.RLIMIT_AS, (500 << 20, 500 << 20))
resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
for item in read_genomes(sys.argv[1], per_file=len(sys.argv) > 2):
    pass
print(item.reason)
"""
MEGABYTE = 1 << 20


@pytest.mark.parametrize(
    ("prefix", "filler", "options", "cause"),
    [
        (b">chr1\n", b"A", [], "nuclear"),
        (b">chr1\n", b"ACGT" * 15 + b"\n", [], "nuclear"),
        (b">", b"name", [], "limit"),
        (b"", b"\n", [], "blank or comment lines"),
        (b"LOCUS       x\n", b"COMMENT     x\n", [], "limit"),
        (b"", b"\0", [], "binary"),
        (b"", b">a\n", [], "consecutive records"),
        (b"", b">a\n" + b"ACGT" * 250_000 + b"\n", [], "compressed size"),
        (b"", b">a\n" + b"ACGT" * 250_000 + b"\n", ["per-file"], "limit for one genome"),
        (b"", b">a\nACGT\n", ["per-file"], "limit for one genome"),
        (b"", b">a\nACGT\n", [], "raw reads"),
    ],
    ids=lambda value: repr(value[:4]),
)
def test_gzip_bombs_are_rejected_within_resource_limits(save, prefix, filler, options, cause):
    member = gzip.compress(filler * (MEGABYTE // len(filler)))
    bomb = save(gzip.compress(prefix) + member * 4000)
    command = [sys.executable, "-c", READ_GENOMES_SCRIPT, bomb, *options]
    assert cause in subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_largest_mitogenomes_are_read(read):
    (genome,) = read(">plant\n" + "ACGT" * 5_000_000)
    assert len(genome.sequence) == 20_000_000


def test_limit_on_bases_is_exact(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_GENOME_BASES", 100)
    at_limit, too_long = read(format_fasta("a", "A" * 100) + format_fasta("b", "A" * 101))
    assert isinstance(at_limit, Genome)
    assert (too_long.id, "limit" in too_long.reason) == ("b", True)


@pytest.mark.parametrize("filler", [b"\n", b",", b"a"])
def test_table_bombs_are_rejected(save, filler):
    with pytest.raises(InputError, match="exceeds the limit"):
        read_ids(save(gzip.compress(filler * MEGABYTE) * 4000))


def test_records_before_an_oversized_line_are_kept(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_RECORD_BYTES", 1_000_000)
    mito, nuclear = read(">mito\nACGT\n>chr1\n" + "A" * 2_000_000)
    assert mito.sequence == b"ACGT"
    assert "line 3" in nuclear.reason


READ_TABLE_SCRIPT = """
import resource, sys
from placer.errors import InputError
from placer.io.tables import read_table
if sys.platform == "linux":
    resource.setrlimit(resource.RLIMIT_AS, (700 << 20, 700 << 20))
resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
try:
    read_table(sys.argv[1], ["genus"])
except InputError as error:
    print(error)
"""


def run_script(script, path):
    command = [sys.executable, "-c", script, path]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def make_zip_bomb(name):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(name, ">a\n")
        archive.infolist()[0].file_size = 3 * 10**9
    return data.getvalue()


@pytest.mark.parametrize(
    "make_content",
    [
        lambda: "id,genus" + ",x" * 25_000 + "\n" + "a\n" * 25_000,
        lambda: make_workbook({"a": [["id", "genus"], ["a", "Mus"]]}, outlier_cell="XFD1048576"),
        lambda: make_workbook({"a": [["id", "genus"], ["a", "Mus"]]}, outlier_cell="ALL50000"),
        lambda: make_zip_bomb("xl/sharedStrings.xml"),
    ],
    ids=["wide header", "farthest cell", "far cell", "zip bomb"],
)
def test_oversized_tables_are_rejected_within_resource_limits(save, make_content):
    assert "exceeds the limit" in run_script(READ_TABLE_SCRIPT, save(make_content()))


@pytest.mark.parametrize(
    "make_content",
    [
        lambda: make_zip_bomb("a.fasta"),
        lambda: make_zip(
            dict.fromkeys(map(str, range(999)), gzip.compress(b">a\n" + b"ACGT" * MEGABYTE))
        ),
        lambda: gzip.compress(b"#mega\n") + gzip.compress(b"#a\n" * MEGABYTE) * 999,
        lambda: "CLUSTAL\n\n" + "a A\n" * 600_000,
        lambda: "#NEXUS\nbegin data; dimensions ntax=999999 nchar=1;",
    ],
    ids=["zip", "gzips in a zip", "mega", "clustal", "nexus"],
)
def test_oversized_archives_and_alignments_are_rejected_within_resource_limits(save, make_content):
    assert "exceeds the limit" in run_script(READ_GENOMES_SCRIPT, save(make_content()))
