"""Measure audits whose labels are only binomials, of genera that the reference lacks.

Each query gets its own name, and the name of a species of another order. The genus of that name is
missing from the reference. Each species counts once, and the queries are of the reporting split.
"""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import placer
from placer.io.lineages import infer_lineage
from placer.workflows.auditor import Auditor
from scripts.benchmarks.accuracy.markdown import format_table
from scripts.benchmarks.usage import create_parser
from scripts.dataset import Record, load_records

REPORTED_VERDICTS = ("conflict", "absent", "unconfirmed", "agrees")


def sample_species(records: Sequence[Record], species_count: int) -> list[Record]:
    """Return one record each of up to ``species_count`` random species of the reporting split."""
    by_species = {
        record.get_name("species"): record
        for record in records
        if record.is_species_evaluable and record.get_name("order") and not record.is_tuning
    }
    return random.Random(0).sample([*by_species.values()], min(species_count, len(by_species)))


def iter_rows(
    auditor: Auditor, title: str, queries: Sequence[Record], label_sources: Sequence[Record]
) -> Iterator[list[str]]:
    """Yield the verdict counts of ``queries`` with their own names, then with swapped ones."""
    rng = random.Random(0)
    swaps = [
        rng.choice([r for r in label_sources if r.get_name("order") != query.get_name("order")])
        for query in queries
    ]
    for kind, sources in (("own name", queries), ("swapped", swaps)):
        findings = [
            auditor.check_genome(
                placer.Genome(
                    query.id, query.sequence, lineage=infer_lineage(source.lineage[-1].name)
                )
            ).to_finding()
            for query, source in zip(queries, sources, strict=True)
        ]
        verdicts = Counter[str](finding.verdict for finding in findings)
        counts = [len(findings), *(verdicts[verdict] for verdict in REPORTED_VERDICTS)]
        counts.append(sum(finding.attention for finding in findings))
        yield [f"{title}, {kind}", *map(str, counts)]


def main(argv: list[str]) -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--db", type=Path, help="the reference [default: the starter]")
    parser.add_argument("--species", type=int, default=150, help="the maximum per data set")
    options = parser.parse_args(argv)
    auditor = Auditor(placer.open_reference(options.db))
    tree = auditor.reference.classifier.tree
    data_sets = {name: load_records(options.data, name) for name in ("later", "coi_arthropods")}
    label_sources = [
        record
        for records in data_sets.values()
        for record in sample_species(records, 2 * options.species)
        if not tree.find_by_name(record.lineage[-1].name.partition(" ")[0])
    ]
    rows = [
        row
        for name, records in data_sets.items()
        for row in iter_rows(auditor, name, sample_species(records, options.species), label_sources)
    ]
    print(
        format_table(
            "Names-only labels", ("", "labels", *REPORTED_VERDICTS, "need attention"), rows
        )
    )
