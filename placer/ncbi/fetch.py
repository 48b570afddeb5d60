"""Download mitogenomes with ranked lineages from NCBI."""

import hashlib
import json
import logging
from collections.abc import Iterable
from contextlib import closing

from placer.errors import UsageError
from placer.io.identifiers import is_accession
from placer.io.outputs import StrPath
from placer.ncbi.client import NcbiClient
from placer.ncbi.download_directory import DownloadDirectory, FetchResult, finalize_download
from placer.ncbi.entrez import search_mitogenomes
from placer.ncbi.genbank import fetch_records
from placer.ncbi.refseq import fetch_release
from placer.progress import Progress, ignore_progress

__all__ = ["FetchResult", "fetch"]

logger = logging.getLogger(__name__)

_MALFORMED_MESSAGE = "This is not a nucleotide accession, such as NC_012920 or MW539688.1."


def fetch(
    folder: StrPath,
    *,
    accessions: str | Iterable[str] = (),
    taxa: str | int | Iterable[str | int] = (),
    refseq: bool = False,
    force: bool = False,
    progress: Progress = ignore_progress,
) -> FetchResult:
    """Download ``sequences.fasta`` and ``taxonomy.tsv`` to the directory ``folder``.

    Fetches ``accessions``, and every mitogenome of ``taxa`` (names or taxids) in GenBank or,
    with ``refseq``, in RefSeq. ``refseq`` alone fetches the whole RefSeq mitochondrion release.
    ``force`` replaces files that an identical call did not write. An interrupted call resumes.

    Returns the two paths, the genome count, and the accessions that could not be fetched.
    """
    accession_texts = [accessions] if isinstance(accessions, str) else accessions
    requested_ids = sorted(
        {id.upper() for item in accession_texts for id in item.replace(",", " ").split()}
    )
    taxon_names = sorted(
        {str(taxon) for taxon in ([taxa] if isinstance(taxa, str | int) else taxa)}
    )
    if not requested_ids and not taxon_names:
        if refseq:
            return fetch_release(folder, force=force, progress=progress)
        raise UsageError("Specify what to fetch: accessions, --taxon NAME, or --refseq.")
    if refseq and not taxon_names:
        raise UsageError("Use --refseq alone or with --taxon. Omit it to fetch accessions.")

    request_key = hashlib.sha256(
        json.dumps([requested_ids, taxon_names, refseq]).encode()
    ).hexdigest()
    with (
        closing(NcbiClient()) as client,
        DownloadDirectory.open(folder, request_key, force) as directory,
    ):
        missing = {id[:60]: _MALFORMED_MESSAGE for id in requested_ids if not is_accession(id)}
        valid_ids = set(filter(is_accession, requested_ids))
        for name in taxon_names:
            taxon_ids = search_mitogenomes(client, name, refseq)
            logger.info("NCBI has %s mitogenomes of %s.", f"{len(taxon_ids):,}", name)
            valid_ids.update(taxon_ids)
        missing |= fetch_records(client, directory, sorted(valid_ids), progress)
        return finalize_download(
            client,
            directory,
            filter(None, map(directory.find_stored_id, valid_ids)),
            missing,
            progress,
        )
