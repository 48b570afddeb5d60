"""Write the sentences on a sequence's genes and their defects."""

from collections.abc import Iterator, Sequence

from placer.classify.classification import Classification
from placer.classify.gene_checks import MAX_SAMPLED_RECORDS, find_noncoding_region, is_gene_covered
from placer.genes.analysis import GeneAnalysis
from placer.genes.checks import Defect
from placer.genes.noncoding import NoncodingRegion
from placer.sequence.annotations import Flag
from placer.sequence.encoding import BARCODE_LIMIT_BASES
from placer.workflows.messages import format_list

_INTERRUPTION_NOUNS = {Flag.STOP_CODON: "stop codon", Flag.FRAMESHIFT: "frameshift"}
_STRUCTURE_TEMPLATES = {
    Flag.MISSING_GENE: "Genes that its relatives have are missing or truncated: {}.",
    Flag.DUPLICATED_GENE: "It has more copies than its relatives of {}.",
    Flag.REARRANGED: "Its gene order or strand differs from its relatives' at {}.",
}
_MAX_LISTED_POSITIONS = 8


def _format_interruption_count(flag: Flag, defects: Sequence[Defect]) -> str:
    count, noun = sum(defect.flag is flag for defect in defects), _INTERRUPTION_NOUNS[flag]
    return "" if not count else f"a {noun}" if count == 1 else f"{count:,} {noun}s"


def iter_defect_notes(analysis: GeneAnalysis, offset: int = 0) -> Iterator[str]:
    """Yield a sentence for each kind of defect in ``analysis``; ``offset`` shifts its positions."""
    for flag in analysis.flags:
        defects = [defect for defect in analysis.defects if defect.flag is flag]
        if flag in _STRUCTURE_TEMPLATES:
            yield _STRUCTURE_TEMPLATES[flag].format(", ".join(defect.gene for defect in defects))
        elif flag in _INTERRUPTION_NOUNS:
            preposition = "near" if flag is Flag.FRAMESHIFT else "at"
            sites = [
                f"{defect.gene} {preposition} base {defect.position + offset:,}"
                for defect in defects[:_MAX_LISTED_POSITIONS]
                if defect.position
            ]
            sites += ["and others"] * (len(defects) > len(sites))
            yield f"It has {_format_interruption_count(flag, defects)}, in {'; '.join(sites)}."


def format_pseudogene_warning(analysis: GeneAnalysis) -> str:
    """Return the sentence that calls the sequence of ``analysis`` a probable pseudogene."""
    counts = [_format_interruption_count(flag, analysis.defects) for flag in _INTERRUPTION_NOUNS]
    return (
        "Probably a pseudogene, such as a nuclear copy (a NUMT), unless sequencing errors explain "
        f"{format_list([count for count in counts if count])}."
    )


def _format_noncoding_note(region: NoncodingRegion) -> str:
    location = f"between {region.previous_gene} and {region.next_gene} in the nearest genome"
    if region.is_control_region:
        return f"Most of it lies {location}: probably the control region (D-loop) or its tRNAs."
    return f"Most of it lies {location}: probably tRNAs or non-coding DNA."


def iter_gene_notes(classification: Classification) -> Iterator[str]:
    """Yield the notes on the defects of ``classification``, on a barcode that lies between
    genes, and on a barcode's gene if no reference aligns to it and the reference lacks that gene.
    """
    analysis, trimmed = classification.gene_analysis, classification.trimmed
    yield from iter_defect_notes(analysis, trimmed.start - 1 if trimmed else 0)
    query, classifier = classification.full_query, classification.classifier
    if len(query.sequence) >= BARCODE_LIMIT_BASES:
        return
    rows = classification.identification.rows[:1]
    if 2 * sum(hit.end - hit.start for hit in analysis.hits) < len(query.sequence):
        regions = (find_noncoding_region(query, classifier, row) for row in rows)
        yield from map(_format_noncoding_note, filter(None, regions))
    if not analysis.hits or any(item.identity for item in classification.align_rows(rows)):
        return
    name = max(analysis.hits, key=lambda hit: hit.bits).name
    if not is_gene_covered(classifier, name):
        is_sampled = len(classifier.sequences) > MAX_SAMPLED_RECORDS
        records = f"{MAX_SAMPLED_RECORDS} sampled records" if is_sampled else "its records"
        yield f"It is {name}, which this reference does not cover: none of {records} has that gene."
