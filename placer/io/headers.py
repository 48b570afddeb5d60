"""Parse the id and the taxon from FASTA headers, including the formats of barcode libraries."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from placer.io import limits
from placer.io.identifiers import ACCESSION_PATTERN, is_accession
from placer.io.lineages import (
    TaxonAnnotation,
    add_binomial,
    infer_lineage,
    is_lineage,
    parse_annotation,
    parse_bold_annotation,
    split_lineage,
)
from placer.io.obitools import parse_obitools_attributes
from placer.io.provenance import UNVERIFIED_COLUMNS
from placer.io.scientific_names import (
    has_english_term,
    is_latin_binomial,
    normalize_name,
    parse_binomial,
)
from placer.sequence.records import Columns

if TYPE_CHECKING:
    from placer.sequence.counts import SampleCounts

_NAME_CACHE_SIZE = 1 << 18
"""Each distinct name is parsed once, and its records share the result."""

_MARKER = r"(?i:COI+(?:-\w+)?|COX\w+|CYTB|ND\w+|\d\dS[\w-]*|D-loop|ATP\d|ITS\d?|matK|rbcLa?)"
_TITLE_PREFIX = re.compile(r"^(?:(?:UNVERIFIED\w*|(?:MAG )?TPA\w*|MAG|TSA|TLS|PREDICTED): ?)+")
_AFTER_ORGANISM = re.compile(
    r",| (?:mitochondri|mitogenome|kinetoplast|voucher|isolate|haplotype|clone|cytochrome|complete"
    r"|partial|genome|NADH|tRNA|D-loop|control region|\d\dS\b|(?:small|large) subunit|CO[IX1])"
)
_KRAKEN_TAXID = re.compile(r"\|?kraken:taxid\|([0-9]{1,9})\b")
_OPEN_NOMENCLATURE = re.compile(r"[A-Z][a-z]+ (?:sp|cf|aff|nr)\.")
_READ_NAME = re.compile(
    r"\S*(?::\d+:\d+:\d+|/[12](?!\S)|/ccs)|[SED]RR\d+\.\d|[0-9a-f]{8}-[0-9a-f]{4}-|r(?:ead)?_?\d+\b"
)


class Header(NamedTuple):
    """A parsed header and its original ``text``. If ``id`` is empty, the reader assigns one."""

    id: str
    annotation: TaxonAnnotation = TaxonAnnotation()
    text: str = ""
    extra: Columns = ()
    counts: SampleCounts | None = None


def parse_header(text: str) -> Header:
    """Parse the header ``text``, without its ``>``. In an unknown format the first token is the id.

    >>> header = parse_header("seq1;tax=g:Mus,s:Mus_musculus;")
    >>> header.id, header.annotation.organism
    ('seq1', 'Mus musculus')
    """
    for required_text, pattern, parse_field in (
        _HEADER_FORMATS if ";" in text or "|" in text or "_" in text else _UNDELIMITED_FORMATS
    ):
        if required_text in text and (match := pattern.match(text)):
            fields = match.groupdict("")
            if (annotation := parse_field(fields["name"])) is not None:
                id = fields["id"]
                if "part" in fields:
                    id = append_marker(id, fields["part"])
                return Header(id, annotation, text)
    tokens = text.split(None, 1)
    if len(tokens) < 2:
        return Header(text, _EMPTY_ANNOTATION, text)
    extra = UNVERIFIED_COLUMNS if tokens[1].startswith("UNVERIFIED") else ()
    return Header(tokens[0], _parse_title(tokens[1], tokens[0]), text, extra)


def append_marker(specimen_id: str, marker: str) -> str:
    """Return ``specimen_id|marker``, or ``specimen_id`` if ``marker`` is empty or COI-5P."""
    return specimen_id if marker in ("", "COI-5P") else f"{specimen_id}|{marker}"


def is_read_name(header: str) -> bool:
    """Return whether ``header`` is a read name from a sequencer, the SRA or a read simulator."""
    return bool(_READ_NAME.match(header))


@lru_cache(_NAME_CACHE_SIZE)
def _parse_lineage_field(text: str) -> TaxonAnnotation | None:
    """Parse ``text`` as a delimited lineage. Return None if it is not one, or is too long."""
    if text.count(";") + text.count(",") > limits.MAX_LINEAGE_NODES:
        return None
    nodes = split_lineage(text)
    return parse_annotation(nodes, rank_by_position=True) if is_lineage(nodes) else None


@lru_cache(_NAME_CACHE_SIZE)
def _parse_bold_field(text: str) -> TaxonAnnotation:
    return parse_bold_annotation(text.split(","))


@lru_cache(_NAME_CACHE_SIZE)
def _parse_taxon_field(name: str) -> TaxonAnnotation:
    """Return the annotation for a header field that contains one taxon ``name`` of any rank."""
    return TaxonAnnotation(normalize_name(name), infer_lineage(name))


def _parse_kraken_header(text: str) -> TaxonAnnotation | None:
    """Return the taxid and organism in the header ``text``, or None if it has no taxid."""
    if not (match := _KRAKEN_TAXID.search(text)):
        return None
    id, _, title = _KRAKEN_TAXID.sub("", text).strip("| ").partition(" ")
    return _parse_title(title.strip(), id)._replace(taxid=int(match[1]))


def _parse_title(text: str, id: str | None = None) -> TaxonAnnotation:
    """Return the annotation for the free ``text`` after ``id``, with a lineage if it names a taxon.

    An INSDC title always starts with the organism; ``id=None`` declares ``text`` to be one. A
    sample name can resemble an accession, so ``id`` also needs a version, a RefSeq prefix or a
    typical title.
    """
    title = _TITLE_PREFIX.sub("", text) if ":" in text else text
    organism_end = _AFTER_ORGANISM.search(title)
    is_archive_title = id is None or (is_accession(id) and (bool(organism_end) or not id.isalnum()))
    return _parse_organism(
        title[: organism_end.start()] if organism_end else title, is_archive_title
    ) or TaxonAnnotation(text)


@lru_cache(_NAME_CACHE_SIZE)
def _parse_organism(name: str, is_archive_title: bool) -> TaxonAnnotation | None:
    """Return the annotation for ``name``, or None if it is not a credible scientific name.

    Unless ``is_archive_title`` is true, the name must be a binomial with a Latin ending.
    """
    if species := parse_binomial(name):
        is_trusted = (
            not has_english_term(species) if is_archive_title else is_latin_binomial(species)
        )
        return TaxonAnnotation(name, add_binomial((), species)) if is_trusted else None
    return (
        TaxonAnnotation(name, infer_lineage(name))
        if is_archive_title and _OPEN_NOMENCLATURE.match(name)
        else None
    )


_EMPTY_ANNOTATION = TaxonAnnotation()
_ROOT_PATTERN = "root|Eukaryota|[dk]__"
_LINEAGE_PATTERN = r"(?P<name>[\w.-]++(?: organisms\w*)?;[^=]*+)$"
_FORMAT_DEFINITIONS: list[tuple[str, str, Callable[[str], TaxonAnnotation | None]]] = [
    # GenBank submissions: id [organism=Mus musculus]
    ("[", r"(?P<id>[^\s\[]*+).*?\[(?i:organism) ?= ?(?P<name>[^\[\]]*+)\]", _parse_taxon_field),
    # OBITools 4: id {"species_name":"Mus musculus","taxid":10090} title
    ('{"', r"(?P<id>\S++)\s++(?P<name>\{.*)", parse_obitools_attributes),
    # Kraken: id|kraken:taxid|10090 title
    ("kraken:taxid|", r"(?=(?P<id>\S++))(?P<name>.*)", _parse_kraken_header),
    # SINTAX: id;tax=d:Eukaryota,...,s:Mus_musculus;
    (
        "tax=",
        r"(?P<id>[^\s;]++(?=\s++tax=)|[^;]*+)(?:;[^;]*+)*?(?:;\s*+|\s++)tax=(?P<name>[^;]*+)",
        _parse_lineage_field,
    ),
    # OBITools 1 to 3: id species_name=Mus musculus; taxid=10090; title
    ("=", r"(?P<id>\S++)\s++(?P<name>\w++=[^;]*+;.*)", parse_obitools_attributes),
    # MITOS: id; 1-70; +; trnF
    ("; ", r"(?P<id>[^;\s]++); \d+-\d+; [+-]; (?P<part>\S+)(?P<name>)", _parse_taxon_field),
    # MitoFish: gb|accession;accession|Mus_musculus (common name)
    (
        "|",
        rf"\w++\|(?P<id>{ACCESSION_PATTERN})(?:;[^|]*+)?\|(?P<name>[A-Z][a-z]++[_ ][^\s|(]++)",
        _parse_taxon_field,
    ),
    # MitoFish with a laboratory's own ids: gb|id|Mus_musculus
    ("|", r"gb\|(?P<id>[^\s|;]++)\|(?P<name>[A-Z][a-z]++_[^\s|(]++)", _parse_taxon_field),
    # MitoFish's current release: accession;accession
    (
        ";",
        rf"(?P<id>{ACCESSION_PATTERN})(?:;{ACCESSION_PATTERN}(?=;|$))++;?(?P<name>)$",
        _parse_taxon_field,
    ),
    # NCBI and ENA: gi|1|ref|accession| title
    ("|", r"(?P<id>(?:gi|gb|ref|emb|dbj|ENA)\|\S++)\s++(?P<name>.+)", _parse_title),
    # BOLD: id|marker|country|Animalia,Chordata,...
    (
        "|",
        rf"(?P<id>[^|\s]++)\|(?P<part>{_MARKER}|[\w.-]++(?=.*\|(?:Animalia|Plantae|Fungi),))\|"
        r"(?:[^|]*+\|)?(?P<name>(?:[^|,]*+,){6}[^|]*+)$",
        _parse_bold_field,
    ),
    # BOLD: id|taxon|marker|accession
    (
        "|",
        rf"(?P<id>[^|\s]++)\|(?P<name>[A-Z][a-z][^|]*+|)\|(?P<part>{_MARKER})(?:\||$)",
        _parse_taxon_field,
    ),
    # DADA2: Eukaryota;Chordata;...
    (
        ";",
        rf"(?P<id>)(?=[A-Za-z]++(?:_\d+)?;(?!{_ROOT_PATTERN})|[a-z]++__|root){_LINEAGE_PATTERN}",
        _parse_lineage_field,
    ),
    # MIDORI2, SILVA, UNITE, mothur: id root_1;superkingdom_Eukaryota_2759;...
    (
        ";",
        rf"(?P<id>[^\s;]+?)(?:\s++|###|\||;(?={_ROOT_PATTERN})){_LINEAGE_PATTERN}",
        _parse_lineage_field,
    ),
    # MalAvi: H_SISKIN1_Haemoproteus_tartakovskyi
    (
        "_",
        r"(?P<id>[HPL]_[\w-]+?_(?P<name>(?:Haemoproteus|Plasmodium|Leucocytozoon)_\w++))$",
        _parse_taxon_field,
    ),
]
"""For each format: a substring that it requires, its pattern, and the parser of group ``name``."""
_HEADER_FORMATS = [
    (substring, re.compile(pattern), parser) for substring, pattern, parser in _FORMAT_DEFINITIONS
]
_UNDELIMITED_FORMATS = _HEADER_FORMATS[:2]
