"""Assign lineages to genomes from taxonomy tables and NCBI taxdumps."""

import gc
import logging
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from placer.errors import InputError
from placer.io.files import format_path
from placer.io.lineages import TaxonAnnotation, add_binomial, get_name_at_rank, lacks_ranks
from placer.io.outputs import StrPath
from placer.io.scientific_names import normalize_name, parse_binomial
from placer.io.table_schema import TAXONOMY_HEADINGS, TableSchema
from placer.io.tables import format_examples, normalize_heading, read_table
from placer.sequence.records import Genome
from placer.taxonomy.checklist import index_lineages_by_name
from placer.taxonomy.duplicate_ids import disambiguate_ids
from placer.taxonomy.join import join_table
from placer.taxonomy.table_labeller import TableLabeller, apply_annotation, lacks_higher_taxa
from placer.taxonomy.taxdump import is_taxdump, look_up_taxdump, make_no_taxon_error

logger = logging.getLogger(__name__)

TaxonomyPaths = StrPath | Sequence[StrPath] | None


def assign_labels(genomes: Sequence[Genome], tables: TaxonomyPaths) -> list[Genome]:
    """Return ``genomes`` with labels from ``tables``. A genome without a row keeps its label.

    If two tables list an id, the later takes precedence. A taxdump or a species table then supplies
    lineages for genomes that have only a name, or no label. Different sequences that share an id
    first get distinct ids, where their headers or file names allow it.
    """
    return _apply_sources(disambiguate_ids(genomes), tables, is_stored=False)


def update_labels(genomes: Sequence[Genome], tables: TaxonomyPaths) -> list[Genome]:
    """Return the stored ``genomes`` corrected by ``tables``.

    Ranks without a column are kept. An empty cell in one of the user's own columns clears it.
    """
    return _apply_sources(list(genomes), tables, is_stored=True)


@contextmanager
def _disable_garbage_collection() -> Iterator[None]:
    """Suspend the cycle collector: labelling allocates millions of tuples but no cycles."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_disable_garbage_collection()
def _apply_sources(genomes: list[Genome], tables: TaxonomyPaths, is_stored: bool) -> list[Genome]:
    """Return ``genomes`` labelled by the id tables in ``tables``, then by the name-based sources.

    ``is_stored`` means that the genomes come from a database, so accession versions must match
    exactly. Raises InputError if no source matches any genome.
    """
    paths = [tables] if isinstance(tables, str | os.PathLike) else list(tables or ())
    is_labelled = [False] * len(genomes)
    unmatched_errors: list[InputError] = []
    name_lookups: list[
        tuple[Callable[[list[Genome]], list[TaxonAnnotation | None]], InputError]
    ] = []
    near_match_hint = ""
    stored_titles = {title for genome in genomes if is_stored for title, _ in genome.extra}
    expected_headings = TAXONOMY_HEADINGS | dict.fromkeys(map(normalize_heading, stored_titles))
    for path in paths if genomes else ():
        if is_taxdump(path):
            name_lookups.append(
                (partial(look_up_taxdump, path), make_no_taxon_error(path, genomes))
            )
            continue
        schema = TableSchema(read_table(path, expected_headings))
        name_columns = [
            index for index in schema.taxonomy_columns if index != schema.lineage_column
        ]
        join = join_table(schema.table, genomes, excluded_columns=name_columns, strict=is_stored)
        if join.column not in name_columns and any(row is not None for row in join.rows):
            genomes = TableLabeller(join, genomes, is_stored).label_genomes()
            is_labelled = [
                was_labelled or row is not None
                for was_labelled, row in zip(is_labelled, join.rows, strict=True)
            ]
            near_match_hint += join.describe_near_matches(genomes) if None in join.rows else ""
        elif join.column in name_columns or not _has_id_column(schema):
            name_lookups.append(
                (partial(_look_up_species, schema), join.make_no_match_error(genomes))
            )
        else:
            unmatched_errors.append(join.make_no_match_error(genomes))
    pending_indices = [
        index
        for index, genome in enumerate(genomes if name_lookups else ())
        if not is_labelled[index] or lacks_higher_taxa(genome.lineage)
    ]
    for look_up, error in name_lookups:
        annotations = (
            look_up([genomes[index] for index in pending_indices]) if pending_indices else []
        )
        unmatched_errors += [error] if pending_indices and not any(annotations) else []
        for index, annotation in zip(pending_indices, annotations, strict=True):
            if annotation:
                genomes[index] = apply_annotation(genomes[index], annotation)
                is_labelled[index] = True
    if unmatched_errors and not any(is_labelled):
        raise unmatched_errors[0]
    for error in unmatched_errors:
        logger.info("%s", error)
    if paths and (
        unlabelled_ids := [
            genome.id
            for genome, has_label in zip(genomes, is_labelled, strict=True)
            if not has_label
        ]
    ):
        logger.info(
            "%s has no entry for %d of %d sequences (%s); they are kept.%s",
            " with ".join(map(format_path, paths)),
            len(unlabelled_ids),
            len(genomes),
            format_examples(unlabelled_ids),
            near_match_hint,
        )
    _log_unranked_lineages(genomes)
    return genomes


def _log_unranked_lineages(genomes: list[Genome]) -> None:
    """Log how many of ``genomes`` have a lineage without ranks above the genus."""
    counts = Counter(map(id, (genome.lineage for genome in genomes)))
    distinct = {id(genome.lineage): genome.lineage for genome in genomes}
    if unranked_count := sum(
        counts[key] for key, lineage in distinct.items() if lacks_ranks(lineage)
    ):
        logger.info(
            "%d of %d lineages have no ranks above the genus. For ranked calls, give an NCBI "
            "taxdump as --taxonomy.",
            unranked_count,
            len(genomes),
        )


def _has_id_column(schema: TableSchema) -> bool:
    """Return whether the table has a column of sequence ids. If not, it may list species."""
    headings = schema.table.headings
    return any(headings[column] != "name" for column in schema.table.find_id_columns())


def _look_up_species(schema: TableSchema, genomes: list[Genome]) -> list[TaxonAnnotation | None]:
    """Return each genome's annotation from a species table, by species or genus, or None."""
    lineage_by_name = index_lineages_by_name(schema)
    if schema.extra_titles:
        logger.info(
            "%s: these columns are not used: %s.",
            schema.table.source,
            format_examples(schema.extra_titles, 12),
        )

    def find_annotation(genome: Genome) -> TaxonAnnotation | None:
        texts = (
            get_name_at_rank(genome.lineage, "species"),
            genome.organism,
            genome.header or genome.id,
        )
        for name in (normalize_name(text.replace("_", " ")) for text in texts if text):
            species = parse_binomial(name) or name
            lineage = lineage_by_name.get(species) or lineage_by_name.get(name.partition(" ")[0])
            if lineage and (lacks_higher_taxa(genome.lineage) or not lacks_higher_taxa(lineage)):
                organism = (
                    genome.organism if parse_binomial(genome.organism) else parse_binomial(name)
                )
                return TaxonAnnotation(
                    organism or genome.organism, add_binomial(lineage, name), genome.taxid
                )
        return None

    return list(map(find_annotation, genomes))
