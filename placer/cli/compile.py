"""``placer compile``, and the sample jobs that reach the kernels of every command."""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import placer
from placer.cli import options
from placer.cli.terminal import print_message, show_progress_bar
from placer.sequence.records import Genome

_BARCODE = slice(5500, 6150)
"""The bases of a starter genome that lie within COX1."""
_MAPPED_FRAGMENT_COUNT = 340
"""Enough genomes for a map with landmarks."""


def run(threads: options.Threads = None) -> None:
    """Compile the code of every command for this processor, as for a read-only image."""
    from placer.native.precompile import precompile_on_cache_miss

    logging.getLogger("placer").setLevel(logging.ERROR)
    with (
        TemporaryDirectory() as directory,
        precompile_on_cache_miss(tuple(SAMPLE_JOBS), threads, show_progress_bar),
        show_progress_bar() as progress,
    ):
        for done_count, run_job in enumerate(SAMPLE_JOBS.values(), 1):
            run_job(Path(directory))
            progress("Running sample jobs", done_count, len(SAMPLE_JOBS))
    print_message("The compiled code is cached.")


def _run_place_job(directory: Path) -> None:
    """Build the starter as ``directory/db``, and place a genome as the README does."""
    from placer.builder.starter import get_packaged_path

    fasta, table = map(get_packaged_path, ("starter.fasta", "starter.tsv"))
    placer.build_db(fasta, directory / "db", taxonomy=table)
    list(placer.place(get_packaged_path("examples") / "known_species.fasta", directory / "db"))


def _run_skim_job(directory: Path) -> None:
    """Identify shotgun reads and amplicons of the genomes of ``directory/db``."""
    host, *_, donor = (genome.sequence for genome in _read_genomes(directory))
    starts = range(0, len(host) - 300, 20)
    _write_pairs(directory / "shotgun", [host[start : start + 300] for start in starts])
    _write_pairs(directory / "amplicons", [host[_BARCODE][:250], donor[_BARCODE][:250]] * 100)
    for sample in "shotgun", "amplicons":
        list(placer.skim(directory / sample, directory / "db"))


def _run_other_jobs(directory: Path) -> None:
    """Run the other commands, and ``place`` on each kind of query, with ``directory/db``."""
    from placer.builder.starter import get_packaged_path

    db, genomes = directory / "db", _read_genomes(directory)
    host, donor = genomes[0].sequence, genomes[-1].sequence
    barcode = host[_BARCODE]
    placer.add(replace(genomes[0], id="barcode", sequence=barcode), db)
    sequences = {
        "genome": host,
        "chimera": host[:6000] + donor[6000:7500] + host[7500:],
        "barcode": host[:30][::-1] + barcode[:300] + b"RYRY" + barcode[305:],
        "foreign": host[::-1][:3000],
    }
    queries = [Genome(id, sequence) for id, sequence in sequences.items()]
    results = list(placer.place([*queries, get_packaged_path("examples")], db))
    placer.write_report(results, directory / "report.html", db)
    placer.write_joint_tree(results, directory / "tree.nwk", db)
    list(placer.annotate(queries))
    placer.audit(None, db)
    fragments = [
        replace(genome, id=f"{genome.id}:{start}", sequence=genome.sequence[start : start + 2100])
        for start in range(0, 3000, 200)
        for genome in genomes
    ]
    placer.build_db(fragments[:_MAPPED_FRAGMENT_COUNT], directory / "mapped", k=5)


SAMPLE_JOBS: dict[str, Callable[[Path], None]] = {
    "place": _run_place_job,
    "skim": _run_skim_job,
    "other": _run_other_jobs,
}
"""The jobs by name. They run in this order, in one directory."""


def _read_genomes(directory: Path) -> list[Genome]:
    reference = placer.open_reference(directory / "db")
    return [reference.genome(row) for row in range(len(reference))]


def _write_pairs(directory: Path, inserts: list[bytes]) -> None:
    """Write a pair of 150-base reads for each of ``inserts`` to two files in a new
    ``directory``."""
    from placer.sequence.encoding import reverse_complement

    directory.mkdir()
    for name, sequences in ("R1", inserts), ("R2", map(reverse_complement, inserts)):
        records = (
            b"@read%d\n%s\n+\n%s\n" % (index, sequence[:150], b"I" * 150)
            for index, sequence in enumerate(sequences)
        )
        (directory / f"sample_{name}.fastq").write_bytes(b"".join(records))
