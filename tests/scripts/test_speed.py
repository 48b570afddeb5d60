import sys
from dataclasses import replace

import pytest

from placer.cli.commands import COMMANDS
from scripts.benchmarks import dssim
from scripts.benchmarks.__main__ import main
from scripts.benchmarks.every_command import list_jobs
from scripts.benchmarks.speed_context import BenchmarkContext
from scripts.benchmarks.usage import measure_command
from tests.store.synthetic import simulate_genomes


def test_anonymous_memory_excludes_mapped_files(tmp_path):
    (tmp_path / "file").write_bytes(bytes(60_000_000))
    program = (
        "import mmap, sys, time; file = open(sys.argv[1], 'rb'); own = b'x' * 30_000_000;"
        "mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ); mapped.find(b'x');"
        "print('header\\nrow', flush=True); time.sleep(1)"
    )
    usage = measure_command(sys.executable, "-c", program, tmp_path / "file")
    assert 30e6 < usage.anonymous_bytes < 60e6 < 90e6 < usage.resident_bytes
    assert 0 < usage.first_row < usage.wall


def test_a_failed_command_is_not_reported_as_fast():
    with pytest.raises(RuntimeError, match="failed:\nbroken"):
        measure_command(sys.executable, "-c", "raise SystemExit('broken')")


def test_the_dssim_benchmark_times_equal_work(monkeypatch):
    monkeypatch.setattr(dssim, "ORACLE_PAIRS", 2)
    sequences = [genome.sequence for genome in simulate_genomes(2, 1, 2)]
    speed = dssim.measure_pair_speed(sequences, threads=2, edge=2)
    assert speed.largest_difference < 1e-5
    assert f"| {speed.oracle / speed.one_thread:.0f} |" in dssim.format_report(speed)


def test_the_entry_point_lists_the_benchmarks_and_runs_one(capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["benchmarks"])
    for arguments, status, shown in ([], 2, "\n  paper "), (["speed", "-h"], 0, "--scale"):
        with pytest.raises(SystemExit) as stop:
            main(arguments)
        assert (stop.value.code, shown in capsys.readouterr().out) == (status, True)


def test_every_command_but_fetch_is_timed(tmp_path):
    context = BenchmarkContext(tmp_path, tmp_path / "db", tmp_path, threads=1, scale=0.02)
    context.members = context.unseen = simulate_genomes(2, 1, 2)
    context.members += [replace(context.members[0], id="NC_012920.1")]
    jobs = list_jobs(context, tmp_path / "small")
    assert {job.arguments[0] for job in jobs} == COMMANDS.keys() - {"fetch"}
