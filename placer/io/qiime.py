"""Open the data file of a QIIME 2 artifact (.qza), as if it had been exported."""

import io
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from placer.errors import InputError
from placer.io import limits
from placer.io.files import InputFile, ZipMember, is_artifact, open_decompressed, open_zip_members

_MAX_METADATA_BYTES = 4096
"""The prefix of metadata.yaml that is searched for the semantic type, which is its second line."""


@contextmanager
def open_payload(file: InputFile, suffixes: tuple[str, ...]) -> Iterator[io.BufferedReader]:
    """Yield a decompressed stream of ``file`` or, if it is an artifact, of its data file.

    ``suffixes`` lists the accepted endings of the data file's name, such as ``(".biom",)``.
    Raise InputError if the artifact exceeds the size limits, or has no single such file.
    """
    with open_decompressed(file) as stream:
        if not is_artifact(stream.peek()):
            yield stream
            return
        archive = stream.read(limits.MAX_ARTIFACT_BYTES + 1)  # a pipe cannot seek
    if len(archive) > limits.MAX_ARTIFACT_BYTES:
        raise InputError(
            f"the QIIME 2 artifact exceeds the limit of {limits.MAX_ARTIFACT_BYTES // 10**6} MB. "
            "Extract its data with 'qiime tools export'."
        )
    with (
        open_zip_members(io.BytesIO(archive)) as members,
        open_decompressed(_find_data_member(members, suffixes)) as payload,
    ):
        yield payload


def _find_data_member(members: Mapping[str, ZipMember], suffixes: tuple[str, ...]) -> ZipMember:
    """Return the only one of ``members`` that is under data/ and ends in one of ``suffixes``."""
    member_by_path = {path.partition("/")[2]: member for path, member in members.items()}
    paths = [
        path for path in member_by_path if path.startswith("data/") and path.endswith(suffixes)
    ]
    if len(paths) == 1:
        return member_by_path[paths[0]]
    semantic_type = _read_semantic_type(member_by_path.get("metadata.yaml"))
    raise InputError(
        f"this QIIME 2 artifact of type {semantic_type} contains {len(paths)} "
        f"{' or '.join(suffixes)} data files; expected 1. Pass sequences as "
        "FeatureData[Sequence], and --taxonomy as FeatureData[Taxonomy]."
    )


def _read_semantic_type(metadata: ZipMember | None) -> str:
    """Return the ``type`` field of the ``metadata`` file, or "unknown"."""
    if metadata is None:
        return "unknown"
    with open_decompressed(metadata) as stream:
        match = re.search(rb"(?m)^type: *([ -~]{1,100})", stream.read(_MAX_METADATA_BYTES))
    return match[1].decode() if match else "unknown"
