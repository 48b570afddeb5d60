"""Measure the time and memory of a whole process, on Linux."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import httpx

PLACER = (sys.executable, "-m", "placer")
_SAMPLE_SECONDS = 0.01


class Usage(NamedTuple):
    wall: float
    cpu: float
    anonymous_bytes: int
    """The peak memory without mapped files."""
    resident_bytes: int
    """The peak with them."""
    first_row: float | None
    """When a second line had reached standard output, if that was before the end."""


def measure_command(*command: object) -> Usage:
    """Run ``command``, which must succeed, and return its usage, with memory sampled every 10
    ms."""
    arguments = [*map(str, command)]
    peaks = {"RssAnon": 0, "VmHWM": 0}
    first_row: float | None = None
    has_exited = threading.Event()

    def sample_process() -> None:
        nonlocal first_row
        while not has_exited.wait(_SAMPLE_SECONDS):
            with suppress(OSError):  # the process has just gone
                for name, size in _read_memory(child.pid).items():
                    peaks[name] = max(peaks[name], size)
            if first_row is None and os.pread(output.fileno(), 1 << 16, 0).count(b"\n") > 1:
                first_row = time.perf_counter() - start_time

    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as messages:
        watcher = threading.Thread(target=sample_process, daemon=True)
        start_time = time.perf_counter()
        child = subprocess.Popen(arguments, stdout=output, stderr=messages)
        watcher.start()
        _, status, resources = os.wait4(child.pid, 0)
        wall = time.perf_counter() - start_time
        child.returncode = os.waitstatus_to_exitcode(status)
        has_exited.set()
        watcher.join()
        if child.returncode:
            messages.seek(0)
            raise RuntimeError(f"{' '.join(arguments)} failed:\n{messages.read().decode()}")
    cpu = resources.ru_utime + resources.ru_stime
    return Usage(wall, cpu, peaks["RssAnon"], peaks["VmHWM"], first_row)


def measure_server_start(*command: object) -> Usage:
    """Return the usage of the server ``command`` until it has served the URL that it prints."""
    start_time = time.perf_counter()
    arguments = [*map(str, command)]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
        try:
            assert child.stdout
            url = child.stdout.readline().decode().strip()
            with httpx.Client(trust_env=False, follow_redirects=True) as client:
                client.get(url).raise_for_status()
            wall = time.perf_counter() - start_time
            peaks = _read_memory(child.pid)
        finally:
            child.terminate()
        _, status, resources = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    cpu = resources.ru_utime + resources.ru_stime
    return Usage(wall, cpu, peaks["RssAnon"], peaks["VmHWM"], None)


def _read_memory(process_id: int) -> dict[str, int]:
    """Return the bytes of ``RssAnon`` and ``VmHWM`` of a process; none if it is a zombie."""
    status = Path(f"/proc/{process_id}/status").read_text()
    fields = re.findall(r"(RssAnon|VmHWM):\s*(\d+)", status)
    return {name: 1024 * int(size) for name, size in fields}


def measure_median(runs: int, *command: object) -> Usage:
    """Return the usage with the median time of ``runs`` runs of ``command``, after one warm-up
    run."""
    measure_command(*command)
    return sorted(measure_command(*command) for _ in range(runs))[runs // 2]


def measure_fastest(runs: int, commands: Mapping[str, Sequence[object]]) -> dict[str, Usage]:
    """Return the usage of the fastest of ``runs`` runs of each of ``commands``, by name.

    The commands take turns, so that a period of load on a shared machine affects them all.
    """
    rounds = [[measure_command(*command) for command in commands.values()] for _ in range(runs)]
    return dict(zip(commands, map(min, zip(*rounds, strict=True)), strict=True))


def time_call(function: Callable[[], object]) -> float:
    """Return the wall time of ``function()``, in seconds."""
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def format_duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{1000 * seconds:.3g} ms"
    return f"{seconds:.3g} s" if seconds < 600 else f"{seconds / 60:.1f} min"


def format_memory(usage: Usage) -> str:
    """Return the peak anonymous memory of ``usage`` as text, in MB."""
    return f"{usage.anonymous_bytes / 1e6:,.0f} MB" if usage.anonymous_bytes else "–"


def create_parser(description: str | None) -> argparse.ArgumentParser:
    """Return a parser with ``description`` as its help, whose first argument is the data
    directory."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="the directory of benchmark data")
    return parser
