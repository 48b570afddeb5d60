"""Check the label of one sequence, without the records that would bias the check."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from placer.classify.classification import Classification
from placer.classify.label_check import LabelCheck, check_label
from placer.classify.label_resolution import ResolvedLabel, resolve_label
from placer.classify.pipeline import classify_in_stages
from placer.classify.results import VERDICTS, Finding, Verdict
from placer.classify.species import Checklist
from placer.io.identifiers import find_accessions, strip_version
from placer.io.lineages import get_name_at_rank
from placer.search.clusters import build_exclusions
from placer.search.query import Query
from placer.sequence.canonical import MIN_CIRCULAR_BASES
from placer.sequence.encoding import count_bases
from placer.sequence.records import Genome
from placer.stages import Stages, run_stages
from placer.store.reference import Reference
from placer.taxonomy.tree import SPECIES
from placer.workflows.audit_messages import (
    format_duplicate_note,
    format_ignored_duplicates_note,
    format_label_check,
    format_mislabelled_record_note,
)
from placer.workflows.duplicates import NearDuplicate, find_near_duplicates
from placer.workflows.end_messages import format_end_notes, format_mixture_note
from placer.workflows.gene_messages import format_pseudogene_warning, iter_gene_notes
from placer.workflows.messages import format_numt_warning, format_segment_note

MAX_REDEPOSITED_DUPLICATES = 3
"""Up to this many identical records may be one sequence resubmitted; more imply other specimens."""
MAX_VERSIONS_PER_ID = 30
"""The number of versions of one accession that ``Auditor.find_rows_by_id`` returns."""
UNRESOLVED_VERDICTS = ("unconfirmed", "absent")
"""The verdicts that neither confirm nor reject a label."""


class _Reason(NamedTuple):
    """One verdict that applies to a sequence. The worst becomes the verdict of its finding."""

    verdict: Verdict
    rank: str | None
    strength: float
    text: str


class PendingFinding(NamedTuple):
    """The results for one sequence, before the duplicates within its batch are known."""

    base_finding: Finding
    """Has every measurement, but no verdict or evidence yet."""
    label_check: LabelCheck
    notes: tuple[str, ...]
    """Sentences that follow those of ``label_check``."""
    species: str | None
    """The species of the label."""
    duplicates: list[NearDuplicate]
    mixture_note: str | None = None

    def to_finding(self) -> Finding:
        """Return the finding with the worst applicable verdict, and the evidence for each."""
        finding, check = self.base_finding, self.label_check
        label_text = " ".join([format_label_check(check), *self.notes])
        reasons = [_Reason(check.verdict, check.rank, check.strength, label_text)]
        tied_species = {*check.tied_species}
        if finding.mixed:
            mixed_bases = sum(segment.end - segment.start + 1 for segment in finding.mixed)
            text = " ".join(map(format_segment_note, finding.mixed))
            reasons.append(_Reason("mixed", None, mixed_bases / finding.length, text))
        if self.mixture_note:
            reasons.append(_Reason("mixed", None, finding.ambiguous, self.mixture_note))
        if self.species and self.duplicates and check.verdict in UNRESOLVED_VERDICTS:
            nearest = max(self.duplicates)
            text = format_duplicate_note(nearest)
            reasons.append(_Reason("identical", None, nearest.identity / 100, text))
            tied_species |= {self.species, *(duplicate.species for duplicate in self.duplicates)}
        reasons.sort(key=lambda reason: VERDICTS.index(reason.verdict))
        worst = reasons[0]
        is_benign = worst.verdict == "agrees" or (
            worst.verdict == "absent" and not finding.matches and not check.is_unchecked
        )
        return replace(
            finding,
            verdict=worst.verdict,
            evidence=" ".join(reason.text for reason in reasons),
            rank=worst.rank,
            strength=round(worst.strength, 4),
            group=tuple(sorted(tied_species)),
            attention=finding.attention or not is_benign,
        )


class _Evaluation(NamedTuple):
    """The classification and label check of a sequence, with ``excluded_rows`` left out."""

    excluded_rows: list[int]
    classification: Classification
    label: ResolvedLabel
    label_check: LabelCheck
    ignored_duplicate_ids: tuple[str, ...] = ()
    """Excluded records that are identical to the sequence and have its label."""
    mislabelled_record: Genome | None = None
    """An excluded record that caused a conflict, but appears mislabelled itself."""

    @property
    def has_species_match(self) -> bool:
        return bool(self.classification.identification.species.matched)


@dataclass(frozen=True)
class Auditor:
    """Checks individual sequences against ``reference``."""

    reference: Reference
    min_confidence: float | None = None
    checklist: Checklist | None = None

    @cached_property
    def representative_rows(self) -> list[int]:
        """For each row, a row with the same finding, so that identical records are checked once."""
        clusters, rows = self.reference.classifier.clusters, list(range(len(self.reference)))
        row_counts = clusters.haplotype_offsets[1:] - clusters.haplotype_offsets[:-1]
        for haplotype in (row_counts > MAX_REDEPOSITED_DUPLICATES + 1).nonzero()[0].tolist():
            # The first row is the others' nearest record, so its own finding differs.
            *duplicate_rows, representative = clusters.get_haplotype_rows(haplotype)[1:].tolist()
            for row in duplicate_rows:
                rows[row] = representative
        return rows

    def check_genome(self, genome: Genome, row: int | None = None) -> PendingFinding:
        """Check the label of ``genome``, which is stored at ``row`` (None if it is in a batch).

        The genome's own records are excluded, since a record cannot confirm its own label.
        """
        return run_stages(self.check_in_stages(genome, row))

    def check_in_stages(self, genome: Genome, row: int | None = None) -> Stages[PendingFinding]:
        """Compute the result of ``check_genome``."""
        reference = self.reference
        self_rows = self._find_self_rows(genome) if row is None else [row]
        evaluation = yield from self._evaluate_in_stages(genome, row, self_rows)
        yield
        if genome.lineage:
            evaluation = self._reevaluate_without_duplicates(genome, row, evaluation)
            if row is None and self_rows and evaluation.label_check.verdict in UNRESOLVED_VERDICTS:
                evaluation = self._reevaluate_with_self(genome, evaluation)
            if evaluation.label_check.verdict == "conflict":
                evaluation = self._reevaluate_without_suspect(genome, row, evaluation)
        yield
        classification = evaluation.classification
        rows = classification.find_nearest_rows(1)
        calls = classification.identification.select_confident_calls(self.min_confidence)
        length = count_bases(genome.sequence)
        base_finding = Finding(
            *(genome.id, genome.source, genome.position, reference.version, "unlabelled", ""),
            expected=genome.lineage[-1].name if genome.lineage else None,
            call=calls[-1] if calls else None,
            nearest=reference.ids[rows[0]] if rows else None,
            nearest_organism=reference.organisms[rows[0]] if rows else None,
            identity=classification.align_rows(rows)[0].identity if rows else None,
            mixed=classification.mixed_segments,
            matches=classification.find_species_matches(self.checklist)[0],
            length=length,
            ambiguous=classification.ambiguous_fraction,
            overlap=classification.end_overlap,
            genes=classification.genes,
            flags=classification.flags,
            trimmed=classification.trimmed,
            # Excluded rows are still in the reference, so their taxa must not be reported missing.
            novel=None if evaluation.excluded_rows else classification.find_novelty(len(calls)),
            trace=genome.trace,
            attention=bool(classification.embedded or classification.flags),
        )
        yield
        return PendingFinding(
            base_finding,
            evaluation.label_check,
            (*_format_notes(evaluation), *format_end_notes(genome, classification.trimmed)),
            get_name_at_rank(evaluation.label.taxa, "species"),
            self._find_reference_duplicates(evaluation),
            classification.mixture and format_mixture_note(classification.mixture, reference),
        )

    def find_rows_by_id(self, id: str) -> list[int]:
        """Return the rows whose id is ``id`` or an accession within it, in any version."""
        ids, rows = self.reference.ids, set()
        for stem in {strip_version(name) for name in (id, *find_accessions(id))}:
            if stem in ids:
                rows.add(ids.index(stem))
            first, end = bisect_left(ids, f"{stem}."), bisect_left(ids, f"{stem}/")
            rows.update(range(first, min(end, first + MAX_VERSIONS_PER_ID)))
        return sorted(rows)

    def _find_self_rows(self, genome: Genome) -> list[int]:
        """Return the rows at which the reference stores ``genome`` itself.

        An id that is not an accession, such as ``contig1``, also requires a near-identical
        sequence.
        """
        rows = self.find_rows_by_id(genome.id)
        if not rows or find_accessions(genome.id):
            return rows
        return [*find_near_duplicates(Query(genome.sequence, self.reference.sequences), rows)]

    def _evaluate_label(
        self, genome: Genome, row: int | None, excluded_rows: list[int]
    ) -> _Evaluation:
        """Classify ``genome`` without ``excluded_rows``, and check its label."""
        return run_stages(self._evaluate_in_stages(genome, row, excluded_rows))

    def _evaluate_in_stages(
        self, genome: Genome, row: int | None, excluded_rows: list[int]
    ) -> Stages[_Evaluation]:
        """Compute the result of ``_evaluate_label``."""
        classifier = self.reference.classifier
        excluded = build_exclusions(classifier.clusters, classifier.tree, excluded_rows)
        classification = yield from classify_in_stages(
            genome, classifier, self.reference.ids, excluded, self.checklist
        )
        yield
        leaf = None
        if row is not None and genome.lineage == self.reference.lineages[row]:
            leaf = classifier.leaves.item(row)
        label = resolve_label(genome.lineage, classifier, excluded, leaf)
        yield
        label_check = check_label(label, classification, self.min_confidence, self.checklist)
        return _Evaluation(excluded_rows, classification, label, label_check)

    def _reevaluate_without_duplicates(
        self, genome: Genome, row: int | None, evaluation: _Evaluation
    ) -> _Evaluation:
        """Return ``evaluation``, or one without the genome's duplicates if they hid a problem.

        A few identical records with the same label may be resubmissions of the genome itself.
        """
        if evaluation.label_check.verdict == "conflict":
            return evaluation
        leaves, label_nodes = self.reference.classifier.leaves, evaluation.label.nodes
        duplicate_rows = [
            other_row
            for other_row in evaluation.classification.find_identical_rows()
            if self._supports_label(leaves[other_row], label_nodes)
        ]
        if not 0 < len(duplicate_rows) <= MAX_REDEPOSITED_DUPLICATES:
            return evaluation
        reevaluation = self._evaluate_label(genome, row, evaluation.excluded_rows + duplicate_rows)
        verdict = reevaluation.label_check.verdict
        # Specimens often share a barcode but seldom a genome, so genomes are checked more strictly.
        is_unconfirmed = verdict == "unconfirmed" or (
            verdict == "absent" and reevaluation.has_species_match
        )
        is_genome = (
            len(genome.sequence) >= MIN_CIRCULAR_BASES
            and evaluation.label_check.verdict == "agrees"
        )
        if verdict != "conflict" and not (is_genome and is_unconfirmed):
            return evaluation
        ids = tuple(self.reference.ids[other_row] for other_row in duplicate_rows)
        return reevaluation._replace(ignored_duplicate_ids=ids)

    def _supports_label(self, leaf: int, label_nodes: list[int]) -> bool:
        """Return whether ``leaf`` lies within the narrowest of ``label_nodes``."""
        return bool(label_nodes) and self.reference.classifier.tree.contains_node(
            label_nodes[-1], leaf
        )

    def _reevaluate_with_self(self, genome: Genome, evaluation: _Evaluation) -> _Evaluation:
        """Return ``evaluation``, or one with the genome's record if that rejects the label."""
        reevaluation = self._evaluate_label(genome, None, [])
        return (
            reevaluation
            if reevaluation.label_check.verdict in ("conflict", "synonym")
            else evaluation
        )

    def _reevaluate_without_suspect(
        self, genome: Genome, row: int | None, evaluation: _Evaluation
    ) -> _Evaluation:
        """Return ``evaluation``, or one without a mislabelled record that caused its conflict.

        The suspects are the nearest record, and the nearest record with the label of ``genome``.
        """
        evidence = evaluation.label_check.mislabel_evidence
        member = evidence and evidence.nearest_member
        suspect_rows = evaluation.classification.identification.rows[:1] + (
            [member.row] if member else []
        )
        for suspect_row in dict.fromkeys(suspect_rows):
            excluded_rows = [*evaluation.excluded_rows, suspect_row]
            reevaluation = self._evaluate_label(genome, row, excluded_rows)
            suspect_record = self.reference.genome(suspect_row)
            if reevaluation.label_check.verdict != "conflict" and (
                self._evaluate_label(suspect_record, suspect_row, excluded_rows).label_check.verdict
                == "conflict"
            ):
                return reevaluation._replace(mislabelled_record=suspect_record)
        return evaluation

    def _find_reference_duplicates(self, evaluation: _Evaluation) -> list[NearDuplicate]:
        """Return the near-identical records of other species, if ``evaluation`` is unresolved."""
        classifier = self.reference.classifier
        search_result = evaluation.classification.identification.search_result
        if not search_result or evaluation.label_check.verdict not in UNRESOLVED_VERDICTS:
            return []
        tree, leaves = classifier.tree, classifier.leaves
        other_species_rows = [
            hit.row
            for hit in search_result.close_hits
            if (leaf := leaves.item(hit.row)) >= 0
            and tree.ranks[leaf] == SPECIES
            and leaf not in evaluation.label.nodes
        ]
        return [
            NearDuplicate(
                identity, self.reference.ids[row], tree.get_name(leaves[row]), is_in_reference=True
            )
            for row, identity in find_near_duplicates(
                evaluation.classification.full_query, other_species_rows
            ).items()
        ]


def _format_notes(evaluation: _Evaluation) -> tuple[str, ...]:
    """Return the sentences on the records that ``evaluation`` excluded, a NUMT and the genes."""
    notes = []
    if evaluation.ignored_duplicate_ids:
        notes.append(format_ignored_duplicates_note(evaluation.ignored_duplicate_ids))
    if evaluation.mislabelled_record:
        notes.append(format_mislabelled_record_note(evaluation.mislabelled_record))
    if evaluation.classification.embedded:
        notes.append(format_numt_warning(evaluation.classification.embedded))
    if (analysis := evaluation.classification.gene_analysis).is_pseudogene:
        notes.append(format_pseudogene_warning(analysis))
    return (*notes, *iter_gene_notes(evaluation.classification))
