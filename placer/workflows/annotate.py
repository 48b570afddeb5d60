"""Find and check the genes of sequences in parallel, and yield the results in input order."""

from collections.abc import Iterable, Iterator
from functools import partial

from placer.builder.open_database import open_reference
from placer.classify.pipeline import classify_genome, validate_query
from placer.genes.analysis import GeneAnalysis, analyze_genes
from placer.genes.results import Annotation, Feature
from placer.io.outputs import StrPath
from placer.io.sequences import Input, read_genomes
from placer.parallel import map_in_threads, resolve_thread_count
from placer.sequence.encoding import count_bases
from placer.sequence.records import Genome, Unusable
from placer.store.reference import Reference
from placer.workflows.gene_messages import format_pseudogene_warning, iter_defect_notes


def annotate(
    inputs: Input | Iterable[Input],
    db: StrPath | Reference | None = None,
    *,
    per_file: bool = False,
    threads: int | None = None,
) -> Iterator[Annotation]:
    """Yield the protein-coding and rRNA genes of each of ``inputs``, and their defects.

    No database is opened unless ``db`` is given. With one, each sequence is classified, and checked
    against its nearest relatives as in ``place``. ``per_file`` reads each file as one genome. An
    input that cannot be used yields an annotation with an ``error``.
    """
    thread_count = resolve_thread_count(threads)
    reference = None if db is None else open_reference(db)
    queries = map(validate_query, read_genomes(inputs, per_file=per_file))
    return map_in_threads(partial(_annotate_query, reference=reference), queries, thread_count)


def _annotate_query(query: Genome | Unusable, reference: Reference | None) -> Annotation:
    if isinstance(query, Unusable):
        return Annotation(query.id, query.source, query.position, query.reason)
    if reference is None:
        analysis, offset = analyze_genes(query.sequence), 0
        flags = analysis.flags
    else:
        classification = classify_genome(query, reference.classifier, reference.ids)
        analysis, flags = classification.gene_analysis, classification.flags
        offset = classification.trimmed.start - 1 if classification.trimmed else 0
    warnings = [format_pseudogene_warning(analysis)] if analysis.is_pseudogene else []
    return Annotation(
        *(query.id, query.source, query.position),
        genes=analysis.list_genes(offset),
        flags=flags,
        notes=(*warnings, *iter_defect_notes(analysis, offset), *query.notes),
        length=count_bases(query.sequence),
        clade=analysis.clade.name if analysis.clade else None,
        genetic_code=analysis.clade.genetic_code if analysis.clade else None,
        features=tuple(_iter_features(query, analysis, offset)),
        sequence=query.sequence,
    )


def _iter_features(genome: Genome, analysis: GeneAnalysis, offset: int) -> Iterator[Feature]:
    """Yield the ranges of ``analysis``, which omitted the first ``offset`` bases of ``genome``."""
    for hit in analysis.hits:
        ordinal, phase = hit.contig.ordinal, hit.phase
        contig = genome.contigs[ordinal] if genome.contigs else genome.id
        shift = 0 if ordinal else offset
        for start, end in hit.list_ranges():
            yield Feature(hit, contig, start + shift, end + shift, phase)
            phase = None if phase is None else (phase - (end - start + 1)) % 3
