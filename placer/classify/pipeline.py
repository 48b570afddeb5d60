"""Classify sequences: identify them, and screen them for contamination and chimeric segments."""

from collections.abc import Sequence
from dataclasses import replace
from threading import Lock

import numpy as np

from placer.classify.chimera import ChimeraDetector, describe_segment
from placer.classify.classification import Classification
from placer.classify.classifier import Classifier
from placer.classify.contamination import screen_contamination
from placer.classify.embedded import split_by_spans
from placer.classify.gene_checks import analyze_classified_genes
from placer.classify.identify import Identification, identify_sequence
from placer.classify.mixed_bases import find_base_mixture, restrict_to_shared_taxa
from placer.classify.species import Checklist
from placer.classify.trimming import identify_trimmed_in_stages
from placer.io.limits import MIN_SEQUENCE_BASES
from placer.models.chimera import load_chimera_model
from placer.search.clusters import NO_EXCLUSIONS, ExcludedReferences
from placer.sequence.annotations import Flag, Interval
from placer.sequence.encoding import BARCODE_LIMIT_BASES, count_unambiguous_bases
from placer.sequence.records import Genome, Unusable
from placer.stages import Stages, run_stages

_MAX_MASKING_ROUNDS = 4
"""Searches for chimeric segments in one query, to bound its time."""
_MASK_BYTE = ord("X")
"""Treated as N by a search, but distinguishable from the query's own N."""

_MAX_CONCURRENT_GENOME_BASES = 3_000_000
"""Longer genomes are classified one at a time, since they take about 60 bytes per base."""
_LARGE_GENOME_LOCK = Lock()


def validate_query(query: Genome | Unusable) -> Genome | Unusable:
    """Return ``query`` in upper case, or an Unusable if it has too few unambiguous bases."""
    if isinstance(query, Unusable):
        return query
    if (
        upper := query.sequence.upper()
    ) != query.sequence:  # a Genome built by the caller may be soft-masked
        query = replace(query, sequence=upper)
    if (base_count := count_unambiguous_bases(upper, MIN_SEQUENCE_BASES)) >= MIN_SEQUENCE_BASES:
        return query
    reason = (
        f"Too short to place: {base_count} bases of A, C, G or T, "
        f"and {MIN_SEQUENCE_BASES} are needed."
    )
    return Unusable(query.id, reason, query.source, query.position)


def classify_genome(
    genome: Genome,
    classifier: Classifier,
    ids: Sequence[str],
    excluded: ExcludedReferences = NO_EXCLUSIONS,
    checklist: Checklist | None = None,
    *,
    checks_genes: bool = True,
) -> Classification:
    """Return the classification of ``genome``, as if the ``excluded`` references were absent.

    A chimera is identified by its larger part. ``ids`` has the id of each reference row. Unless
    ``checks_genes``, the result has no genes and none of their flags.
    """
    stages = classify_in_stages(genome, classifier, ids, excluded, checklist, checks_genes)
    return run_stages(stages)


def classify_in_stages(
    genome: Genome,
    classifier: Classifier,
    ids: Sequence[str],
    excluded: ExcludedReferences,
    checklist: Checklist | None,
    checks_genes: bool = True,
) -> Stages[Classification]:
    """Compute the result of ``classify_genome``."""
    stages = _identify_and_check(genome, classifier, ids, excluded, checklist, checks_genes)
    if len(genome.sequence) > _MAX_CONCURRENT_GENOME_BASES:
        with _LARGE_GENOME_LOCK:  # A yield here could deadlock with another genome of the batch.
            return run_stages(stages)
    return (yield from stages)


def _identify_and_check(
    genome: Genome,
    classifier: Classifier,
    ids: Sequence[str],
    excluded: ExcludedReferences,
    checklist: Checklist | None,
    checks_genes: bool,
) -> Stages[Classification]:
    """Trim and identify ``genome``, and check it for foreign DNA, mixed bases and gene defects."""
    identification, query, start, end = yield from identify_trimmed_in_stages(
        classifier, genome.sequence, excluded, checklist
    )
    yield
    is_trimmed = end - start < len(genome.sequence)
    insert = replace(genome, sequence=query.sequence) if is_trimmed else genome
    classification = Classification(classifier, identification, query)
    classification = _screen_genome(insert, classification, ids, excluded, checklist)
    classification = _detect_mixed_bases(classification)
    yield
    if checks_genes:
        classification = _check_genes(classification)
    if is_trimmed:
        return _restore_coordinates(classification, Interval(start + 1, end))
    return classification


