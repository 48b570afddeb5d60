import bz2
import gzip
import lzma
import os
import shutil
from pathlib import Path

import pytest

from placer.errors import UsageError
from placer.io.outputs import DataFile, check_outputs, open_text_output, write_atomically

FASTA = b">a\nACGTACGT\n"
TABLE = "id\torganism\nA1\tMus musculus\n"
PROTECTED_CONTENTS = {
    "fasta": FASTA,
    "fasta after a comment": b"\xef\xbb\xbf; mine\r\n" + FASTA,
    "utf-16 fasta": FASTA.decode().encode("utf-16"),
    "bare bases": b"acgt" * 50,
    "genbank": b"LOCUS       A1   8 bp\nORIGIN\n//\n",
    "embl": b"ID   A1; SV 1\n//\n",
    "fastq": b"@r1\nACGT\n+\nIIII\n",
    "nexus": b"#NEXUS\nbegin data;\n",
    "phylip alignment": b" 2 4\na ACGT\nb ACGT\n",
    "gzip": gzip.compress(FASTA),
    "bzip2": bz2.compress(FASTA),
    "xz": lzma.compress(FASTA),
    "workbook": b"PK\x03\x04xl/",
    "table": TABLE.encode(),
    "table from a Mac": TABLE.replace("\n", "\r").encode(),
    "utf-16 table": TABLE.encode("utf-16"),
    "sheet with a title": b"Plate 1\n\nvoucher;file\nV1;a.fa",
    "sheet of queries": b"query,expected\nq1,Aves\n",
    "manifest": b'{\n "format": "placer database",\n}',
    "array": b"\x93NUMPY\x01\x00",
}


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_output(path, text):
    check_outputs([path])
    with open_text_output(path) as stream:
        stream.write(text)


@pytest.mark.parametrize("content", PROTECTED_CONTENTS.values(), ids=PROTECTED_CONTENTS)
def test_user_data_is_protected_by_content_under_any_name(content):
    Path("mine").write_bytes(content)
    Path("link").symlink_to("mine")
    for output in ("mine", "link", DataFile("mine", "neighbours"), DataFile("mine", "export")):
        with pytest.raises(UsageError, match="would be overwritten"):
            check_outputs([output])


@pytest.mark.parametrize("create_link", [os.link, os.symlink])
def test_input_is_detected_through_links(create_link):
    Path("ids").write_text("A1\n")
    create_link("ids", "other")
    for output, source in ("ids", "other"), ("other", "ids"):
        with pytest.raises(UsageError, match="one of the inputs"):
            check_outputs([output], [source])


def test_files_in_an_input_directory_or_glob_are_protected_except_results():
    Path("in/deep").mkdir(parents=True)
    for name in ("in/deep/a.txt", "in/deep/b.txt"):
        Path(name).write_text("A1\n")
    for source in ("in", "in/deep/b.txt"):
        with pytest.raises(UsageError, match="among the inputs"):
            check_outputs(["in/deep/a.txt"], [source])
    check_outputs(["in/deep/a.txt"], ["query.fasta"])
    Path("in/out.tsv").write_text("query\tstatus\ttaxon\nq\tplaced\tAves\n")
    check_outputs(["in/out.tsv", "in/new.tsv"], ["in"])


def test_every_file_of_any_database_is_protected():
    db = shutil.copytree(Path(__file__).parents[1] / "store/stored/format-1", Path("db"))
    (db / "placer.lock").touch()
    for file in filter(Path.is_file, db.rglob("*")):
        with pytest.raises(UsageError, match="part of a database"):
            check_outputs([file])


def test_a_data_file_is_replaced_only_by_its_own_kind_while_unchanged():
    output = DataFile("out.fasta", "consensus")
    write_output(output, ">a\nAC\n")
    write_output(output, ">a\nGT\n")
    for other in ("out.fasta", DataFile("out.fasta", "neighbours")):
        with pytest.raises(UsageError, match="holds sequences"):
            check_outputs([other])
    Path(output).write_text(">a\nGA\n")
    with pytest.raises(UsageError, match="changed"):
        check_outputs([output])


def test_without_a_cache_a_data_file_is_written_and_then_protected(monkeypatch):
    Path("file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("file/cache").absolute()))
    write_output(DataFile("out.fasta", "consensus"), ">a\nAC\n")
    with pytest.raises(UsageError, match="holds sequences"):
        check_outputs([DataFile("out.fasta", "consensus")])


def test_copied_neighbours_file_is_overwritten_unless_records_were_added():
    output = DataFile("near.fasta", "neighbours")
    Path(output).write_text(">A1 Mus [near q]\nACGT\n")
    check_outputs([output])
    Path(output).write_text(">A1 Mus [near q]\nACGT\n>mine\nACGT\n")
    with pytest.raises(UsageError, match="holds sequences"):
        check_outputs([output])


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_file_mode_is_set_before_writing(mode):
    Path("out").write_text("old")
    Path("out").chmod(mode)
    with write_atomically("out") as temporary_path:
        assert temporary_path.stat().st_mode & 0o777 == mode
    assert Path("out").stat().st_mode & 0o777 == mode


def test_a_link_is_written_through_and_a_failure_changes_nothing():
    name = "n" * 250
    Path("link").symlink_to(name)
    write_output("link", "first")
    with pytest.raises(KeyboardInterrupt), open_text_output("link") as stream:
        stream.write("second")
        raise KeyboardInterrupt
    assert Path(name).read_text() == "first" and len(list(Path().iterdir())) == 2


def test_inherited_file_descriptor_is_appended_to():
    Path("all.tsv").write_text(TABLE)
    with Path("all.tsv").open("a") as stream:
        Path("stdout").symlink_to(f"/dev/fd/{stream.fileno()}")
        write_output("stdout", "text\n")
        with write_atomically("stdout") as temporary_path:
            temporary_path.write_text("image\n")
    assert Path("all.tsv").read_text() == TABLE + "text\nimage\n"


@pytest.mark.parametrize(
    ("outputs", "cause"),
    [
        (["."], "is a directory"),
        (["no/out"], "does not exist"),
        (["a", "./a"], "two outputs"),
        (["loop"], "Cannot write"),
        (["n" * 300], "Cannot write"),
    ],
)
def test_invalid_output_path_is_rejected(outputs, cause):
    Path("loop").symlink_to("loop")
    with pytest.raises(UsageError, match=cause):
        check_outputs(outputs)


def test_unwritable_directory_is_rejected(monkeypatch):
    def raise_permission_error(*_, **__):  # root ignores file modes
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(Path, "touch", raise_permission_error)
    with pytest.raises(UsageError, match=r"Cannot write out \(Permission denied\)"):
        check_outputs(["out"])
