"""What the genomes of a clade normally have, as ``scripts.training.genes`` counts it."""

import json
from functools import cache
from typing import NamedTuple

from placer.genes.clades import Clade
from placer.genes.profile_files import PROFILE_DIRECTORY

NORMS_PATH = PROFILE_DIRECTORY / "norms.json"

type GeneOrder = tuple[str, ...]
"""The genes of a contig in order, each as its name after its strand, such as ``-ND6``."""


class CladeNorms(NamedTuple):
    """The features that several families of a clade share, which are therefore not defects."""

    core_genes: list[str]
    """The proteins that nearly every family has."""
    gene_orders: list[GeneOrder]
    """The circular orders of several families, the most common first."""
    is_order_conserved: bool
    """Whether nearly every family has one of ``gene_orders``."""
    interruption_sites: list[tuple[str, int]]
    """The gene and column of each natural frameshift, such as that in birds' ND3."""


@cache
def load_norms(clade: Clade) -> CladeNorms:
    """Return the norms of the animal ``clade``."""
    norms = CladeNorms(**json.loads(NORMS_PATH.read_bytes())[clade.name])
    return norms._replace(gene_orders=[tuple(str(order).split()) for order in norms.gene_orders])