def _check_genes(classification: Classification) -> Classification:
    """Return ``classification`` with its genes, and the flags of their defects."""
    flags, sequence = classification.flags, classification.full_query.sequence
    analysis = analyze_classified_genes(
        sequence, classification.classifier, classification.identification, flags
    )
    return replace(classification, gene_analysis=analysis, flags=(*flags, *analysis.flags))


def _detect_mixed_bases(classification: Classification) -> Classification:
    """Return ``classification`` with any mixture flagged, and only the taxa its templates share."""
    identification, classifier = classification.identification, classification.classifier
    result = identification.search_result
    if not result or not (mixture := find_base_mixture(classifier, result)):
        return classification
    if leaves := [classifier.leaves.item(row) for row in mixture.rows]:
        identification = restrict_to_shared_taxa(identification, classifier.tree, leaves)
    flags = (*classification.flags, Flag.MIXED_BASES)
    return replace(classification, identification=identification, mixture=mixture, flags=flags)


def _restore_coordinates(classification: Classification, trimmed: Interval) -> Classification:
    """Return the ``classification`` of the ``trimmed`` part, in the whole query's coordinates."""
    shift = trimmed.start - 1
    return replace(
        classification,
        trimmed=trimmed,
        embedded=tuple(
            span._replace(start=span.start + shift, end=span.end + shift)
            for span in classification.embedded
        ),
        mixed_segments=tuple(
            replace(segment, start=segment.start + shift, end=segment.end + shift)
            for segment in classification.mixed_segments
        ),
    )


def _screen_genome(
    genome: Genome,
    classification: Classification,
    ids: Sequence[str],
    excluded: ExcludedReferences,
    checklist: Checklist | None,
) -> Classification:
    """Return the first ``classification`` of the trimmed ``genome``, checked for foreign DNA."""
    classifier, query = classification.classifier, classification.full_query
    identification = classification.identification
    screening = screen_contamination(genome, classifier, identification.search_result, query)
    if screening.contamination:
        return Classification(
            classifier,
            Identification(query, None),
            query,
            contamination=screening.contamination,
            flags=screening.flags,
        )
    if intervals := screening.spans:
        # The flanks may be from a mitogenome whose relatives did not reach the shortlist.
        inside, outside = split_by_spans(genome, intervals)
        flanks = identify_sequence(classifier, outside.sequence, excluded)
        if (
            not flanks.search_result
            or screen_contamination(
                outside, classifier, flanks.search_result, flanks.query
            ).contamination
        ):
            identification = identify_sequence(classifier, inside, excluded, checklist)
            return Classification(
                classifier, identification, query, embedded=intervals, flags=screening.flags
            )
    elif screening.flags:  # bacterial COI, in a library that labels it as such
        return replace(classification, flags=screening.flags)
    return _mask_chimeric_segments(classification, genome, ids, excluded, checklist)


def _mask_chimeric_segments(
    classification: Classification,
    genome: Genome,
    ids: Sequence[str],
    excluded: ExcludedReferences,
    checklist: Checklist | None,
) -> Classification:
    """Return ``classification`` with its chimeric segments listed, masked and the rest identified.

    The search is repeated after masking, since one donor's relatives may displace another's from
    the shortlist.
    """
    classifier, model = classification.classifier, load_chimera_model()
    for _ in range(_MAX_MASKING_ROUNDS):
        result = classification.search_results[0]
        if not result or result.query.unmasked_count < BARCODE_LIMIT_BASES:
            break
        detector = ChimeraDetector(classifier, result)
        if not classification.mixed_segments:
            classification = replace(
                classification, min_detectable_bases=detector.estimate_detection_limit(model)
            )
        if not (detected := list(detector.find_segments(model))):
            break
        segments = list(classification.mixed_segments)
        masked = np.frombuffer(result.query.sequence, np.uint8).copy()
        input_positions = result.query.canonical.compute_input_positions()
        for segment in detected:  # a later segment may overlap an earlier one
            is_unmasked = masked[input_positions[segment.query_positions]] != _MASK_BYTE
            trimmed = segment._replace(query_positions=segment.query_positions[is_unmasked])
            segments += describe_segment(genome, result.query, trimmed, classifier, ids, excluded)
            masked[input_positions[trimmed.query_positions]] = _MASK_BYTE
        segments.sort(key=lambda mixed: mixed.offset + mixed.start)
        host = identify_sequence(classifier, masked.tobytes(), excluded, checklist)
        if not host.search_result:
            break
        classification = replace(
            classification, identification=host, mixed_segments=tuple(segments)
        )
    if classification.mixed_segments:
        return replace(classification, flags=(*classification.flags, Flag.CHIMERA))
    return classification
