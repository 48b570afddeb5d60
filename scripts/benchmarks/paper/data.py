"""The paper's genomes and published maps, and distances between the genomes as deposited."""

import csv
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from placer.errors import UsageError
from placer.io.identifiers import strip_version
from placer.io.sequences import read_genomes
from placer.maps.cgr import compute_cgr
from placer.maps.dssim import compute_dssim
from placer.maps.tiles import compute_distance_matrix
from placer.ncbi.fetch import fetch
from placer.sequence.records import Genome
from placer.store.reference import Reference
from placer.taxonomy.assign import assign_labels

K = 9
MAPS = {
    "vertebrata": "Vertebrata",
    "protista": "Protista",
    "amphibia_insecta_mammalia": "Amphibia, Insecta, Mammalia",
    "amphibia": "Amphibia",
    "primates": "Primates",
}


@dataclass(frozen=True)
class PublishedMap:
    """The members of one of the authors' maps that are available."""

    title: str
    size: int
    """The members that the authors had."""
    accessions: list[str]
    groups: list[str]
    coordinates: NDArray[np.float64]


def load_paper_genomes(data: Path, download: Path | None) -> dict[str, Genome]:
    """Return the paper's genomes by accession, from ``data`` or else fetched into ``download``."""
    requested_ids = [
        strip_version(row["accession"]) for row in _read_rows(data / "paper" / "accessions.tsv")
    ]
    if download is None:
        return read_labelled_genomes(
            data / "reference.fasta.xz", data / "reference.tsv", requested_ids
        )
    fetched = fetch(download, accessions=requested_ids)
    return read_labelled_genomes(fetched.sequences, fetched.taxonomy, requested_ids)


def read_published_map(paper: Path, name: str, available_ids: Collection[str]) -> PublishedMap:
    """Return the published map ``name`` of MAPS, restricted to ``available_ids``."""
    rows = _read_rows(paper / f"{name}.map.tsv")
    kept = [row for row in rows if strip_version(row["accession"]) in available_ids]
    return PublishedMap(
        MAPS[name],
        len(rows),
        [strip_version(row["accession"]) for row in kept],
        [row["group"] for row in kept],
        np.array([[float(row["x"]), float(row["y"])] for row in kept]),
    )


def read_labelled_genomes(
    sequences: Path, taxonomy: Path, requested_ids: Collection[str]
) -> dict[str, Genome]:
    """Return the ``requested_ids`` in ``sequences`` by accession, labelled from ``taxonomy``."""
    accessions = set(requested_ids)
    genomes = [
        genome
        for genome in read_genomes([sequences])
        if isinstance(genome, Genome) and strip_version(genome.id) in accessions
    ]
    return {strip_version(genome.id): genome for genome in assign_labels(genomes, taxonomy)}


def compute_distances(
    row_genomes: Sequence[Genome], column_genomes: Sequence[Genome], stored: Reference | None = None
) -> NDArray[np.float32]:
    """Return the DSSIM of ``row_genomes`` to ``column_genomes``, on their deposited strands.

    Pairs that ``stored`` has on the same strands are copied.
    """
    if stored is not None and stored.k != K:
        raise UsageError(f"{stored.path} has k = {stored.k}. Give a database with k = {K}.")
    row_images, column_images = (
        np.stack([compute_cgr(g.sequence, K) for g in side])
        for side in (row_genomes, column_genomes)
    )
    if stored is None:
        return (
            compute_distance_matrix(row_images)
            if row_genomes is column_genomes
            else compute_dssim(row_images, column_images)
        )
    table = np.empty((len(row_genomes), len(column_genomes)), np.float32)
    rows, new_rows = _find_stored_rows(row_genomes, stored)
    columns, new_columns = _find_stored_rows(column_genomes, stored)
    stored_distances = stored.distances(list(rows.values()), list(columns.values()))
    table[np.ix_(list(rows), list(columns))] = stored_distances
    table[new_rows] = compute_dssim(row_images[new_rows], column_images)
    table[:, new_columns] = compute_dssim(row_images, column_images[new_columns])
    return table


def _find_stored_rows(
    genomes: Sequence[Genome], stored: Reference
) -> tuple[dict[int, int], list[int]]:
    """Return the rows of ``genomes`` in ``stored`` by index, and the indices of those it lacks."""
    rows = {id: row for row, id in enumerate(stored.ids)}
    row_by_index = {
        index: rows[genome.id]
        for index, genome in enumerate(genomes)
        if genome.id in rows and stored.sequence(rows[genome.id]) == genome.sequence
    }
    return row_by_index, [index for index in range(len(genomes)) if index not in row_by_index]


def _read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream, delimiter="\t"))
