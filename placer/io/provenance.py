"""The voucher, country and verification status of a GenBank or EMBL record."""

import re

from placer.sequence.records import Columns

VOUCHER, COUNTRY, STATUS = PROVENANCE_HEADINGS = ("specimen_voucher", "country", "genbank_status")
"""The headings of the extra columns that hold them."""
UNVERIFIED_COLUMNS: Columns = ((STATUS, "unverified"),)

_MAX_VALUE_BYTES = 500
_SOURCE_FEATURE = re.compile(rb"\n(?:FT|  )   source .*(?:\n+(?:FT|  ) {6}.*)*+")
_QUALIFIER_PATTERNS = {
    heading: re.compile(rb' /(?:%s)="((?:[^"]|""){1,%d}+)"' % (names, _MAX_VALUE_BYTES))
    for heading, names in ((VOUCHER, b"specimen_voucher"), (COUNTRY, b"country|geo_loc_name"))
}
_UNVERIFIED = re.compile(r"\n(?:DEFINITION +|DE +|(?:KEYWORDS|KW) .*)UNVERIFIED")


def parse_provenance(header_text: str, record_text: bytes) -> Columns:
    """Return the PROVENANCE_HEADINGS that a flat-file record has, with their values.

    ``header_text`` is the part of ``record_text`` before the feature table. The country omits the
    locality that may follow it.
    """
    feature = _SOURCE_FEATURE.search(record_text)
    columns = []
    for heading, pattern in _QUALIFIER_PATTERNS.items():
        if feature and (match := pattern.search(feature[0])):
            text = match[1].replace(b"\nFT", b" ").replace(b'""', b'"').decode(errors="replace")
            if words := (text.partition(":")[0] if heading == COUNTRY else text).split():
                columns.append((heading, " ".join(words)))
    return (*columns, *(UNVERIFIED_COLUMNS if _UNVERIFIED.search(header_text) else ()))
