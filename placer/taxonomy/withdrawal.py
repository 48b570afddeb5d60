"""Interpret a placeholder that withdraws a record's species, such as ``Chelydra sp.``."""

import re

from placer.io.lineages import infer_lineage
from placer.io.scientific_names import is_placeholder
from placer.sequence.records import Lineage, Taxon
from placer.taxonomy.ncbi_table import resolve_taxon

_CAPITALIZED_WORD = re.compile(r"\b[A-Z][a-z]+\b")
_HYBRID_SIGN = re.compile(r"×|\s[xX]\s")


def parse_placeholder(name: str, old_lineage: Lineage) -> Lineage:
    """Return the taxa that the placeholder ``name`` leaves to a record of ``old_lineage``.

    The result is a prefix of ``old_lineage``, or one taxon outside it. A hybrid of two genera
    belongs to neither.

    >>> old = (Taxon("family", "Muridae"), Taxon("genus", "Mus"), Taxon("species", "Mus caroli"))
    >>> [parse_placeholder(name, old)[-1].name for name in ("Mus cf. caroli", "Rattus sp.")]
    ['Mus', 'Rattus']
    """
    parent_names = {
        next((word for word in _CAPITALIZED_WORD.findall(part) if not is_placeholder(word)), "")
        for part in _HYBRID_SIGN.split(name)
    } - {""}
    if len(parent_names) != 1:
        removed_rank = "genus" if parent_names else "species"
        ends = (
            depth
            for depth, (rank, _) in enumerate(old_lineage)
            if rank in (removed_rank, "species")
        )
        return old_lineage[: next(ends, None)]
    taxon_name, old_names = parent_names.pop(), [taxon.name for taxon in old_lineage]
    if taxon_name in old_names:
        return old_lineage[: old_names.index(taxon_name) + 1]
    (taxon,) = infer_lineage(taxon_name)
    entry = resolve_taxon(taxon, old_lineage)
    return (Taxon(entry.rank if entry else taxon.rank or "genus", taxon_name),)
