"""Apply the rows of a taxonomy table to the genomes that they were joined to."""

import logging
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import cache

from placer.io.lineages import TaxonAnnotation, add_binomial, get_name_at_rank, infer_lineage
from placer.io.scientific_names import is_blank, is_placeholder, normalize_name, parse_binomial
from placer.io.table_schema import TableSchema
from placer.io.tables import format_examples, normalize_heading
from placer.sequence.records import RANKS, Columns, Genome, Lineage, Taxon
from placer.taxonomy.join import TableJoin
from placer.taxonomy.withdrawal import parse_placeholder

logger = logging.getLogger(__name__)


def lacks_higher_taxa(lineage: Lineage) -> bool:
    """Return whether ``lineage`` has no more information than a scientific name."""
    return len(lineage) < 2 or lineage[0].rank == "genus"


def apply_annotation(
    genome: Genome, annotation: TaxonAnnotation, extra: Columns = (), id: str = ""
) -> Genome:
    """Return ``genome`` with ``annotation``, added ``extra`` columns, and any new ``id``."""
    organism, lineage, taxid = annotation
    if genome.extra:
        extra = tuple((dict(genome.extra) | dict(extra)).items())
    # dataclasses.replace would take a third of the time that labelling takes.
    return Genome(
        id or genome.id,
        genome.sequence,
        organism,
        lineage,
        genome.source,
        genome.position,
        genome.contigs,
        genome.notes,
        taxid,
        extra,
        genome.header,
        genome.trace,
        genome.counts,
    )


