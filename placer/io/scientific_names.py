"""Normalize scientific names, extract binomials and detect placeholders."""

import re
import unicodedata
from functools import lru_cache

_MISSING_VALUES = {"", "-", ".", "?", "na", "n/a", "#n/a", "nan", "null", "none", "root", "<na>"}
_PLACEHOLDER_TERM = re.compile(
    r"\b(?:unclassified|uncultured|unidentified|unassigned|undetermined|unknown|environmental"
    r"|incertae sedis|metagenome|synthetic construct|cellular organisms|hybrids?|indet)\b"
    r"|×|\sx\s|^x\s",
    re.IGNORECASE,
)
_OPEN_NOMENCLATURE = re.compile(r"(?<!\S)(?:spp?\d*|cf|aff|nr|gen)(?![\w-])|\?", re.IGNORECASE)
_BINOMIAL = re.compile(r"([A-Z][\w-]+)(?: \([A-Z]\w+\))? ([^\W\dA-Z_][\w-]+)(?![\w.=-])(.*)")
_SPECIES_GROUP = re.compile(r" (?:species )?(?:complex|group|subgroup|sensu lato|s\. ?l\.)(?!\w)")
_NOT_EPITHET = re.compile(
    r"mitochondri(on|al)|mitogenome|complete|partial|genome|isolate|strain|voucher|clone|haplotype"
    r"|sample|specimen|contig|(sub)?group|complex|clade|lineage|species|sensu"
)
_MARKUP = re.compile(r"(?:<(?:i|b|em)>|\*\*?)([^<>*]++)(?:</(?:i|b|em)>|\*\*?)|&nbsp;?|\x1b\[\d*m")
_LATIN_EPITHET = re.compile(
    r"[a-z-]+(?:a|ae|i|is|us|um|[ae]ns|ense|[ai]le|are|forme|[aeioy]n?x|ps|[iy]des|[iy]tes|pes|don"
    r"|[fg]er|ster|nter|color|[ai]tor|frons|odes|m[ai][jn]or|io|go|ys|as|os|ar|ur)"
)
_LATIN_GENUS = re.compile(r"[A-Z][a-z]+(?:us|um|ella|ys|ops|odon|[aio]x)")
_ENGLISH_TERM = re.compile(
    r"(?:final|draft|new|old|raw|my|the|test|reference|query|consensus|assembly|assembled|circular"
    r"|linear|nuclear|mito|mitochondria|mitochondrial|mitochondrion|complete|partial|sample|contig"
    r"|scaffold|sequence|specimen|species|genus|taxa|taxon|name|list|checklist|museum|field|blood"
    r"|tissue|liver|muscle|larva|larvae|data|metadata|analysis|locus|status|virus"
    r"|strand|forward|reverse|region|control|gene|barcode|read|run|file|from|with|and|of|via|extra"
    r"|illumina|sanger|nanopore|fasta|area|index|mix|year|four|previous|ambiguous|various|was|has"
    r"|this|human|mouse|chicken|turtle|bird|fish|common|scientific|latin)s?",
    re.IGNORECASE,
)


@lru_cache(maxsize=1 << 14)
def normalize_name(name: str) -> str:
    """Return ``name`` in NFKC form, without markup, and with single spaces.

    Underscores become spaces if the name has no spaces, as in QIIME files.
    """
    name = strip_markup(unicodedata.normalize("NFKC", name))
    return " ".join(name.replace("_", " ").split() if " " not in name.strip() else name.split())


def strip_markup(text: str) -> str:
    """Return ``text`` without HTML, Markdown or ANSI emphasis markup."""
    return _MARKUP.sub(r"\1", text) if "<" in text or "*" in text or "\x1b" in text else text


def capitalize_name(name: str) -> str:
    """Return a one-word ``name`` such as ``AVES``, ``aves`` or ``Aves.`` as ``Aves``.

    Other names are returned unchanged.
    """
    stem = name.removesuffix(".")
    if not stem.isalpha() or len(stem) < 3:
        return name
    return stem.capitalize() if stem.islower() or stem.isupper() else stem


def is_blank(cell: str) -> bool:
    """Return whether ``cell`` is empty or a missing-value marker such as ``NA``."""
    return cell.lower() in _MISSING_VALUES


@lru_cache(maxsize=1 << 14)
def is_placeholder(name: str) -> bool:
    """Return whether ``name`` identifies no single taxon, like ``Plasmodium sp.`` or a hybrid.

    A qualifier after a complete binomial, as in ``Fusarium oxysporum f. sp. cubense``, is allowed.
    """
    if is_blank(name) or name.isdigit() or _PLACEHOLDER_TERM.search(name):
        return True
    qualifier = _OPEN_NOMENCLATURE.search(name)
    if not qualifier:
        return False
    leading_binomial = _BINOMIAL.match(name[: qualifier.start()])
    return (
        not leading_binomial
        or qualifier[0] == "?"
        or bool(_SPECIES_GROUP.match(leading_binomial[3]))
    )


@lru_cache(maxsize=1 << 14)
def parse_binomial(name: str) -> str | None:
    """Return the binomial at the start of the organism ``name``, or None.

    >>> parse_binomial("Homo sapiens neanderthalensis"), parse_binomial("Haemoproteus sp. jb1")
    ('Homo sapiens', None)
    """
    match = _BINOMIAL.match(name)
    if not match or _NOT_EPITHET.fullmatch(match[2]) or _SPECIES_GROUP.match(match[3]):
        return None
    return None if is_placeholder(name) else f"{match[1]} {match[2]}"


def has_english_term(species: str) -> bool:
    """Return whether the candidate binomial ``species`` contains a common English or lab term."""
    return any(map(_ENGLISH_TERM.fullmatch, species.split(" ")))


def is_latin_binomial(species: str) -> bool:
    """Return whether ``species``, two words of free text, has a Latin ending or is a tautonym.

    >>> [is_latin_binomial(name) for name in ("Mus musculus", "Final assembly", "Snow leopard")]
    [True, False, False]
    """
    genus, _, epithet = species.partition(" ")
    latin_ending = _LATIN_EPITHET.fullmatch(epithet) or _LATIN_GENUS.fullmatch(genus)
    return bool(latin_ending or genus.lower() == epithet) and not has_english_term(species)


def parse_species_cell(cell: str, genus: str | None) -> str | None:
    """Return the species name in a species column's ``cell``, or None for a placeholder.

    ``genus`` completes a cell that abbreviates or omits it.

    >>> parse_species_cell("M. musculus", "Mus"), parse_species_cell("musculus", "Mus")
    ('Mus musculus', 'Mus musculus')
    """
    if is_placeholder(cell) or cell == genus:
        return None
    first_token, *other_tokens = cell.split(" ")
    if first_token.islower() and not genus and any(token.istitle() for token in other_tokens[1:2]):
        return None  # a description, such as "natural gynogenetic Carassius auratus"
    if genus and other_tokens and first_token.lower() in (genus.lower(), f"{genus[0].lower()}."):
        first_token = genus
    elif genus and first_token.islower():
        first_token, other_tokens = genus, [first_token, *other_tokens]
    if other_tokens and len(other_tokens[0]) > 2 and other_tokens[0].isalpha():
        other_tokens[0] = other_tokens[0].lower()
    cell = " ".join([capitalize_name(first_token), *other_tokens]).removesuffix(".")
    if _BINOMIAL.match(cell):
        return parse_binomial(cell)
    return None if cell == genus else cell
