"""Refit the gene profiles and the clades' norms: python -m scripts.training.genes DATA"""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from placer.genes.checks import MIN_INTACT_COVERAGE, Structure, find_breakpoints, list_interruptions
from placer.genes.clades import CLADES, PROTEIN_GENES, Clade
from placer.genes.finder import find_genes
from placer.genes.norms import NORMS_PATH, GeneOrder
from placer.genes.profile_files import PROFILE_DIRECTORY
from scripts.benchmarks.usage import create_parser
from scripts.dataset import Record, load_records
from scripts.training.gene_profiles import (
    build_clade_profiles,
    get_record_clade,
    is_animal,
    read_annotated_records,
    select_family_representatives,
)

_MIN_CORE_FRACTION = 0.9
"""The fraction of a clade's families that must have a gene, or a known order, to expect it."""
_MIN_ORDER_FAMILIES = 2
_MIN_SITE_FAMILIES = 4
"""An interruption at one column in this many families is not a sequencing error."""
_MIN_GENOME_BASES = 10_000
"""Shorter animal records are partial genomes or single chromosomes."""


def count_norms(clade: Clade, records: Sequence[Record]) -> dict[str, Any]:
    """Return the ``CladeNorms`` of ``clade`` as stored, from one of ``records`` per family."""
    genomes = [record for record in records if len(record.sequence) >= _MIN_GENOME_BASES]
    structures = [
        Structure(find_genes(record.sequence, clade))
        for record in select_family_representatives(genomes)
    ]
    site_counts: dict[tuple[str, int], int] = defaultdict(int)
    order_counts: dict[GeneOrder, int] = defaultdict(int)
    for structure in sorted(structures, key=lambda structure: -len(structure.coverages)):
        for interruption in list_interruptions(structure.hits):
            site_counts[interruption.gene, interruption.column] += interruption.is_frameshift
        order = tuple(dict.fromkeys(sum(structure.list_orders(), ())))
        equal_orders = (other for other in order_counts if not find_breakpoints(order, other))
        order_counts[next(equal_orders, order)] += 1
    known_orders = [order for order, count in order_counts.items() if count >= _MIN_ORDER_FAMILIES]
    min_count = _MIN_CORE_FRACTION * len(structures)
    return {
        "core_genes": [
            name
            for name in PROTEIN_GENES
            if sum(other.coverages.get(name, 0) >= MIN_INTACT_COVERAGE for other in structures)
            >= min_count
        ],
        "gene_orders": [
            " ".join(order) for order in sorted(known_orders, key=lambda key: -order_counts[key])
        ],
        "is_order_conserved": sum(order_counts[order] for order in known_orders) >= min_count,
        "interruption_sites": sorted(
            site for site, count in site_counts.items() if count >= _MIN_SITE_FAMILIES
        ),
    }


def group_tuning_records(reference: Sequence[Record]) -> dict[Clade, list[Record]]:
    """Return the records of ``reference`` that are in the tuning split, by clade.

    That split has one apicomplexan, so this clade gets all its records but the haemosporidians.
    """
    groups: dict[Clade, list[Record]] = {clade: [] for clade in CLADES}
    for record in reference:
        if (clade := get_record_clade(record)) and (
            record.is_tuning or (clade.name == "apicomplexans" and not record.is_haemosporidian)
        ):
            groups[clade].append(record)
    return groups


def fit_norms(reference: Sequence[Record]) -> None:
    """Rewrite the norms of every animal clade, with the current profiles."""
    norms = {
        clade.name: count_norms(clade, records)
        for clade, records in group_tuning_records(reference).items()
        if clade.is_animal
    }
    NORMS_PATH.write_text(json.dumps(norms, indent=1) + "\n", "utf-8")


def fit_genes(directory: Path, reference: Sequence[Record]) -> None:
    """Rewrite the profiles and norms from ``reference`` and the annotations in ``directory``."""
    # Only three annotated records are not animals, and no figure is reported on them.
    annotated = [
        (record, genes)
        for record, genes in read_annotated_records(directory)
        if record.is_tuning or not is_animal(record)
    ]
    for clade, records in group_tuning_records(reference).items():
        arrays: Any = build_clade_profiles(clade, records, annotated)
        np.savez_compressed(PROFILE_DIRECTORY / f"{clade.name}.npz", **arrays)
    fit_norms(reference)


if __name__ == "__main__":
    data_directory = create_parser(__doc__).parse_args().data
    fit_genes(data_directory, load_records(data_directory))
