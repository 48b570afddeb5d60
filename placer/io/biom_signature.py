"""Recognise a BIOM table without importing the libraries that read it."""

import re

HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_JSON_SIGNATURE = re.compile(
    rb'(?:\xef\xbb\xbf)?\s*\{\s*"(?:id|format|format_url|type|generated_by|date|comment|rows'
    rb'|columns|matrix_type|matrix_element_type|shape|data)"\s*:'
)


def is_biom(prefix: bytes) -> bool:
    """Return whether ``prefix``, a file's first bytes, can start a BIOM table."""
    return prefix.startswith(HDF5_SIGNATURE) or bool(_JSON_SIGNATURE.match(prefix))
