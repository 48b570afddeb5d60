"""Audit labelled sequences, or a whole reference, for mislabels, duplicates and chimeras."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import partial

from placer.builder.open_database import open_reference
from placer.classify.pipeline import validate_query
from placer.classify.results import VERDICTS, Finding, Placement
from placer.io.lineages import get_name_at_rank
from placer.io.outputs import StrPath
from placer.io.sequences import Input
from placer.parallel import map_in_process_batches, map_in_threads
from placer.progress import Progress, ignore_progress
from placer.sequence.encoding import BARCODE_LIMIT_BASES
from placer.sequence.records import RANKS, Genome, Unusable
from placer.stages import Stages, interleave_stages, run_stages
from placer.store.reference import Reference
from placer.taxonomy.assign import TaxonomyPaths
from placer.taxonomy.sample_sheet import Specimen
from placer.workflows.auditor import UNRESOLVED_VERDICTS, Auditor
from placer.workflows.duplicates import BatchIndex
from placer.workflows.place import ChecklistSource, open_checklist
from placer.workflows.placement_batch import check_confidence
from placer.workflows.raw_specimens import resolve_raw_rows
from placer.workflows.specimens import read_specimens


def audit(
    inputs: Input | Iterable[Input] | None = None,
    db: StrPath | Reference | None = None,
    *,
    taxonomy: TaxonomyPaths = None,
    min_confidence: float | None = None,
    checklist: ChecklistSource = None,
    per_file: bool = False,
    threads: int | None = None,
    progress: Progress = ignore_progress,
) -> list[Finding]:
    """Return one finding for each sequence and each row of a sample sheet, worst first.

    The sample sheet is ``taxonomy`` or one of ``inputs``. If both are omitted, the reference ``db``
    is audited against itself. ``min_confidence`` replaces the default thresholds for calls and
    conflicts. ``checklist`` lists the expected species, and ``per_file`` reads each file as one
    genome. An unreadable input gives a finding with the verdict ``unusable``.
    """
    check_confidence(min_confidence)
    reference = open_reference(db)
    auditor = Auditor(reference, min_confidence, open_checklist(checklist, reference))
    if inputs is None and not taxonomy:
        findings = _audit_reference(auditor, threads, progress)
    else:

        def skim_files(paths: list[str]) -> Iterable[Placement]:
            from placer.workflows.skim import skim

            return skim(paths, reference, threads=threads, progress=progress)

        resolve_raw = partial(resolve_raw_rows, skim=skim_files)
        specimens = read_specimens(inputs, taxonomy, per_file, resolve_raw)
        findings = _audit_batch(auditor, specimens, threads, progress)
    return sorted(findings, key=_get_severity_key)


def _get_severity_key(finding: Finding) -> tuple[int, int, float]:
    """Return the sort key of ``finding``: worst verdict, then broadest rank, then strongest."""
    rank = RANKS.index(finding.rank) if finding.rank else RANKS.index("family")
    return VERDICTS.index(finding.verdict), rank, -finding.strength


def _map_unique[T, R](
    function: Callable[[T], Stages[R]],
    items: Sequence[T],
    get_key: Callable[[T], Hashable],
    mean_bases: float,
    threads: int | None,
    progress: Progress = ignore_progress,
) -> list[R]:
    """Return the result of ``function(item)`` for each of ``items``, once per distinct key.

    ``mean_bases`` is the mean length of their sequences. Barcodes hold the GIL for half of the
    time, so they are checked in processes.
    """
    keys = list(map(get_key, items))
    distinct = dict(zip(keys, items, strict=True))
    computed = (
        map_in_process_batches(
            lambda batch: interleave_stages(map(function, batch)), distinct.values(), threads
        )
        if mean_bases < BARCODE_LIMIT_BASES
        else map_in_threads(lambda item: run_stages(function(item)), distinct.values(), threads)
    )
    results = {}
    for key, result in zip(distinct, computed, strict=True):
        results[key] = result
        progress("Auditing", len(results), len(distinct))
    return [results[key] for key in keys]


def _audit_reference(auditor: Auditor, threads: int | None, progress: Progress) -> list[Finding]:
    """Return the finding of each record of the auditor's reference, in row order."""
    reference = auditor.reference

    def check_row(row: int) -> Stages[Finding]:
        genome = validate_query(reference.genome(row))
        if isinstance(genome, Unusable):
            return _make_unusable_finding(genome, reference)
        return (yield from auditor.check_in_stages(genome, row)).to_finding()

    mean_bases = reference.sequences.lengths.sum() / max(len(reference), 1)
    return [
        replace(finding, query=reference.ids[row], extra=reference.extras[row])
        for row, finding in enumerate(
            _map_unique(check_row, auditor.representative_rows, int, mean_bases, threads, progress)
        )
    ]


