"""Parse the taxon from the attributes of an OBITools FASTA header."""

import json
import re
from typing import Any

from placer.io.lineages import TaxonAnnotation, infer_lineage, merge_lineages, parse_annotation
from placer.io.scientific_names import is_blank, normalize_name
from placer.sequence.records import RANKS

_ATTRIBUTE = re.compile(r"(?<![^\s;])(\w++)=([^;]*+);")
_TAXID = re.compile(r"(?:(?i:taxon|ncbi|tx):)?([0-9]{1,9})(?: \[(.*)\]@.*)?")
"""Matches ``8467``, and OBITools 4's ``taxon:8467 [Caretta caretta]@species``."""


def parse_obitools_attributes(text: str) -> TaxonAnnotation | None:
    """Return the annotation in the attributes ``text``, or None if they name no taxon.

    ``text`` starts with a JSON object (OBITools 4) or ``key=value;`` pairs (earlier versions).

    >>> parse_obitools_attributes("count=2; species_name=Mus musculus; taxid=10090;").taxid
    10090
    """
    try:
        raw_attributes: dict[str, Any] = (
            json.JSONDecoder().raw_decode(text)[0]
            if text.startswith("{")
            else dict(_ATTRIBUTE.findall(text))
        )
    except ValueError, RecursionError:
        return None
    attributes = {
        key.lower(): str(value).strip()
        for key, value in raw_attributes.items()
        if isinstance(value, str | int) and not is_blank(str(value).strip("# "))
    }
    taxid_match = _TAXID.fullmatch(attributes.get("taxid", ""))
    taxid, taxid_name = (int(taxid_match[1]), taxid_match[2]) if taxid_match else (None, None)
    name = attributes.get("species_name") or attributes.get("scientific_name") or taxid_name or ""
    ranked = parse_annotation([(rank, attributes.get(f"{rank}_name", "")) for rank in RANKS])
    implied = infer_lineage(name)
    lineage = ranked.lineage
    if not lineage or (len(implied) == 2 and implied[0] not in lineage):
        higher_taxa = tuple(taxon for taxon in lineage if taxon.rank not in ("genus", "species"))
        lineage = higher_taxa + implied
    else:
        lineage = merge_lineages(lineage, implied) if len(implied) == 2 else lineage
    return TaxonAnnotation(normalize_name(name), lineage, taxid) if lineage or taxid else None
