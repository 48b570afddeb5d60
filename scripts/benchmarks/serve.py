"""The latency of a barcode in ``placer serve`` against ``placer place``, and the server's memory.

A request is timed from its upload until its HTML report is downloaded. Each barcode is a different
segment of a genome of the reference. It runs on Linux.
"""

import argparse
import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from random import Random
from statistics import median

import httpx

from placer.builder.open_database import open_reference
from scripts.benchmarks.usage import PLACER, format_duration, measure_median, time_call

_BARCODE_BASES = 658
_WARM_UP_REQUESTS = 50
_REPORT_INTERVAL = 250


def iter_barcodes(db: Path | None) -> Iterator[bytes]:
    """Yield random segments of the genomes of ``db`` as FASTA records, without end."""
    reference, rng = open_reference(db), Random(0)
    while True:
        genome = reference.sequence(int(rng.choice(reference.genome_rows.tolist())))
        start = rng.randrange(len(genome) - _BARCODE_BASES)
        yield b">query\n%s\n" % genome[start : start + _BARCODE_BASES]


def fetch_report(client: httpx.Client, fasta: bytes) -> None:
    """Submit ``fasta`` as the page does, wait for its job, and download its report."""
    job_url = "jobs/" + client.post("jobs", files={"files": ("pasted.txt", fasta)}).json()["id"]
    while client.get(job_url).json()["state"] == "running":
        pass
    client.get(f"{job_url}/placer.html").raise_for_status()


def read_process_usage(pid: int) -> tuple[float, float]:
    """Return the CPU seconds and the anonymous memory in MB of the process ``pid``."""
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    (kilobytes,) = re.findall(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), int(kilobytes) * 1024 / 1e6


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--db", type=Path)
    parser.add_argument("--requests", type=int, default=1_000)
    arguments = parser.parse_args(argv)
    options = ["--threads", "1", *(["--db", str(arguments.db)] if arguments.db else [])]
    barcodes = iter_barcodes(arguments.db)
    with tempfile.NamedTemporaryFile() as query:
        Path(query.name).write_bytes(next(barcodes))
        usage = measure_median(3, *PLACER, "place", query.name, *options)
    print(f"place: {format_duration(usage.wall)} wall, {format_duration(usage.cpu)} CPU")

    command = [*PLACER, "serve", "--no-browser", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            url = server.stdout.readline().strip()
            with httpx.Client(base_url=url, timeout=600, trust_env=False) as client:
                for _ in range(_WARM_UP_REQUESTS):
                    fetch_report(client, next(barcodes))
                start_cpu, megabytes = read_process_usage(server.pid)
                print(f"warm: {megabytes:.1f} MB")
                durations = []
                for count in range(1, arguments.requests + 1):
                    fasta = next(barcodes)
                    durations.append(time_call(partial(fetch_report, client, fasta)))
                    if count % _REPORT_INTERVAL == 0:
                        print(f"{count:,} requests: {read_process_usage(server.pid)[1]:.1f} MB")
                cpu = (read_process_usage(server.pid)[0] - start_cpu) / arguments.requests
        finally:
            server.send_signal(signal.SIGINT)
    print(f"serve: {format_duration(median(durations))} wall, {format_duration(cpu)} CPU")