def _audit_batch(
    auditor: Auditor, specimens: list[Specimen], threads: int | None, progress: Progress
) -> list[Finding]:
    """Return the finding of each of ``specimens``, in order, including duplicates among them."""
    items = [validate_query(specimen.genome) for specimen in specimens]
    genomes = [item for item in items if isinstance(item, Genome)]

    def get_cache_key(genome: Genome) -> Hashable:
        self_rows = tuple(
            auditor.representative_rows[row] for row in auditor.find_rows_by_id(genome.id)
        )
        return genome.sequence, genome.lineage, self_rows, genome.trace

    mean_bases = sum(len(genome.sequence) for genome in genomes) / max(len(genomes), 1)
    pending_findings = _map_unique(
        auditor.check_in_stages, genomes, get_cache_key, mean_bases, threads, progress
    )
    # A mislabelled sequence is not evidence against its duplicates.
    trusted_genomes = [
        genome
        for genome, pending in zip(genomes, pending_findings, strict=True)
        if pending.species and pending.label_check.verdict in (*UNRESOLVED_VERDICTS, "agrees")
    ]
    unresolved_indices = [
        index
        for index, pending in enumerate(pending_findings)
        if pending.species and pending.label_check.verdict in UNRESOLVED_VERDICTS
    ]
    if (
        unresolved_indices
        and len({get_name_at_rank(genome.lineage, "species") for genome in trusted_genomes}) > 1
    ):
        duplicate_lists = _map_unique(
            BatchIndex(trusted_genomes, threads).find_duplicates_in_stages,
            [genomes[index] for index in unresolved_indices],
            get_cache_key,
            mean_bases,
            threads,
        )
        for index, batch_duplicates in zip(unresolved_indices, duplicate_lists, strict=True):
            pending_findings[index] = pending_findings[index]._replace(
                duplicates=[*pending_findings[index].duplicates, *batch_duplicates]
            )
    findings = (pending.to_finding() for pending in pending_findings)
    return [
        _add_specimen_fields(
            next(findings)
            if isinstance(item, Genome)
            else _make_unusable_finding(item, auditor.reference),
            item,
            specimen,
        )
        for item, specimen in zip(items, specimens, strict=True)
    ]


def _make_unusable_finding(item: Unusable, reference: Reference) -> Finding:
    origin = item.id, item.source, item.position, reference.version
    return Finding(*origin, "unusable", item.reason, flags=item.flags, trace=item.trace)


def _add_specimen_fields(finding: Finding, item: Genome | Unusable, specimen: Specimen) -> Finding:
    """Return ``finding`` with the source of ``item`` and the sheet's fields for ``specimen``."""
    if raw := specimen.raw:
        finding = replace(finding, evidence=f"{finding.evidence} {raw.note}".rstrip())
        if raw.mixture_share and VERDICTS.index(finding.verdict) > VERDICTS.index("mixed"):
            strength = round(raw.mixture_share, 4)
            finding = replace(
                finding, verdict="mixed", rank=None, strength=strength, attention=True
            )
    has_voucher = specimen.file and specimen.key != specimen.file
    return replace(
        finding,
        query=specimen.key if has_voucher else item.id,
        source=item.source,
        position=item.position,
        evidence=" ".join([finding.evidence, *specimen.notes]),
        expected=finding.expected or specimen.expected or None,
        extra=specimen.columns,
        line=specimen.line,
        attention=finding.attention or specimen.status == "unlisted" or specimen.is_repeat,
    )
