"""The output directory of a fetch: stage genomes resumably, then write them with their lineages."""

import json
import logging
import shutil
import sqlite3
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import filelock

from placer.errors import InputError, NetworkError, UsageError
from placer.io.outputs import StrPath, write_atomically
from placer.io.provenance import PROVENANCE_HEADINGS
from placer.io.tables import format_examples
from placer.io.writers import write_fasta, write_taxonomy
from placer.ncbi.client import RESUME_HINT, NcbiClient, compute_md5
from placer.ncbi.entrez import iter_label_batches
from placer.progress import Progress
from placer.sequence.records import Genome, Label, Lineage, Taxon, Unusable

logger = logging.getLogger(__name__)

MAX_UNKNOWN_TAXA = 10
"""The taxids come from NCBI's records, so NCBI Taxonomy is assumed to be failing if it lacks more
than this many of them, and more than a tenth."""


@dataclass(frozen=True)
class FetchResult:
    """The output files of a fetch, which ``build_db`` and ``add`` accept, and the genome count."""

    sequences: Path
    taxonomy: Path
    count: int
    missing: tuple[Unusable, ...] = ()
    """The accessions that could not be fetched, each with the reason."""


class DownloadDirectory:
    """A locked output directory; create it with ``open``.

    Genomes and labels are staged in SQLite, so that memory use is constant and an interrupted fetch
    resumes. A manifest records the request and the checksums of the output files.
    """

    def __init__(self, path: Path, request_key: str) -> None:
        self.sequences_path = path / "sequences.fasta"
        self.taxonomy_path = path / "taxonomy.tsv"
        self.scratch_directory = path / ".download"
        self._request_key = request_key
        self._manifest_path = path / ".fetched.json"
        try:
            self._manifest = dict(json.loads(self._manifest_path.read_bytes()))
        except FileNotFoundError, ValueError, TypeError:
            self._manifest = {}
        self._is_complete = False
        self._connection: sqlite3.Connection

    @classmethod
    @contextmanager
    def open(cls, path: StrPath, request_key: str, force: bool) -> Iterator[DownloadDirectory]:
        """Create and lock the directory at ``path``, and yield it.

        ``request_key`` identifies the fetch. Unless ``force`` is set, raises UsageError if an
        output file exists that was edited or written by another request. The scratch directory is
        deleted on exit if the fetch is complete.
        """
        path = Path(path)
        if path.exists() and not path.is_dir():
            raise UsageError(f"{path} is a file. Give an output directory.")
        with ExitStack() as stack:
            try:
                path.mkdir(parents=True, exist_ok=True)
                stack.enter_context(filelock.FileLock(path / ".fetch.lock", timeout=0))
            except filelock.Timeout:
                raise UsageError(f"Another fetch is writing to {path}. Wait for it.") from None
            except (OSError, NotImplementedError) as error:
                raise UsageError(
                    f"Cannot write to {path} ({getattr(error, 'strerror', error)}). Fetch into a "
                    "writable directory on a local disk; it can be copied afterwards."
                ) from error
            directory = cls(path, request_key)
            if not force:
                directory._check_overwrite()
            directory.scratch_directory.mkdir(exist_ok=True)
            try:
                with closing(
                    sqlite3.connect(directory.scratch_directory / "genomes.sqlite")
                ) as directory._connection:
                    directory._connection.execute(
                        "CREATE TABLE IF NOT EXISTS genomes "
                        "(id TEXT PRIMARY KEY, organism, lineage, taxid, sequence)"
                    )
                    directory._connection.execute(
                        "CREATE TABLE IF NOT EXISTS labels (taxid PRIMARY KEY, organism, lineage)"
                    )
                    directory._connection.execute(
                        "CREATE TABLE IF NOT EXISTS extras "
                        "(id TEXT, heading TEXT, cell TEXT, PRIMARY KEY (id, heading))"
                    )
                    yield directory
            except sqlite3.DatabaseError as error:
                raise InputError(
                    f"Cannot write to {directory.scratch_directory} ({error}). Free some disk "
                    "space or, if there is enough, delete that directory and fetch again."
                ) from error
            if directory._is_complete:
                shutil.rmtree(directory.scratch_directory)

    def store_genome(self, genome: Genome) -> None:
        """Stage ``genome``, replacing any with its id. It is durable after ``commit``."""
        row = genome.id, genome.organism, json.dumps(genome.lineage), genome.taxid, genome.sequence
        self._connection.execute("INSERT OR REPLACE INTO genomes VALUES (?, ?, ?, ?, ?)", row)
        extras = [(genome.id, *column) for column in genome.extra]
        self._connection.executemany("INSERT OR REPLACE INTO extras VALUES (?, ?, ?)", extras)

    def commit(self) -> None:
        self._connection.commit()

    def store_labels(self, labels: Mapping[int, Label]) -> None:
        """Stage the label of each taxid in ``labels``, durably."""
        rows = [(taxid, name, json.dumps(lineage)) for taxid, (name, lineage) in labels.items()]
        self._connection.executemany("INSERT OR REPLACE INTO labels VALUES (?, ?, ?)", rows)
        self.commit()

    def load_labels(self, taxids: Container[int]) -> dict[int, Label]:
        """Return the staged label of each of ``taxids`` that has one."""
        return {
            taxid: Label(organism, _decode_lineage(lineage))
            for taxid, organism, lineage in self._connection.execute("SELECT * FROM labels")
            if taxid in taxids
        }

    def find_stored_id(self, accession: str) -> str | None:
        """Return the staged id for ``accession`` (the latest version if it has none), or None."""
        query = "SELECT id FROM genomes WHERE id = ? OR (id > ? AND id < ?)"
        rows = self._connection.execute(query, (accession, f"{accession}.", f"{accession}/"))
        return max((id for (id,) in rows), key=lambda id: (len(id), id), default=None)

    def load_genome(self, id: str, *, with_sequence: bool = False) -> Genome:
        """Return the staged genome ``id``, with an empty sequence unless ``with_sequence``."""
        sequence_column = "sequence" if with_sequence else "x''"
        query = f"SELECT organism, lineage, taxid, {sequence_column} FROM genomes WHERE id = ?"
        organism, lineage_json, taxid, bases = self._connection.execute(query, (id,)).fetchone()
        query = "SELECT heading, cell FROM extras WHERE id = ?"
        extra = tuple(self._connection.execute(query, (id,)))
        return Genome(id, bases, organism, _decode_lineage(lineage_json), taxid=taxid, extra=extra)

    def find_completed_fetch(self, release: str) -> FetchResult | None:
        """Return the result of this request for ``release``, if its output files are unmodified."""
        manifest = self._manifest
        if (manifest.get("request"), manifest.get("release")) != (self._request_key, release):
            return None
        if manifest.get("md5") != [
            compute_md5(self.sequences_path),
            compute_md5(self.taxonomy_path),
        ]:
            return None
        self._is_complete = True
        missing = tuple(Unusable(*item) for item in manifest["missing"])
        return FetchResult(self.sequences_path, self.taxonomy_path, manifest["count"], missing)

    def write_outputs(
        self,
        ids: Sequence[str],
        labels: Mapping[int, Label],
        missing: Mapping[str, str],
        release: str = "",
    ) -> FetchResult:
        """Write the staged genomes ``ids`` to the two output files, and update the manifest.

        ``labels`` maps taxids to labels that replace the genomes' own. ``missing`` maps accessions
        to failure reasons. If any are missing and there is no RefSeq ``release`` number, the staged
        genomes are kept for a retry.
        """

        def iter_genomes(with_sequence: bool) -> Iterator[Genome]:
            for id in ids:
                genome = self.load_genome(id, with_sequence=with_sequence)
                label = labels.get(genome.taxid or 0)
                yield replace(genome, **label._asdict()) if label else genome

        failures = [(id, f"{id}: {cause}") for id, cause in missing.items()]
        with (
            write_atomically(self.sequences_path) as fasta_path,
            write_atomically(self.taxonomy_path) as table_path,
        ):
            with fasta_path.open("w", encoding="utf-8", newline="") as stream:
                for genome in iter_genomes(with_sequence=True):
                    write_fasta(stream, genome)
            with table_path.open("w", encoding="utf-8", newline="") as stream:
                write_taxonomy(stream, iter_genomes(with_sequence=False), PROVENANCE_HEADINGS)
            manifest = {  # written first, so it covers both the old and the new files
                "request": self._request_key,
                "release": release,
                "count": len(ids),
                "missing": failures,
                "md5": [compute_md5(fasta_path), compute_md5(table_path)],
                "replaced": [compute_md5(self.sequences_path), compute_md5(self.taxonomy_path)],
            }
            with write_atomically(self._manifest_path) as temporary_path:
                temporary_path.write_text(json.dumps(manifest), encoding="utf-8")
        self._is_complete = bool(release) or not missing
        unusable = tuple(Unusable(*failure) for failure in failures)
        return FetchResult(self.sequences_path, self.taxonomy_path, len(ids), unusable)

    def _check_overwrite(self) -> None:
        """Raise UsageError if an output file exists whose checksum this request did not record."""
        known_checksums = []
        if self._manifest.get("request") == self._request_key:
            known_checksums = [*self._manifest.get("md5", ()), *self._manifest.get("replaced", ())]
        for path in (self.sequences_path, self.taxonomy_path):
            if path.exists() and (compute_md5(path) or "") not in known_checksums:
                raise UsageError(
                    f"{path} exists, and was edited or written by something other than this "
                    "fetch. Choose another directory, or pass --force to replace it."
                )


