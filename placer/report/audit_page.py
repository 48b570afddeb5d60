"""The HTML report of an audit."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from placer import __version__
from placer.builder.open_database import open_reference
from placer.classify.results import VERDICTS, Finding
from placer.io.identifiers import make_names_unique
from placer.io.outputs import StrPath, check_outputs
from placer.report import wording
from placer.report.page import Cell, Column, Entry, HtmlTable, write_page
from placer.report.paths import strip_directories
from placer.store.reference import Reference
from placer.workflows.messages import (
    abbreviate_species,
    format_confidence,
    format_identity,
    format_list,
)

MAX_SORTABLE_EXTRA_COLUMNS = 3
"""Further sample sheet columns are shown beneath the row, so that the table fits a printed page."""


def write_audit_report(
    findings: Iterable[Finding], path: StrPath, db: StrPath | Reference | None = None
) -> None:
    """Write ``findings`` to ``path`` as one offline HTML file, most severe first.

    If ``db`` is given, the page states its size, and warns if it is the starter reference.
    """
    sorted_findings = sorted(findings, key=lambda finding: VERDICTS.index(finding.verdict))
    reference = None if db is None else open_reference(db)
    sources = {finding.source for finding in sorted_findings}
    check_outputs([path], [*sources, reference.path if reference else None])
    batch = [_prepare_finding(finding) for finding in strip_directories(sorted_findings)]
    table = _build_table(batch)
    size_phrase = f" of {wording.format_count(len(reference), 'sequence')}" if reference else ""
    versions = ", ".join(dict.fromkeys(finding.database for finding in batch)) or "unknown"
    write_page(
        "audit.html",
        path,
        {"entries": table.serialize_entries()},
        table=table,
        attention_count=sum(finding.attention for finding in batch),
        counts=Counter(finding.verdict for finding in batch),
        warning=reference
        and reference.is_starter
        and wording.format_starter_warning(len(reference)),
        methods=f"Labels were checked with placer {__version__} against a reference{size_phrase} "
        f"(database version {versions}).",
    )


def _prepare_finding(finding: Finding) -> Finding:
    """Return ``finding`` without repeated headings, or cells equal to its id."""
    headings = make_names_unique(heading for heading, _ in finding.extra)
    cells = zip(headings, (cell for _, cell in finding.extra), strict=True)
    return replace(finding, extra=tuple(pair for pair in cells if pair[1] != finding.query))


def _build_table(batch: list[Finding]) -> HtmlTable:
    """Return the page's table, with one entry for each finding in ``batch``."""
    labels = wording.make_query_labels(batch)
    headings = list(dict.fromkeys(heading for finding in batch for heading, _ in finding.extra))
    headings = headings[:MAX_SORTABLE_EXTRA_COLUMNS]
    entries = [_build_entry(*pair, headings) for pair in zip(labels, batch, strict=True)]
    identifications = [_format_identification(finding) for finding in batch]
    verdicts = [Cell(finding.verdict, VERDICTS.index(finding.verdict)) for finding in batch]
    nearest = [finding.nearest_organism or finding.nearest or "" for finding in batch]
    identities = [finding.identity for finding in batch]
    columns = [
        Column("Sequence", "id", list(map(Cell, labels))),
        Column("Verdict", "tags", verdicts),
        Column("Expected", "name", [Cell(finding.expected or "") for finding in batch]),
        Column("Found", "name", [Cell(name) for name, _ in identifications]),
        Column(
            "Confidence",
            "number",
            [
                Cell(format_confidence(confidence), confidence) if confidence else Cell()
                for _, confidence in identifications
            ],
        ),
        Column("Nearest relative", "name", list(map(Cell, nearest))),
        Column(
            "Identity",
            "number",
            [
                Cell(format_identity(identity), identity) if identity else Cell()
                for identity in identities
            ],
        ),
        *(
            Column(
                heading, "extra", [Cell(dict(finding.extra).get(heading, "")) for finding in batch]
            )
            for heading in headings
        ),
    ]
    return HtmlTable.from_columns(entries, columns, "verdict")


def _format_identification(finding: Finding) -> tuple[str, float | None]:
    """Return the matched species, or else the called taxon, and its confidence.

    The confidence is None if several species match or there is no call.
    """
    if matches := finding.matches:
        names = format_list(
            abbreviate_species([match.species for match in matches]), "or", "other species"
        )
        return names, None if matches[1:] else matches[0].confidence
    if call := finding.call:
        rank = "" if call.rank in (None, "species") else f" ({call.rank})"
        return call.name + rank, call.confidence
    return "", None


def _build_entry(label: str, finding: Finding, headings: list[str]) -> Entry:
    """Return the table entry of ``finding``. Extra columns not in ``headings`` become remarks."""
    names = [
        *(finding.expected, finding.call.name if finding.call else None, finding.nearest_organism),
        *(match.species for match in finding.matches),
        *finding.group,
        *(cell for _, cell in finding.extra),
    ]
    facts = [f"{heading}: {cell}" for heading, cell in finding.extra if heading not in headings]
    if finding.group:
        facts.append(f"cannot tell apart {', '.join(abbreviate_species(finding.group))}")
    if finding.nearest:
        facts.append(f"nearest record {finding.nearest}")
    if finding.length:
        facts.append(wording.format_count(finding.length, "base"))
    if finding.source not in ("", finding.query):
        facts.append(f"record {finding.position} of {finding.source}")
    if finding.line:
        facts.append(f"line {finding.line} of the sheet")
    remarks = [finding.evidence, "; ".join(facts)]
    return Entry(label, list(filter(None, names)), [finding.verdict], list(filter(None, remarks)))
