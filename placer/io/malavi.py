"""Recognize MalAvi lineages, whose ids start with the initial of their genus."""

import re

from placer.sequence.records import Lineage, Taxon

_GENUS_BY_INITIAL = {"H": "Haemoproteus", "P": "Plasmodium", "L": "Leucocytozoon"}
_LINEAGE_ID = re.compile(r"[HPL]_[A-Z]{2}")
_ALIGNMENT_COLUMNS = (478, 479)
"""The width of MalAvi's cytb alignment, which depends on the release."""
_CONSERVED_MOTIF = re.compile(rb"TGGGG[TA]CAAATGAG[TC]TT|GGTGCTAC[TA]TT[TC]GT[AT]TTTAT")
"""Segments of haemosporidian cytb, which identify a record whose alignment gaps were removed."""


def infer_malavi_lineage(id: str, body: bytes) -> Lineage:
    """Return the genus encoded in ``id``, or () unless the FASTA ``body`` is from MalAvi.

    The id alone is insufficient, because a sample can be named ``P_POND01``.
    """
    if not _LINEAGE_ID.match(id):
        return ()
    columns = b"".join(body.upper().split())
    is_malavi = len(columns) in _ALIGNMENT_COLUMNS or _CONSERVED_MOTIF.search(columns)
    return (Taxon("genus", _GENUS_BY_INITIAL[id[0]]),) if is_malavi else ()
