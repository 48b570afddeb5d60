"""Fetch GenBank records by accession, and reject incomplete ones."""

import re
from collections.abc import Sequence
from itertools import batched

from placer.errors import InputError, NetworkError
from placer.io.flatfile import FlatRecord
from placer.io.formats import UnparsedText, read_records
from placer.io.identifiers import strip_version
from placer.io.iupac import BlankRecordError, RecordError
from placer.ncbi.client import NcbiClient, TransientError, UnknownIdError, is_unknown_id_response
from placer.ncbi.download_directory import DownloadDirectory
from placer.ncbi.entrez import MAX_REQUESTS_PER_ID
from placer.progress import Progress
from placer.sequence.records import Genome

RECORDS_PER_REQUEST = 100

_NOT_FOUND_MESSAGE = (
    "NCBI returned no such nucleotide record. It may be mistyped, withdrawn or replaced."
)
_DAMAGED_MESSAGE = "The record arrived damaged every time. Try again later."
_NO_SEQUENCE_MESSAGE = "The record contains no sequence. Give the accessions of its contigs."
_MAX_ERROR_RESPONSE_BYTES = 1 << 16
_ERROR_TEXT_PATTERN = re.compile(rb"\n(?:Error\b|<|\{)|Resource temporarily unavailable")


def parse_complete_genome(record: FlatRecord) -> Genome:
    """Return the genome in ``record``.

    Raises BlankRecordError if it has no sequence, and RecordError if it is truncated or contains an
    error message.
    """
    if not record.is_terminated or _ERROR_TEXT_PATTERN.search(record.text):
        raise RecordError(record.line, "the record is damaged.")
    genome = record.to_genome()
    if len(genome.sequence) != record.declared_length:
        raise RecordError(record.line, "the sequence length differs from the declared length.")
    return genome


def fetch_records(
    client: NcbiClient, directory: DownloadDirectory, accessions: Sequence[str], progress: Progress
) -> dict[str, str]:
    """Download and stage each of ``accessions`` that ``directory`` lacks.

    Returns the failure reason of each accession that could not be fetched.
    """
    pending = [accession for accession in accessions if not directory.find_stored_id(accession)]
    done_count = len(accessions) - len(pending)
    missing: dict[str, str] = {}
    for batch in batched(pending, RECORDS_PER_REQUEST, strict=False):
        progress("Fetching genomes", done_count, len(accessions))
        missing |= _BatchFetcher(client, directory, batch).run()
        done_count += len(batch)
    return missing


class _BatchFetcher:
    """Requests a batch of accessions until each is staged or known to be unavailable."""

    def __init__(
        self, client: NcbiClient, directory: DownloadDirectory, accessions: Sequence[str]
    ) -> None:
        self.client = client
        self.directory = directory
        self.pending = list(accessions)
        self.damaged: set[str] = set()
        self.missing: dict[str, str] = {}

    def run(self) -> dict[str, str]:
        """Fetch the batch, and return the failure reason of each unavailable accession."""
        requests_left = MAX_REQUESTS_PER_ID
        while self.pending and requests_left:
            try:
                self.client.retry_while_progressing(
                    self._request_pending, lambda: -len(self.pending)
                )
                requests_left -= 1
            except UnknownIdError:  # one unknown id can fail the whole request, so bisect
                if len(self.pending) == 1:
                    break
                for half in batched(self.pending, (len(self.pending) + 1) // 2, strict=False):
                    self.missing |= _BatchFetcher(self.client, self.directory, half).run()
                return self.missing
            except NetworkError:
                if not self.damaged:  # the service is failing, not particular records
                    raise
                self.missing |= dict.fromkeys(sorted(self.damaged), _DAMAGED_MESSAGE)
                self.pending = [id for id in self.pending if id not in self.damaged]
        return self.missing | dict.fromkeys(self.pending, _NOT_FOUND_MESSAGE)

    def _request_pending(self) -> None:
        """Request the pending accessions once, and stage the complete records in the response.

        Raises UnknownIdError if NCBI rejects an id, and TransientError if a retry may get more.
        """
        self.damaged.clear()
        response_path = self.directory.scratch_directory / "response.gb"
        fields = {"db": "nuccore", "rettype": "gbwithparts", "retmode": "text"}
        transfer_error, error_message = None, ""
        try:
            with (
                response_path.open("wb") as stream,
                self.client.call_eutility(
                    "efetch", id=",".join(self.pending), **fields
                ) as response,
            ):
                stream.writelines(response.iter_bytes())
        except TransientError as error:  # records received before the interruption are stored
            transfer_error = error
        try:
            for record in read_records(response_path):
                if isinstance(record, FlatRecord):
                    self._store_record(record)
                elif isinstance(record, UnparsedText) and is_unknown_id_response(record.text):
                    raise UnknownIdError
                else:
                    error_message = "efetch returned an error instead of a record"
        except InputError:
            with response_path.open("rb") as response_file:
                body = response_file.read(_MAX_ERROR_RESPONSE_BYTES)
            if len(body) < _MAX_ERROR_RESPONSE_BYTES and is_unknown_id_response(body):
                raise UnknownIdError from None
            excerpt = self.client.sanitize_excerpt(body.decode(errors="replace"))
            error_message = f"efetch returned no GenBank records, but {excerpt!r}"
        finally:
            self.directory.commit()
            response_path.unlink()
        if self.pending and transfer_error:
            self.damaged.clear()  # the connection failed; the truncated record may be valid
            raise transfer_error
        if self.pending and (error_message or self.damaged):
            raise TransientError(error_message or "records arrived damaged")

    def _store_record(self, record: FlatRecord) -> None:
        """Stage ``record`` if it is pending and complete; otherwise mark it missing or damaged."""
        matching_ids = {record.id, strip_version(record.id)}.intersection(self.pending)
        if not matching_ids:
            return
        try:
            self.directory.store_genome(parse_complete_genome(record))
        except BlankRecordError:
            self.missing |= dict.fromkeys(matching_ids, _NO_SEQUENCE_MESSAGE)
        except RecordError:
            self.damaged |= matching_ids
            return
        self.pending = [accession for accession in self.pending if accession not in matching_ids]
