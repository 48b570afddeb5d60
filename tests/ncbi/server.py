"""A mock NCBI server on the loopback interface, with fault injection."""

import gzip
import hashlib
import lzma
import os
import re
import threading
import time
import zlib
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl

import pytest

from placer.ncbi import client
from placer.sequence.records import Genome
from placer.taxonomy.assign import assign_labels
from tests.io.samples import format_fasta, format_genbank, make_dna

ROOT = [("no rank", "cellular organisms"), ("domain", "Eukaryota"), ("clade", "Opisthokonta")]
MURIDAE = [*ROOT, ("kingdom", "Metazoa"), ("family", "Muridae")]
TAXA = {
    10066: MURIDAE,
    10088: [*MURIDAE, ("genus", "Mus")],
    862507: [*MURIDAE, ("genus", "Mus"), ("subgenus", "Mus")],
    10090: [*MURIDAE, ("genus", "Mus"), ("subgenus", "Mus"), ("species", "Mus musculus")],
    501: [*MURIDAE, ("genus", "Mus"), ("no rank", "unclassified Mus"), ("species", "Mus sp. A")],
    10116: [*MURIDAE, ("genus", "Rattus"), ("species", "Rattus norvegicus")],
    37577: [*ROOT, ("kingdom", "Metazoa"), ("genus", "Morus")],
    3497: [*ROOT[:2], ("kingdom", "Viridiplantae"), ("genus", "Morus")],
}
MERGED = {85055: 10090}
GENOMES = {
    "AB000001.1": 10090,
    "AB000002.3": 85055,
    "AB000003.1": 501,
    "AB000004.1": 10116,
    "NC_000001.1": 10090,
    "NC_000002.1": 10116,
    "NC_000003.1": 501,
}
SEQUENCES = {id: make_dna(3000, seed) for seed, id in enumerate(GENOMES)}
CONTIG_ONLY = "NC_000002.1"
TITLES = {}
"""Titles by id, for records whose title is not "mitochondrion, complete genome"."""


class Request(NamedTuple):
    path: str
    fields: dict
    range: str | None
    time: float


class Response(NamedTuple):
    body: bytes
    status: int = 200
    headers: tuple = ()
    truncate_at: int | None = None
    """Drop the connection after this many bytes."""


def get_lineage(taxid):
    return TAXA[MERGED.get(taxid, taxid)]


def format_record(id, origin=True):
    *ancestors, (_, organism) = get_lineage(GENOMES[id])
    lineage = "; ".join(name for _, name in ancestors[1:]) + "."
    return format_genbank(id, SEQUENCES[id], organism, lineage, GENOMES[id], origin)


def format_taxon_xml(taxid):
    def format_node(rank, name, node_taxid=0):
        return (
            f"<TaxId>{node_taxid}</TaxId><ScientificName>{name}</ScientificName><Rank>{rank}</Rank>"
        )

    *ancestors, leaf = get_lineage(taxid)
    lineage = "".join(f"<Taxon>{format_node(*ancestor)}</Taxon>" for ancestor in ancestors)
    aka = f"<AkaTaxIds><TaxId>{taxid}</TaxId></AkaTaxIds>" * (taxid in MERGED)
    leaf = format_node(*leaf, MERGED.get(taxid, taxid))
    return f"<Taxon>{leaf}<LineageEx>{lineage}</LineageEx>{aka}</Taxon>"


def make_xml_response(tag, content):
    doctype = f'<!DOCTYPE {tag} PUBLIC "-//NLM//DTD {tag}//EN" "{tag}.dtd">'
    return Response(f'<?xml version="1.0" ?>\n{doctype}\n<{tag}>{content}</{tag}>'.encode())


