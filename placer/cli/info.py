"""``placer info``."""

import json
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from placer.cli import options
from placer.io.escaping import replace_control_characters
from placer.report.wording import format_count, format_record_counts

if TYPE_CHECKING:
    from placer.store.manifest import Manifest

_MAX_EVENTS_SHOWN = 10


class Format(StrEnum):
    table = "table"
    json = "json"


def run(
    db: options.Db = None,
    verify: Annotated[bool, typer.Option("--verify", help="Check every file's checksum.")] = False,
    format: Annotated[Format, typer.Option("--format", help="The output format.")] = Format.table,
) -> None:
    """Describe a database: its contents, version, map and history."""
    from placer.builder.starter import open_snapshot

    snapshot = open_snapshot(db)
    manifest = snapshot.manifest
    if verify:
        snapshot.verify_checksums()
    if format is Format.json:
        summary = {"schema": 1, "path": str(snapshot.directory), "verified": verify}
        summary["starter"] = manifest.is_starter
        print(json.dumps(summary | manifest.to_dict(), indent=1))
        return
    lines = [
        ("Database", str(snapshot.directory)),
        *_describe_contents(manifest),
        *_describe_history(manifest),
    ]
    if verify:
        lines.append(("Verified", f"all {len(manifest.arrays)} files match their checksums"))
    if manifest.is_starter:
        lines.append(("Note", "This is the small starter reference, or a small extension of it."))
        lines.append(("", "For a full one, run 'placer build-db --refseq'."))
    for title, text in lines:
        print(f"{title:<12}{replace_control_characters(text)}")


def _describe_contents(manifest: Manifest) -> list[tuple[str, str]]:
    """Return the (title, text) lines that describe the records and settings in ``manifest``."""
    counts, taxa = manifest.counts, manifest.taxa
    ranks = ("phylum", "class", "order", "family", "genus", "species")
    reversed_text = (
        f"; {counts['turned']:,} reverse-complemented" if manifest.strand == "auto" else ""
    )
    contents = format_record_counts(counts["genomes"], counts.get("barcodes", 0))
    upgrade_note = "; the next write upgrades it" if manifest.format_version == 1 else ""
    excluded_count = counts.get("excluded")
    return [
        ("Version", manifest.version),
        ("Format", f"{manifest.format_version}{upgrade_note}"),
        ("Records", f"{contents}, of which {counts['unlabelled']:,} lack a lineage"),
        *([("Excluded", format_count(excluded_count, "id"))] if excluded_count else []),
        ("Taxa", ", ".join(f"{rank} {taxa[rank]:,}" for rank in ranks if taxa[rank]) or "none"),
        ("Signature", f"k = {manifest.k} ({2**manifest.k} x {2**manifest.k} pixels)"),
        ("Strand", manifest.strand + reversed_text),
        *_describe_map(manifest),
        ("On disk", f"{sum(entry.size for entry in manifest.arrays.values()) / 1e6:,.1f} MB"),
    ]


def _describe_map(manifest: Manifest) -> list[tuple[str, str]]:
    """Return the (title, text) lines that describe the quality of the map."""
    if manifest.variance_explained is None:
        return [("Map", f"none. {manifest.map_note}")]
    counts, axes = manifest.counts, zip("xyz", manifest.variance_explained, strict=True)
    projection = (
        "exact; every genome is a landmark"
        if counts["landmarks"] == counts["genomes"] - counts.get("barcodes", 0)
        else f"{counts['landmarks']:,} landmarks; "
        f"95% are projected within {manifest.landmark_error:.2%} of the map's width"
    )
    return [
        ("Map", f"Stress-1 {manifest.stress:.3f}"),
        (
            "",
            "variance explained " + ", ".join(f"{axis} {fraction:.1%}" for axis, fraction in axes),
        ),
        ("Projection", projection),
    ]


def _describe_history(manifest: Manifest) -> list[tuple[str, str]]:
    """Return the (title, text) lines for the first event and the latest ones."""
    events = [
        f"{event.time[:10]} {event.action} "
        f"{format_count(event.record_count, 'record')}: {event.source}"
        for event in manifest.history
    ]
    if (omitted_count := len(events) - _MAX_EVENTS_SHOWN) > 1:
        events[1 : 1 + omitted_count] = [f"({omitted_count:,} more changes; see --format json)"]
    return [("" if index else "History", event) for index, event in enumerate(events)]
