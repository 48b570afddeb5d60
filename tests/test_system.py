import mmap
import os
import subprocess
import sys
import threading

import pytest

from placer import system
from placer.parallel import map_in_processes


def test_a_mapped_file_can_be_renamed_deleted_and_recreated(tmp_path):
    path = tmp_path / "first"
    path.write_bytes(b"old content")
    with system.open_shared(path) as file:
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    system.sync_path(path)
    path = path.replace(tmp_path / "second")
    system.delete_file(path)
    path.write_bytes(b"new")
    assert (mapping[:], path.read_bytes()) == (b"old content", b"new")
    mapping.close()
    assert list(tmp_path.iterdir()) == [path]


def test_replacing_waits_for_a_reader_to_close_the_target(tmp_path):
    (tmp_path / "target").write_text("old")
    (tmp_path / "source").write_text("new")
    closer = threading.Timer(0.1, (tmp_path / "target").open().close)
    closer.start()
    system.replace_file(tmp_path / "source", tmp_path / "target")
    closer.join()
    assert (tmp_path / "target").read_text() == "new"


def test_wildcards_expand_in_order_and_other_arguments_stay(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "b.fasta", "a.fasta", "[1] c.fa", "1 c.fa":
        (tmp_path / name).touch()
    arguments = ["place", "*.fasta", "[1]*.fa", "*.missing", "Why?"]
    expected = ["place", "a.fasta", "b.fasta", "[1] c.fa", "*.missing", "Why?"]
    assert system.expand_wildcards(arguments) == expected


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/job/step", {"job/cpu.max": "400000 100000", "job/step/cpu.max": "max 100000"}, 4),
        ("0::/", {"cpu.max": "12800000 100000"}, 64),
        (
            "3:cpu:/pod",
            {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"},
            1,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_the_cpu_count_follows_cgroup_quotas(tmp_path, monkeypatch, membership, files, expected):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    contents = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (contents | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert system.count_usable_cpus(tmp_path) == expected


def test_no_process_is_forked_while_another_thread_runs():
    stop = threading.Event()
    thread = threading.Thread(target=stop.wait)
    thread.start()
    try:
        assert set(map_in_processes(lambda _: os.getpid(), range(8), 2)) == {os.getpid()}
    finally:
        stop.set()
        thread.join()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_a_single_threaded_process_forks_under_a_progress_bar():
    program = """
import os, sys
from placer.cli.terminal import show_progress_bar
from placer.parallel import map_in_processes
sys.stderr.isatty = lambda: True
with show_progress_bar() as progress:
    progress("Placing", 0, 8)
    results = list(map_in_processes(lambda item: (item, os.getpid()), range(8), 2))
print([item for item, pid in results if pid != os.getpid()])
"""
    command = [sys.executable, "-W", "error", "-c", program]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert process.stdout.strip() == str(list(range(8)))