def matches_search(id, term):
    """Return whether record ``id`` meets the title and length conditions of the search ``term``."""
    title = TITLES.get(id, "mitochondrion, complete genome")

    def evaluate_term(match):
        value, field = match[1].strip('"'), match[2]
        if field == "SLEN":
            min_length, max_length = map(int, value.split(":"))
            return str(min_length <= len(SEQUENCES[id]) <= max_length)
        return str(field != "Title" or bool(re.search(rf"\b{value}\b", title)))

    expression = re.sub(r'("[^"]*"|[\w:]+)\[(.*?)\]', evaluate_term, term)
    return eval(expression.replace("AND", "and").replace("OR", "or"))


def handle_esearch(db, term, retstart, retmax, idtype=None, **_):
    if db == "taxonomy":
        name = re.fullmatch(r'"(.*)"\[All Names\]', term)[1]
        ids = [taxid for taxid, path in TAXA.items() if path[-1][1].lower() == name.lower()]
    else:
        assert idtype == "acc"
        clade = TAXA.get(int(re.match(r"txid(\d+)\[Organism:exp\] AND mitochondrion", term)[1]))
        if clade is None:  # Entrez searches for the rest of the query
            error = "<ErrorList><PhraseNotFound>txid</PhraseNotFound></ErrorList>"
            return make_xml_response(
                "eSearchResult", f"<Count>1</Count><IdList><Id>AB000001.1</Id></IdList>{error}"
            )
        ids = [
            id
            for id, taxid in GENOMES.items()
            if get_lineage(taxid)[: len(clade)] == clade
            and ("_" in id) == ("refseq[filter]" in term)
            and matches_search(id, term)
        ]
    page = "".join(f"<Id>{id}</Id>" for id in ids[int(retstart) :][: int(retmax)])
    return make_xml_response("eSearchResult", f"<Count>{len(ids)}</Count><IdList>{page}</IdList>")


def handle_efetch(db, id, rettype=None, **_):
    requested_ids = id.split(",")
    if db == "taxonomy":
        known = [taxid for taxid in map(int, requested_ids) if taxid in TAXA or taxid in MERGED]
        return make_xml_response("TaxaSet", "".join(map(format_taxon_xml, known)))
    matching_ids = [
        id for id in GENOMES if id in requested_ids or id.partition(".")[0] in requested_ids
    ]
    if not matching_ids:
        return Response(b"Error: F a i l e d  t o  u n d e r s t a n d  i d", 400)
    records = [
        format_record(id, id != CONTIG_ONLY or rettype == "gbwithparts") for id in matching_ids
    ]
    return Response("\n".join([*records, ""]).encode())


def build_release_files(release):
    refseq = [id for id in GENOMES if "_" in id]
    texts = {
        "mitochondrion.1.genomic.gbff.gz": "".join(
            format_record(i, i != CONTIG_ONLY) for i in refseq[:2]
        ),
        "mitochondrion.2.genomic.gbff.gz": format_record(refseq[2]),
        "mitochondrion.1.1.genomic.fna.gz": "".join(
            format_fasta(i, SEQUENCES[i]) for i in refseq[:2]
        ),
        "mitochondrion.2.1.genomic.fna.gz": format_fasta(refseq[2], SEQUENCES[refseq[2]]),
        "mitochondrion.1.protein.faa.gz": ">p\nMFADRW\n",
        "plastid.1.genomic.gbff.gz": "",
    }
    compressed_files = {name: gzip.compress(text.encode(), mtime=0) for name, text in texts.items()}
    catalogue = "".join(
        f"{hashlib.md5(data).hexdigest()}\t{name}\n" for name, data in compressed_files.items()
    )
    return {
        "RELEASE_NUMBER": f"{release}\n".encode(),
        f"release-catalog/release{release}.files.installed": catalogue.encode(),
        **{f"{name.partition('.')[0]}/{name}": data for name, data in compressed_files.items()},
    }


class MockNcbiServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files = build_release_files(230)
        self.requests = []
        self.faults = []
        self.patch = pytest.MonkeyPatch()

    def add_record(self, id, sequence, organism, lineage, title=None):
        """Serve one more record. ``lineage`` is (rank, name) pairs; taxids are synthetic."""
        path = [(rank or "clade", name) for rank, name in lineage]
        path += [] if path[-1][1] == organism else [("no rank", organism)]
        for end in range(1, len(path) + 1):
            taxid = zlib.crc32(repr(path[:end]).encode()) % 10**9
            self.patch.setitem(TAXA, taxid, [ROOT[0], *path[:end]])
        self.patch.setitem(GENOMES, id, taxid)
        self.patch.setitem(SEQUENCES, id, sequence)
        if title:
            self.patch.setitem(TITLES, id, title)

    def add_haemosporidians(self, shared_data):
        """Serve the haemosporidians in ``shared_data``, including the README's NC_012423."""
        table = shared_data / "reference.tsv"
        selected_ids = {row.split("\t")[0] for row in table.open() if "\tHaemosporida\t" in row}
        text = lzma.decompress((shared_data / "reference.fasta.xz").read_bytes()).decode()
        records = (record.partition("\n") for record in text[1:].split("\n>"))
        genomes = [
            Genome(f"{name}.1", lines.replace("\n", "").encode())
            for header, _, lines in records
            if (name := re.match(r"\w+", header)[0]) in selected_ids
        ]
        for genome in assign_labels(genomes, table):
            self.add_record(genome.id, genome.sequence.decode(), genome.organism, genome.lineage)

    def inject_fault(self, pattern, fault, times=1, after=0):
        """Apply ``fault`` to ``times`` responses for requests that contain ``pattern``.

        The first ``after`` matching requests are unaffected.
        """
        self.faults.append((pattern, iter([None] * after + [fault] * times)))

    def find_requests(self, pattern):
        return [
            request for request in self.requests if pattern in f"{request.path} {request.fields}"
        ]

    def build_response(self, request):
        self.requests.append(request)
        response = self._build_valid_response(request)
        for pattern, faults in self.faults:
            if request in self.find_requests(pattern) and (fault := next(faults, None)):
                return fault(response)
        return response

    def _build_valid_response(self, request):
        if utility := {
            "/eutils/esearch.fcgi": handle_esearch,
            "/eutils/efetch.fcgi": handle_efetch,
        }.get(request.path):
            return utility(**request.fields)
        data = self.files.get(request.path.removeprefix("/release/"))
        if data is None:
            return Response(b"<html>Object not found!</html>", 404)
        if not request.range:
            return Response(data)
        start = int(request.range.removeprefix("bytes=").rstrip("-"))
        span = ("Content-Range", f"bytes {start}-{len(data) - 1}/{len(data)}")
        return Response(data[start:], 206, (span,)) if start < len(data) else Response(b"", 416)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        form = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        request = Request(self.path, dict(parse_qsl(form)), self.headers["Range"], time.monotonic())
        response = self.server.build_response(request)
        self.send_response(response.status)
        for header in (*response.headers, ("Content-Length", len(response.body))):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(response.body[: response.truncate_at])

    do_POST = do_GET

    def do_HEAD(self):
        self.send_response(200)
        self.send_header(
            "Content-Length", len(self.server.files[self.path.removeprefix("/release/")])
        )
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def serve_mock_ncbi():
    """Point placer and its subprocesses at a server, with no proxy and no credentials."""
    with MockNcbiServer() as server:
        patch, address = server.patch, f"http://127.0.0.1:{server.server_port}"
        for name in list(os.environ):
            if name.upper().endswith("_PROXY") or name.startswith("NCBI_"):
                patch.delenv(name)
        patch.setenv("NO_PROXY", "*")
        patch.setenv("PLACER_EUTILS_URL", f"{address}/eutils")
        patch.setenv("PLACER_REFSEQ_URL", f"{address}/release")
        patch.setattr(client, "INITIAL_BACKOFF_SECONDS", 0)
        patch.setattr(client, "REQUEST_INTERVAL_SECONDS", 0)
        threading.Thread(target=server.serve_forever, args=[0.005]).start()
        try:
            yield server
        finally:
            server.shutdown()
            patch.undo()