@dataclass
class TableLabeller:
    """Applies the rows of a table that was joined to ``genomes`` by id."""

    join: TableJoin
    genomes: list[Genome]
    is_stored: bool

    def __post_init__(self) -> None:
        self.schema = TableSchema(self.join.table, [self.join.column])
        self.complete_lineage = cache(self._complete_lineage)
        self.get_lineage_index = cache(self._index_lineages)
        self.new_taxon_names: set[str] = set()
        self.normalize_heading = cache(normalize_heading)
        self.extra_headings = set(map(normalize_heading, self.schema.extra_titles))
        self.cleared_titles: Counter[str] = Counter()

    def label_genomes(self) -> list[Genome]:
        """Return the labelled genomes. Raises InputError if two rows for one id conflict."""
        join, schema = self.join, self.schema
        common_extra: dict[int, Columns] = {}
        for first_row, duplicate_row in join.iter_duplicate_rows():
            if schema.get_annotation(first_row)[:2] != schema.get_annotation(duplicate_row)[:2]:
                raise join.make_conflict_error(first_row, duplicate_row)
            duplicate_extra = set(schema.get_extra(duplicate_row))
            common_extra[first_row] = tuple(
                pair
                for pair in common_extra.get(first_row, schema.get_extra(first_row))
                if pair in duplicate_extra
            )
        labelled = []
        for genome, row in zip(self.genomes, join.rows, strict=True):
            if row is not None:
                extra = common_extra[row] if row in common_extra else schema.get_extra(row)
                key = join.keys[row]
                extends_id = (
                    " " in key and key.startswith(genome.id) and genome.header.startswith(key)
                )
                if self.is_stored and genome.extra:
                    genome, extra = replace(genome, extra=()), self._merge_extra(genome, extra)
                genome = apply_annotation(
                    genome, self._build_annotation(genome, row), extra, key if extends_id else ""
                )
            labelled.append(genome)
        if schema.extra_titles:
            logger.info(
                "%s: these columns are kept with the records, but not read as taxonomy: %s.",
                join.table.source,
                format_examples(schema.extra_titles, 12),
            )
        for title, count in self.cleared_titles.items():
            logger.info(
                "%s: empty cells cleared %r in %d records.", join.table.source, title, count
            )
        if self.new_taxon_names:
            logger.info(
                "No stored genome belonged to %s, so genomes moved there keep their higher "
                "ranks. To correct those too, add their columns to the table.",
                format_examples(sorted(self.new_taxon_names)),
            )
        return labelled

    def _merge_extra(self, genome: Genome, extra: Columns) -> Columns:
        """Return the stored columns of ``genome``, set or cleared by a row's ``extra``."""
        new_pairs = {self.normalize_heading(title): (title, cell) for title, cell in extra}
        merged = {}
        for title, cell in genome.extra:
            heading = self.normalize_heading(title)
            if heading in new_pairs:
                merged[title] = dict(extra).get(title) or new_pairs[heading][1]
            elif heading in self.extra_headings:
                self.cleared_titles[title] += 1
            else:
                merged[title] = cell
        stored_headings = set(map(self.normalize_heading, merged))
        added = (pair for pair in extra if self.normalize_heading(pair[0]) not in stored_headings)
        return (*merged.items(), *added)

    def _withdraw_species(self, genome: Genome, row: int) -> TaxonAnnotation | None:
        """Return the annotation of the stored ``genome`` if its name in ``row`` is a placeholder.

        Returns None for any other name, and if the table has a column for the genus.
        """
        schema, cells = self.schema, self.join.table.rows[row]
        organism, given, taxid = schema.get_annotation(row)
        columns = (schema.rank_columns.get("species"), schema.organism_column)
        names = (normalize_name(cells[column]) for column in columns if column is not None)
        name = next((name for name in names if not is_blank(name)), "")
        if (
            not name
            or not is_placeholder(name)
            or (given and ("genus" in schema.rank_columns or schema.lineage_column is not None))
        ):
            return None
        is_withdrawn = name == genome.organism and not get_name_at_rank(genome.lineage, "species")
        lineage = genome.lineage if is_withdrawn else parse_placeholder(name, genome.lineage)
        if given and given != infer_lineage(name):
            genera = tuple(taxon for taxon in lineage if taxon.rank == "genus")
            lineage = self.complete_lineage(given + genera, genome.lineage)
        elif lineage != genome.lineage[: len(lineage)]:
            lineage = self._infer_ancestors(lineage, genome.lineage) + lineage
        return TaxonAnnotation(
            organism or name, lineage, taxid or (genome.taxid if is_withdrawn else None)
        )

    def _build_annotation(self, genome: Genome, row: int) -> TaxonAnnotation:
        """Return the annotation in table ``row``, completed from the label of ``genome``."""
        if self.is_stored and (withdrawn := self._withdraw_species(genome, row)):
            return withdrawn
        annotation = self.schema.get_annotation(row)
        organism, lineage, taxid = annotation
        if organism and not genome.taxid and not self.is_stored and len(genome.lineage) < 3:
            return annotation
        if not organism and Taxon(None, genome.organism.partition(" ")[0]) in lineage:
            lineage = add_binomial(lineage, genome.organism)
        if (
            not lineage
            and genome.lineage
            and organism != genome.organism
            and not self.schema.rank_columns
        ):
            lineage = infer_lineage(organism)  # "Mus sp." removes the species
        lineage = self.complete_lineage(lineage, genome.lineage)
        if lineage and not (organism or genome.organism or self.is_stored):
            organism = lineage[-1].name
        is_same_taxon = lineage[-1:] == genome.lineage[-1:]
        if not organism and genome.lineage[-1:] and not is_same_taxon:
            organism = lineage[-1].name if lineage and parse_binomial(genome.organism) else ""
        return TaxonAnnotation(
            organism or genome.organism, lineage, taxid or (genome.taxid if is_same_taxon else None)
        )

    def _complete_lineage(self, new_lineage: Lineage, old_lineage: Lineage) -> Lineage:
        """Return ``new_lineage`` extended by the taxa of ``old_lineage`` that the table omits."""
        schema = self.schema
        if not new_lineage:
            return (
                ()
                if schema.rank_columns and lacks_higher_taxa(old_lineage) and not self.is_stored
                else old_lineage
            )
        old_names = [taxon.name for taxon in old_lineage]
        if len(new_lineage) == 1 and (
            not new_lineage[0].rank or (not schema.rank_columns and schema.lineage_column is None)
        ):
            paths = (
                [old_lineage]
                if new_lineage[0].name in old_names
                else self.get_lineage_index().get(new_lineage[0].name, [])
            )
            prefixes = {
                path[: [t.name for t in path].index(new_lineage[0].name) + 1] for path in paths
            }
            return (
                prefixes.pop()
                if len(prefixes) == 1 and (self.is_stored or paths == [old_lineage])
                else new_lineage
            )
        ancestors = (
            old_lineage[: old_names.index(new_lineage[0].name)]
            if new_lineage[0].name in old_names
            else ()
        )
        if (
            self.is_stored
            and new_lineage[0].name not in old_names
            and new_lineage[0].rank not in (None, *RANKS[:2])
        ):
            ancestors = self._infer_ancestors(new_lineage, old_lineage)
        descendants: Lineage = ()
        if schema.rank_columns and schema.organism_column is None and schema.lineage_column is None:
            lower_ranks = RANKS[max(map(RANKS.index, schema.rank_columns)) + 1 :]
            if new_lineage[-1].name in old_names or (self.is_stored and "genus" in lower_ranks):
                descendants = tuple(taxon for taxon in old_lineage if taxon.rank in lower_ranks)
        specified_ranks = {*schema.rank_columns, *(taxon.rank for taxon in new_lineage)} - {None}
        return (
            *(taxon for taxon in ancestors if taxon.rank not in specified_ranks),
            *new_lineage,
            *descendants,
        )

    def _infer_ancestors(self, new_lineage: Lineage, old_lineage: Lineage) -> Lineage:
        """Return the ancestors of the first taxon in ``new_lineage``.

        They come from other genomes in that taxon or, if there are none, from ``old_lineage``.
        """
        kingdom = get_name_at_rank(old_lineage, "kingdom")
        paths = self.get_lineage_index().get(
            new_lineage[-1].name if new_lineage[-1].rank == "species" else "", []
        ) or [
            path
            for path in self.get_lineage_index().get(new_lineage[0].name, [])
            if not kingdom
            or get_name_at_rank(path, "kingdom") in (kingdom, None)  # Morus occurs in two kingdoms
        ]
        if paths := [
            path[: path.index(new_lineage[0])] for path in paths if new_lineage[0] in path
        ]:
            return max(
                paths, key=lambda path: (len(set(path) & set(old_lineage)), len(path), repr(path))
            )
        lower_ranks = RANKS[RANKS.index(new_lineage[0].rank or "genus") :]
        ancestors = old_lineage[
            : next(
                (depth for depth, taxon in enumerate(old_lineage) if taxon.rank in lower_ranks),
                len(old_lineage),
            )
        ]
        self.new_taxon_names.update([new_lineage[0].name] if ancestors else [])
        return ancestors

    def _index_lineages(self) -> dict[str, list[Lineage]]:
        """Return, for each taxon name, the distinct lineages of the genomes that contain it."""
        lineages = defaultdict(list)
        for lineage in {genome.lineage for genome in self.genomes}:
            for taxon in lineage:
                lineages[taxon.name].append(lineage)
        return lineages
