"""The time and memory of each command and of its Python call, for ``speed --only every-command``.

``fetch`` and ``build-db --refseq`` are left out, because NCBI's servers decide their time.
"""

import shutil
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import placer
from scripts.benchmarks.accuracy.markdown import format_table
from scripts.benchmarks.speed_context import BenchmarkContext, Command, format_costs, sample_genomes
from scripts.benchmarks.usage import (
    PLACER,
    format_duration,
    measure_command,
    measure_server_start,
    time_call,
)

_SMALL_REFERENCE_SIZE = 30
_BATCH_SIZE = 100
_SAMPLE_KINDS = {"NC_012423": "parasite", "NC_012920": "animal", "NC_016005": "plant"}
"""The accessions of the single queries. Those that the database lacks are skipped."""
_READ_SAMPLES = {
    "shotgun pairs": "reads/SRR22396627_R?.fastq.gz",
    "amplicon pairs": "amplicons/reads/beetles_T4_R?.fastq.gz",
}
"""The files of each sample, as a pattern within the data directory."""


class Job(NamedTuple):
    """A command line, and the Python call that does the same."""

    subject: str
    arguments: Command
    call: Callable[[], object] | None
    """None if the command has no Python function. An iterator that it returns is consumed."""


def time_every_command(context: BenchmarkContext) -> str:
    """Return the time of each command as a process, and of its Python call in a warm process."""
    small_db = context.scratch / "small"
    large_db = shutil.copytree(context.db, context.scratch / "large")
    jobs = list_jobs(context, small_db)
    for job in jobs:
        _time_python_call(job)  # imports, and compiles or loads the kernels
    jobs += _list_database_jobs(context, large_db, len(context.members))
    # All commands run before the calls, since only a whole sequence of jobs restores a database.
    measurements = [
        (measure_server_start if job.arguments[0] == "serve" else measure_command)(
            *PLACER, *job.arguments
        )
        for job in jobs
    ]
    rows = [
        (
            f"`{job.arguments[0]}` {job.subject}",
            format_duration(usage.wall),
            *format_costs(usage),
            _time_python_call(job),
        )
        for job, usage in zip(jobs, measurements, strict=True)
    ]
    header = "", "time", "CPU", "memory", "Python call"
    return format_table("Every command, on every core", header, rows)


def _time_python_call(job: Job) -> str:
    """Run the call of ``job``, and return its wall time as text."""
    if not (call := job.call):
        return "–"

    def run_call() -> None:
        if isinstance(result := call(), Iterator):
            deque(result, maxlen=0)

    return format_duration(time_call(run_call))


def list_jobs(context: BenchmarkContext, db: Path) -> list[Job]:
    """Return the jobs that need no database, and those that build and use a small one as ``db``."""
    fasta = context.write_dataset("few", sample_genomes(context.members, _SMALL_REFERENCE_SIZE))
    labels, image = fasta.with_suffix(".tsv"), context.scratch / "cgr.png"
    subject = f"{_SMALL_REFERENCE_SIZE} genomes"
    build_arguments = "build-db", fasta, "--taxonomy", labels, "--db", db, "--force"
    build_db = partial(placer.build_db, fasta, db, taxonomy=labels, force=True)
    jobs = [
        Job("with a full cache", ("compile",), None),
        Job(subject, build_arguments, build_db),
        Job(f"{subject}, no map", (*build_arguments, "--no-map"), partial(build_db, no_map=True)),
        Job(subject, ("build-map", "--db", db), partial(placer.build_map, db)),
        Job(subject, ("dist", fasta), partial(placer.distances, fasta)),
    ]
    for kind, path in _write_queries(context).items():
        jobs.append(Job(kind, ("annotate", path), partial(placer.annotate, path)))
        if len(genomes := list(placer.read_genomes(path))) == 1:
            jobs.append(
                Job(kind, ("cgr", path, "-o", image), partial(placer.write_cgr, genomes[0], image))
            )
    return [*jobs, *_list_database_jobs(context, db, _SMALL_REFERENCE_SIZE)]


