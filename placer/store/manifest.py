"""The manifest: the contents of a database, and the files of its current version."""

import json
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from xxhash import xxh3_64_hexdigest

from placer import __version__
from placer.errors import (
    DatabaseDamagedError,
    DatabaseMissingError,
    DatabaseTooNewError,
)
from placer.system import open_shared

FORMAT_NAME = "placer database"
FORMAT_VERSION = 2

MANIFEST_FILE = "manifest.json"
ARRAY_DIRECTORY = "arrays"
WORK_DIRECTORY = "placer.unfinished"
LOCK_FILE = "placer.lock"

STARTER_SOURCE = "the starter reference in placer"
"""The ``source`` of the first history event of a database that derives from the starter."""
_MAX_STARTER_RECORDS = 500
"""A database derived from the starter covers too few taxa until it has more records than this."""

StrandMode = Literal["auto", "as-given"]
MapState = Literal["ready", "unfinished", "off", "too large", "no genomes"]

# Field names to stored keys. Released databases hold these keys, so they must never change.
_MANIFEST_KEYS = {
    "version": "version",
    "k": "k",
    "strand": "strand",
    "format_version": "format_version",
    "scheme": "scheme",
    "counts": "counts",
    "taxa": "taxa",
    "headings": "headings",
    "map": "map",
    "stress": "stress",
    "variance_explained": "variance_explained",
    "landmark_error": "landmark_error",
}
_EVENT_KEYS = {
    "action": "action",
    "record_count": "genomes",
    "source": "source",
    "time": "time",
    "placer_version": "placer",
}
_ARRAY_ENTRY_KEYS = {"size": "size", "checksum": "checksum"}

_MAP_NOTES = {
    "ready": None,
    "unfinished": "The map is unfinished; 'placer build-map' resumes it.",
    "off": "The database was built without a map; 'placer build-map' adds one.",
    "too large": "There are too many genomes to map automatically; run 'placer build-map'.",
    "no genomes": "The database holds only barcodes, which have no map.",
}


@dataclass(frozen=True)
class ArrayEntry:
    """The size in bytes and the XXH3 checksum of one array's file."""

    size: int
    checksum: str

    def get_file_name(self, name: str) -> str:
        return f"{name}.{self.checksum}.npy"


