"""Find a classified sequence's genes, and check them against those of its nearest references."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from placer.align.ungapped import find_segments
from placer.classify.classifier import Classifier, cache_per_classifier
from placer.classify.identify import Identification
from placer.genes.analysis import NO_GENES, GeneAnalysis, analyze_genes
from placer.genes.checks import Relative
from placer.genes.clades import Clade, find_clade, normalize_gene_name
from placer.genes.finder import GeneHit, choose_clade, find_genes
from placer.genes.noncoding import NoncodingRegion, locate_noncoding_region
from placer.search.query import Query
from placer.sequence.annotations import Flag
from placer.sequence.canonical import MIN_CIRCULAR_BASES
from placer.sequence.packed import FORWARD_START, get_strand_start, pack_bit_planes
from placer.taxonomy.tree import NO_NODE

_RELATIVE_COUNT = 3
"""The nearest references whose frameshifts, losses and gene orders count as natural."""
_MAX_RELATIVE_BASES = 100_000
"""A longer reference is not an animal's mitochondrial genome."""
MAX_SAMPLED_RECORDS = 200
"""The number of references in which a gene is sought before it is reported as not covered."""


def analyze_classified_genes(
    sequence: bytes, classifier: Classifier, identification: Identification, flags: Sequence[Flag]
) -> GeneAnalysis:
    """Return the genes and defects of ``sequence``, with the genetic code of its called taxon.

    If the call is too broad, the best-scoring profiles decide. ``flags`` are those set so far.
    """
    if Flag.PLASTID in flags:  # ndh and pet genes would match the profiles of their homologues
        return NO_GENES
    if Flag.BACTERIAL in flags:
        analysis = analyze_genes(sequence)
        hits = [hit for hit in analysis.hits if hit.name == "COX1"]
        return GeneAnalysis(analysis.clade, hits) if hits else NO_GENES

    def find_identities() -> dict[int, float | None]:
        result = identification.search_result
        rows = result.find_nearest_rows(_RELATIVE_COUNT) if result else []
        alignments = identification.query.align_references(rows)
        return {row: summary.identity for row, summary in zip(rows, alignments, strict=True)}

    def load_relatives(clade: Clade) -> list[Relative]:
        return [
            Relative(
                _find_reference_genes(classifier, (row, clade, False)),
                (identity or 0) if length >= MIN_CIRCULAR_BASES else 0,
            )
            for row, identity in find_identities().items()
            if (length := len(classifier.sequences[row])) <= _MAX_RELATIVE_BASES
        ]

    def get_identity() -> float | None:
        return next(iter(find_identities().values()), None)

    called = find_clade(call.name for call in identification.select_confident_calls())
    analysis = analyze_genes(sequence, called, load_relatives, get_identity)
    if called and analysis.defects and len(sequence) < MIN_CIRCULAR_BASES:
        # A barcode of a group that the reference lacks may be called wrongly, and so mistranslated.
        best = choose_clade(sequence) or called
        if best != called:
            other = analyze_genes(sequence, best, load_relatives, get_identity)
            analysis = min(analysis, other, key=lambda candidate: len(candidate.defects))
    if Flag.LOW_QUALITY in flags or Flag.MIXED_BASES in flags:  # miscalled bases are likelier
        analysis = replace(analysis, is_pseudogene=False)
    if Flag.NUCLEAR in flags:  # a fragment in other DNA is not expected to have every gene
        interruptions = [defect for defect in analysis.defects if defect.position]
        return replace(analysis, defects=tuple(interruptions))
    return analysis


@cache_per_classifier
def _find_reference_genes(classifier: Classifier, key: tuple[int, Clade, bool]) -> list[GeneHit]:
    """Return the genes of a reference; ``key`` has its row, the clade whose profiles to use, and
    whether to include rRNAs.
    """
    row, clade, include_rrnas = key
    return find_genes(classifier.sequences[row], clade, include_rrnas=include_rrnas)


@cache_per_classifier
def _find_reference_clade(classifier: Classifier, row: int) -> Clade | None:
    """Return the clade of the reference ``row``, by its label or else by its sequence."""
    leaf = classifier.leaves.item(row)
    lineage = () if leaf == NO_NODE else classifier.tree.get_lineage(leaf)
    return find_clade(taxon.name for taxon in lineage) or choose_clade(classifier.sequences[row])


def find_noncoding_region(query: Query, classifier: Classifier, row: int) -> NoncodingRegion | None:
    """Return the region between genes of the reference ``row`` that contains most of ``query``.

    It is None unless ``row`` is an animal genome that aligns to ``query``.
    """
    sequence = classifier.sequences[row]
    if not MIN_CIRCULAR_BASES <= len(sequence) <= _MAX_RELATIVE_BASES:
        return None
    clade = _find_reference_clade(classifier, row)
    if not clade or not clade.is_animal or not query.align_references([row])[0].identity:
        return None
    planes = pack_bit_planes(np.frombuffer(sequence, np.uint8))
    segments = find_segments(query.unrotated_seed_index, planes, len(sequence))
    if not len(segments):
        return None
    _, query_start, target_start, _ = segments[0].tolist()
    strand_start, length = (
        get_strand_start(planes, len(sequence), target_start),
        len(query.sequence),
    )
    start = target_start - strand_start - (query_start - FORWARD_START)
    if strand_start != FORWARD_START:
        start = len(sequence) - start - length
    hits = _find_reference_genes(classifier, (row, clade, True))
    return locate_noncoding_region(hits, clade, start, start + length)


@cache_per_classifier
def is_gene_covered(classifier: Classifier, name: str) -> bool:
    """Return whether any of MAX_SAMPLED_RECORDS evenly spaced references has the gene ``name``."""
    row_count = len(classifier.sequences)
    sample_count = min(row_count, MAX_SAMPLED_RECORDS)
    for index in range(sample_count):
        row = index * row_count // sample_count
        clade = _find_reference_clade(classifier, row)
        hits = _find_reference_genes(classifier, (row, clade, True)) if clade else ()
        if any(normalize_gene_name(hit.name) == normalize_gene_name(name) for hit in hits):
            return True
    return False