def _decode_lineage(text: str) -> Lineage:
    return tuple(Taxon(*node) for node in json.loads(text))


def finalize_download(
    client: NcbiClient,
    directory: DownloadDirectory,
    ids: Iterable[str],
    missing: Mapping[str, str],
    progress: Progress,
    release: str = "",
) -> FetchResult:
    """Fetch the lineages of the staged genomes ``ids``, and write the output files in id order.

    ``missing`` maps accessions to failure reasons. ``release`` is the RefSeq release number, if
    any. Raises InputError if ``ids`` is empty.
    """
    taxids = {id: directory.load_genome(id).taxid for id in sorted(set(ids))}
    if not taxids:
        causes = "".join(f"\n  {id}: {cause}" for id, cause in list(missing.items())[:10])
        raise InputError(f"No genome was fetched, so nothing was written.{causes}")
    distinct_taxids = set(filter(None, taxids.values()))
    labels = directory.load_labels(distinct_taxids)
    progress("Fetching lineages", len(labels), len(distinct_taxids))
    for batch in iter_label_batches(client, distinct_taxids - labels.keys()):
        directory.store_labels(batch)
        labels |= batch
        progress("Fetching lineages", len(labels), len(distinct_taxids))
    if len(distinct_taxids) - len(labels) > max(MAX_UNKNOWN_TAXA, len(distinct_taxids) / 10):
        raise NetworkError(
            f"NCBI Taxonomy gave lineages for only {len(labels):,} of {len(distinct_taxids):,} "
            f"taxa. {RESUME_HINT}"
        )
    if unranked_ids := [id for id, taxid in taxids.items() if taxid not in labels]:
        logger.info(
            "NCBI Taxonomy had no entry for %d genomes (%s); they keep their records' unranked "
            "lineages.",
            len(unranked_ids),
            format_examples(unranked_ids),
        )
    return directory.write_outputs(list(taxids), labels, missing, release if labels else "")
