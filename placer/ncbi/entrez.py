"""Search NCBI's databases and look up taxa, through the E-utilities that return XML."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from placer.errors import InputError
from placer.io import limits
from placer.io.lineages import build_ranked_lineage
from placer.ncbi.client import NcbiClient, TransientError, UnknownIdError, is_unknown_id_response
from placer.sequence.records import Label

SEARCH_PAGE_SIZE = 10_000
TAXA_PER_REQUEST = 200
MAX_REQUESTS_PER_ID = 2
"""A successful response may silently omit ids, so omitted ones are requested again."""

_REFSEQ_FILTER = "refseq[filter]"
_GENBANK_FILTER = (
    "ddbj_embl_genbank[filter] AND (genome[Title] OR mitogenome[Title] OR chromosome[Title] "
    f'OR ("complete sequence"[Title] AND 5000:{limits.MAX_GENOME_BASES}[SLEN])) '
    f"AND 1000:{limits.MAX_GENOME_BASES}[SLEN]"
)
"""Genes and D-loops are titled "complete sequence" too, but are shorter than any mitogenome."""


def search_mitogenomes(client: NcbiClient, taxon: str, refseq: bool) -> list[str]:
    """Return the mitogenome accessions of ``taxon``, a name or a taxid.

    Searches RefSeq if ``refseq`` is set, else GenBank. Raises InputError if there are none.
    """
    term = (
        f"txid{_resolve_taxid(client, taxon)}[Organism:exp] AND mitochondrion[filter] "
        f"AND biomol_genomic[PROP] AND {_REFSEQ_FILTER if refseq else _GENBANK_FILTER}"
    )
    accessions = _search_ids(client, db="nuccore", term=term, idtype="acc")
    if not accessions:
        source, hint = ("RefSeq", "drop --refseq or ") if refseq else ("GenBank", "")
        raise InputError(f"{source} has no mitogenome of {taxon}: {hint}try a broader taxon.")
    return accessions


def iter_label_batches(client: NcbiClient, taxids: Iterable[int]) -> Iterator[dict[int, Label]]:
    """Yield the current name and ranked lineage of ``taxids``, one request's worth at a time.

    Unknown taxids are omitted. A merged taxid gets the label of the taxon that replaced it.
    """
    pending = set(taxids)
    for _ in range(MAX_REQUESTS_PER_ID):
        for batch in batched(sorted(pending), TAXA_PER_REQUEST, strict=False):
            labels = _fetch_label_batch(client, batch)
            pending -= labels.keys()
            yield labels


def _fetch_label_batch(client: NcbiClient, taxids: Sequence[int]) -> dict[int, Label]:
    """Return the label of each known taxid in ``taxids``, from one efetch request."""
    ids = ",".join(map(str, taxids))
    try:
        taxa = client.call_with_retries(
            lambda: _request_xml(client, "efetch", "TaxaSet", db="taxonomy", id=ids, retmode="xml")
        )
    except UnknownIdError:  # every taxid is unknown
        return {}
    labels = {}
    for taxon in taxa.iterfind("Taxon"):
        nodes = [*taxon.iterfind("LineageEx/Taxon"), taxon]
        ranked_names = [
            (node.findtext("Rank"), node.findtext("ScientificName", "")) for node in nodes
        ]
        for alias in (*taxon.iterfind("TaxId"), *taxon.iterfind("AkaTaxIds/TaxId")):
            labels[alias.text] = Label(ranked_names[-1][1], build_ranked_lineage(ranked_names))
    return {taxid: labels[str(taxid)] for taxid in taxids if str(taxid) in labels}


def _resolve_taxid(client: NcbiClient, taxon: str) -> int:
    """Return the taxid of ``taxon``, a name or a number.

    Raises InputError if the name is unknown, or belongs to taxa that are not nested.
    """
    name = " ".join(taxon.replace('"', " ").replace("_", " ").split())
    digits = name.removeprefix("txid")
    if digits.isascii() and digits.isdecimal():
        return int(digits)
    taxids = _search_ids(client, db="taxonomy", term=f'"{name}"[All Names]') if name else []
    batches = iter_label_batches(client, [int(taxid) for taxid in taxids if taxid.isdecimal()])
    labels = {taxid: label for batch in batches for taxid, label in batch.items()}
    exact_matches = {
        t: label for t, label in labels.items() if label.organism.lower() == name.lower()
    }
    labels = exact_matches or labels
    if not labels:
        raise InputError(f"NCBI Taxonomy has no taxon {taxon!r}. Check it, or give the taxid.")
    broadest = min(labels, key=lambda taxid: len(labels[taxid].lineage))
    lineage = labels[broadest].lineage
    # A genus and its subgenus of the same name are not homonyms.
    if all(label.lineage[: len(lineage)] == lineage for label in labels.values()):
        return broadest
    choices = "".join(
        f"\n  --taxon {taxid}: " + "; ".join(node.name for node in label.lineage if node.rank)
        for taxid, label in labels.items()
    )
    raise InputError(f"Several taxa are named {taxon!r}. Give one by its taxid:{choices}")


def _search_ids(client: NcbiClient, **query: str) -> list[str]:
    """Return the distinct ids from all result pages of the esearch ``query``."""
    ids: list[str] = []
    total_count = 1

    def fetch_page() -> tuple[int, list[str]]:
        result = _request_xml(
            client, "esearch", "eSearchResult", retstart=len(ids), retmax=SEARCH_PAGE_SIZE, **query
        )
        count_text = result.findtext("Count", "")
        page_ids = [element.text or "" for element in result.iterfind("IdList/Id")]
        if not count_text.isdecimal() or (not page_ids and int(count_text) > len(ids)):
            raise TransientError("a page of search results was empty")
        if query["db"] == "nuccore" and result.find("ErrorList/*") is not None:
            return 0, []  # Entrez drops a term that it cannot find, and searches for the rest
        return int(count_text), page_ids

    while len(ids) < total_count:
        total_count, page_ids = client.call_with_retries(fetch_page)
        ids += page_ids
    return list(dict.fromkeys(ids))


def _request_xml(client: NcbiClient, utility: str, root_tag: str, **fields: str | int) -> Element:
    """Call ``utility`` once with ``fields``, and return the XML root, which must be ``root_tag``.

    NCBI reports many errors in the body of an HTTP 200 response. These raise UnknownIdError or
    TransientError.
    """
    with client.call_eutility(utility, **fields) as response:
        body = response.read()
    try:
        root = ElementTree.fromstring(body)
    except ElementTree.ParseError:
        root = None
    if root is None or root.tag != root_tag or root.find(".//ERROR") is not None:
        if utility == "efetch" and is_unknown_id_response(body):
            raise UnknownIdError
        text = body.decode(errors="replace") if root is None else " ".join(root.itertext())
        raise TransientError(f"{utility} returned {client.sanitize_excerpt(text)!r}")
    return root