@dataclass(frozen=True)
class HistoryEvent:
    """One write to a database, and the source of its data."""

    action: str
    record_count: int
    source: str
    time: str = field(default_factory=lambda: datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"))
    placer_version: str = __version__


@dataclass(frozen=True)
class Manifest:
    """Everything that ``placer info`` shows; docs/format.md describes each field."""

    version: str = ""
    k: int = 9
    strand: StrandMode = "auto"
    format_version: int = FORMAT_VERSION
    scheme: dict[str, str] = field(default_factory=dict)
    """The versions of the k-mer scheme and model used to derive the classifier's arrays."""
    counts: dict[str, int] = field(default_factory=dict)
    taxa: dict[str, int] = field(default_factory=dict)
    headings: list[str] = field(default_factory=list)
    """The headings of the user's extra columns."""
    map: MapState = "ready"
    stress: float | None = None
    variance_explained: list[float] | None = None
    landmark_error: float | None = None
    history: list[HistoryEvent] = field(default_factory=list)
    arrays: dict[str, ArrayEntry] = field(default_factory=dict)

    @property
    def is_starter(self) -> bool:
        """Whether this is the starter reference, or derives from it and is still small."""
        return (
            self.history[0].source == STARTER_SOURCE
            and self.counts["genomes"] <= _MAX_STARTER_RECORDS
        )

    @property
    def map_note(self) -> str | None:
        """A sentence that explains why there is no map, or None if there is one."""
        has_only_barcodes = self.counts.get("barcodes") == self.counts["genomes"]
        return _MAP_NOTES["no genomes" if has_only_barcodes else self.map]

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as JSON values, under their stored keys."""
        return _encode_fields(_MANIFEST_KEYS, self) | {
            "history": [_encode_fields(_EVENT_KEYS, event) for event in self.history],
            "arrays": {
                name: _encode_fields(_ARRAY_ENTRY_KEYS, entry)
                for name, entry in self.arrays.items()
            },
        }

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> Manifest:
        """Return the manifest for parsed JSON. Keys that format 1 lacks take their defaults."""
        return cls(
            **_decode_fields(_MANIFEST_KEYS, content),
            history=[
                HistoryEvent(**_decode_fields(_EVENT_KEYS, event)) for event in content["history"]
            ],
            arrays={
                name: ArrayEntry(**_decode_fields(_ARRAY_ENTRY_KEYS, entry))
                for name, entry in content["arrays"].items()
            },
        )

    def to_json(self) -> str:
        """Return the text of the manifest file, including its checksum."""
        content = {"format": FORMAT_NAME, **self.to_dict()}
        return json.dumps({**content, "checksum": hash_json(content)}, indent=1) + "\n"


def _encode_fields(keys: dict[str, str], instance: object) -> dict[str, Any]:
    """Return the fields of ``instance`` that ``keys`` lists, by stored key."""
    return {key: getattr(instance, name) for name, key in keys.items()}


def _decode_fields(keys: dict[str, str], content: dict[str, Any]) -> dict[str, Any]:
    """Return the values of ``content`` that ``keys`` lists, by field name."""
    return {name: content[key] for name, key in keys.items() if key in content}


def hash_json(content: object) -> str:
    """Return the hexadecimal XXH3 hash of ``content`` as compact JSON with sorted keys."""
    return xxh3_64_hexdigest(json.dumps(content, sort_keys=True, separators=(",", ":")).encode())


def create_damaged_error(directory: Path, cause: str) -> DatabaseDamagedError:
    """Return the error for the corrupt database in ``directory``, with the clause ``cause``."""
    return DatabaseDamagedError(
        f"The database in {directory} is damaged: {cause}. "
        "Restore it from a copy, or build it again with 'placer build-db --force'."
    )


def read_manifest(directory: Path) -> Manifest:
    """Return the manifest in ``directory``; raise DatabaseError if missing, damaged or too new."""
    try:
        with open_shared(directory / MANIFEST_FILE) as file:
            content = json.load(file)
    except FileNotFoundError, NotADirectoryError, IsADirectoryError:
        raise _create_missing_error(directory) from None
    except ValueError:
        content = None
    if not isinstance(content, dict) or content.get("format") != FORMAT_NAME:
        if (directory / ARRAY_DIRECTORY).is_dir():
            raise create_damaged_error(directory, f"{MANIFEST_FILE} is unreadable")
        raise _create_missing_error(directory)
    _check_format_version(directory, content.get("format_version"))
    if content.pop("checksum", None) != hash_json(content):
        raise create_damaged_error(directory, f"{MANIFEST_FILE} does not match its checksum")
    return Manifest.from_dict(content)


def _check_format_version(directory: Path, format_version: object) -> None:
    if isinstance(format_version, int) and format_version > FORMAT_VERSION:
        raise DatabaseTooNewError(
            f"The database in {directory} has format {format_version}; this placer reads up to "
            f"{FORMAT_VERSION}. It is too new: upgrade placer."
        )


def _create_missing_error(directory: Path) -> DatabaseMissingError:
    """Return the error for a ``directory`` with no database, or with an unfinished build."""
    if (directory / WORK_DIRECTORY).is_dir():
        return DatabaseMissingError(
            f"The database in {directory} is unfinished. "
            "Wait for 'placer build-db' to end or, if it stopped, run it again to resume."
        )
    return DatabaseMissingError(
        f"There is no placer database in {directory}. "
        "Check --db and $PLACER_DB, or make one with 'placer build-db'."
    )