def _write_queries(context: BenchmarkContext) -> dict[str, Path]:
    """Write single genomes of several sizes and a batch; return their paths by description."""
    paths = {
        f"{len(genome.sequence) / 1000:,.0f} kb {_SAMPLE_KINDS[id]}": context.write_dataset(
            id, [genome]
        )
        for genome in context.members
        if (id := genome.id.partition(".")[0]) in _SAMPLE_KINDS
    }
    batch_size = context.scale_count(_BATCH_SIZE)
    return paths | {f"{batch_size} genomes": context.write_queries(batch_size)}


def _list_database_jobs(context: BenchmarkContext, db: Path, record_count: int) -> list[Job]:
    """Return the jobs on the database ``db``, which together leave its records unchanged."""
    return [
        Job(f"{subject}, reference of {record_count:,}", (*arguments, "--db", db), call)
        for iter_jobs in (_iter_query_jobs, _iter_maintenance_jobs)
        for subject, arguments, call in iter_jobs(context, db)
    ]


def _iter_query_jobs(context: BenchmarkContext, db: Path) -> Iterator[Job]:
    """Yield the jobs that identify sequences and reads against ``db``."""
    queries = _write_queries(context)
    *_, (batch_subject, batch) = queries.items()
    traces = sorted((context.data / "traces").glob("*.ab1"))[:2]
    for subject, paths in {**{k: [v] for k, v in queries.items()}, "two traces": traces}.items():
        yield Job(subject, ("place", *paths), partial(placer.place, paths, db))

    def write_output(write: Callable[..., object], path: Path) -> None:
        write(list(placer.place(batch, db)), path, db)

    for option, write, name in (
        ("--html", placer.write_report, "report.html"),
        ("--joint-tree", placer.write_joint_tree, "tree.nwk"),
    ):
        path = context.scratch / name
        yield Job(
            f"`{option}`, {batch_subject}",
            ("place", batch, option, path),
            partial(write_output, write, path),
        )
    for subject, pattern in _READ_SAMPLES.items():
        paths = sorted(context.data.glob(pattern))
        yield Job(subject, ("skim", *paths), partial(placer.skim, paths, db))
    labels = batch.with_suffix(".tsv")
    yield Job(
        batch_subject,
        ("audit", batch, "--taxonomy", labels),
        partial(placer.audit, batch, db, taxonomy=labels),
    )
    yield Job("until its page is served", ("serve", "--no-browser"), None)


def _iter_maintenance_jobs(context: BenchmarkContext, db: Path) -> Iterator[Job]:
    """Yield the jobs that describe, export and draw ``db``, and that change its records."""
    yield Job("as a table", ("info",), partial(placer.open_reference, db))
    yield Job("`--verify`", ("info", "--verify"), None)
    for format in "fasta", "sintax":
        path = context.scratch / f"exported-{format}.fasta"
        yield Job(
            f"as {format}",
            ("export", "--format", format, "-o", path),
            partial(placer.export, path, db, format=format),
        )

    def write_map(path: Path) -> None:
        placer.write_map(placer.make_map(db), path)

    for path in context.scratch / "map.png", context.scratch / "map.html":
        yield Job(f"as {path.suffix[1:].upper()}", ("map", "-o", path), partial(write_map, path))
    new = context.write_dataset("new", [replace(context.unseen[0], id="new")])
    other = context.write_dataset("other", [replace(context.unseen[-1], id="new")])
    labels, other_labels = new.with_suffix(".tsv"), other.with_suffix(".tsv")
    yield Job(
        "one genome",
        ("add", new, "--taxonomy", labels),
        partial(placer.add, new, db, taxonomy=labels),
    )
    yield Job("one genome", ("relabel", other_labels), partial(placer.relabel, other_labels, db))
    yield Job("one genome", ("remove", "new", "--yes"), partial(placer.remove, "new", db))
