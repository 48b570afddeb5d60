"""The findings of an audit as a terminal table."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TextIO

from placer.classify.results import VERDICTS, Finding
from placer.io.escaping import replace_control_characters
from placer.report import wording
from placer.workflows.messages import abbreviate_species, format_identity

MAX_LISTED_IDS = 12
"""Sequence ids listed for each group of indistinguishable species."""


def write_findings_table(
    findings: Sequence[Finding], stream: TextIO, width: int = 80, *, details: bool = False
) -> None:
    """Write the ``findings`` that need attention, with their evidence, then the verdict counts.

    Paragraphs wrap at ``width`` characters. ``details`` lists every finding individually.
    """

    def write_entry(heading: str, *paragraphs: str) -> None:
        stream.write(replace_control_characters(heading).rstrip() + "\n")
        for text in paragraphs:
            lines = textwrap.wrap(
                replace_control_characters(text), width - 4, break_on_hyphens=False
            )
            stream.writelines(f"    {line}\n" for line in lines)

    grouped: list[tuple[str, Finding]] = []
    omitted_count = 0
    for label, finding in zip(wording.make_query_labels(findings), findings, strict=True):
        if finding.line and label != finding.query:
            label = f"{finding.query} (line {finding.line})"
        if not details and finding.group and finding.verdict in ("identical", "unconfirmed"):
            grouped.append((label, finding))
        elif details or finding.attention:
            verdict = f"{finding.verdict} at {finding.rank}" if finding.rank else finding.verdict
            write_entry(
                f"{verdict:19} {label}  {finding.expected or ''}", _format_evidence(finding)
            )
        else:
            omitted_count += 1
    for species, members in _merge_species_groups(grouped):
        counts = Counter(finding.verdict for _, finding in members)
        ids = [label for label, _ in members[:MAX_LISTED_IDS]]
        overflow_phrase = (
            f" and {len(members) - len(ids):,} more" if len(members) > len(ids) else ""
        )
        write_entry(
            f"{'cannot tell apart':19} {', '.join(abbreviate_species(species))}",
            f"{_format_verdict_counts(counts)}: {', '.join(ids)}{overflow_phrase}.",
        )
    verdict_counts = _format_verdict_counts(Counter(finding.verdict for finding in findings))
    summary = f"{wording.format_count(len(findings), 'sequence')}: {verdict_counts or 'none'}."
    if omitted_count:
        summary += f" --details also lists the {omitted_count:,} that need no attention."
    version = f"Reference version {findings[0].database}.\n" if findings else ""
    stream.write(
        "\n" * (omitted_count < len(findings)) + f"{textwrap.fill(summary, width)}\n{version}"
    )


def _format_verdict_counts(counts: Counter) -> str:
    """Return the non-zero ``counts`` by verdict, most severe first: ``2 conflict, 9 agrees``."""
    return ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in VERDICTS if counts[verdict])


def _format_evidence(finding: Finding) -> str:
    """Return the evidence of ``finding``, with its nearest record if the label is in question."""
    if not finding.nearest or finding.verdict not in ("conflict", "unconfirmed", "unlabelled"):
        return finding.evidence
    identity = f", {format_identity(finding.identity)}" if finding.identity else ""
    nearest = f"{finding.nearest} {finding.nearest_organism or ''}".rstrip()
    return f"{finding.evidence} Nearest: {nearest}{identity}."


def _merge_species_groups(
    entries: list[tuple[str, Finding]],
) -> Iterator[tuple[list[str], list[tuple[str, Finding]]]]:
    """Merge the groups of (label, finding) ``entries`` that have a species in common.

    Yield each merged group's sorted species names and its entries.
    """
    component_by_species: dict[str, set[str]] = {}
    for group in {finding.group for _, finding in entries}:
        components = sorted(
            (component_by_species.setdefault(name, {name}) for name in group), key=len
        )
        for component in components:
            if not component <= components[-1]:
                components[-1] |= component
                component_by_species.update(dict.fromkeys(component, components[-1]))
    entries_by_component: dict[int, list[tuple[str, Finding]]] = {}
    for entry in entries:
        entries_by_component.setdefault(id(component_by_species[entry[1].group[0]]), []).append(
            entry
        )
    for component_entries in entries_by_component.values():
        yield sorted(component_by_species[component_entries[0][1].group[0]]), component_entries
