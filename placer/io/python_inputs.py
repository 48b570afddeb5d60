"""Convert the in-memory sequences that the Python functions accept to genomes."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from placer.errors import UsageError
from placer.io import limits
from placer.io.fasta import FastaRecord
from placer.io.headers import Header, parse_header
from placer.io.iupac import RecordError
from placer.io.lineages import TaxonAnnotation, build_unranked_lineage
from placer.io.outputs import StrPath
from placer.sequence.records import Genome, Unusable

if TYPE_CHECKING:
    from Bio.Seq import MutableSeq, Seq
    from Bio.SeqRecord import SeqRecord

type BioSequence = SeqRecord | Seq | MutableSeq
type Input = StrPath | Genome | Unusable | BioSequence | Mapping[str, str | bytes | BioSequence]
"""A path, one sequence, or a mapping of ids to sequences. A bare ``str`` is always a path."""


def iter_inputs(inputs: Input | Iterable[Input] | None) -> Iterator[StrPath | Genome | Unusable]:
    """Yield each path in ``inputs`` unchanged, and each in-memory sequence as a genome, lazily.

    An invalid sequence gives an Unusable. One without an id is named ``sequence_N``, by its 1-based
    position. Raise UsageError for an item of any other type.
    """
    if inputs is None:
        return
    is_single = (
        isinstance(inputs, str | bytes | Mapping)
        or is_bio_sequence(inputs)
        or not isinstance(inputs, Iterable)
    )
    items: Any = [inputs] if is_single else inputs
    for position, item in enumerate(items, 1):
        if isinstance(item, str | os.PathLike | Genome | Unusable):
            yield item
        elif isinstance(item, Mapping):
            for key_position, (id, sequence) in enumerate(item.items(), 1):
                yield convert_sequence(sequence, str(id), key_position)
        elif is_bio_sequence(item):
            yield convert_sequence(item, "", position)
        else:
            raise UsageError(
                f"Input {position} has type {type(item).__name__}; expected a path, Genome, "
                "SeqRecord, Seq, or a mapping of ids to sequences."
            )


def select_paths(inputs: Iterable[StrPath | Genome | Unusable]) -> list[StrPath]:
    """Return the items of ``inputs`` that are paths."""
    return [item for item in inputs if not isinstance(item, Genome | Unusable)]


def is_bio_sequence(value: object) -> bool:
    """Return whether ``value`` is a SeqRecord, Seq or MutableSeq, without importing Biopython."""
    module = sys.modules.get("Bio.Seq")
    return _is_seq_record(value) or bool(
        module and isinstance(value, module.Seq | module.MutableSeq)
    )


def _is_seq_record(value: object) -> bool:
    module = sys.modules.get("Bio.SeqRecord")
    return bool(module and isinstance(value, module.SeqRecord))


def convert_sequence(value: Any, id: str = "", position: int = 1) -> Genome | Unusable:
    """Return ``value`` (text, a Seq or a SeqRecord) as a Genome, or as an Unusable if invalid.

    A non-empty ``id`` overrides the record's. ``position`` is its 1-based number among the inputs.
    """
    header, sequence = (
        (_parse_record_header(value), value.seq) if _is_seq_record(value) else (Header(""), value)
    )
    id = id or header.id or f"sequence_{position}"
    if not (isinstance(sequence, str | bytes) or is_bio_sequence(sequence)):
        cause = f"the sequence has type {type(sequence).__name__}; expected str, Seq or SeqRecord."
    elif not getattr(sequence, "defined", True):
        cause = "the record has a length but no bases. Download it with its sequence."
    elif len(sequence) > limits.MAX_GENOME_BASES:
        cause = f"the sequence exceeds the limit of {limits.MAX_GENOME_BASES // 10**6} Mb."
    else:
        body = sequence.encode(errors="replace") if isinstance(sequence, str) else bytes(sequence)
        try:
            return FastaRecord(0, header, body).to_genome(id, "", position)
        except RecordError as error:
            cause = str(error)
    return Unusable(id, f"{id}: {cause}", "", position)


def _parse_record_header(record: Any) -> Header:
    """Return the id and taxon of the SeqRecord ``record``: from its annotations, else its title."""
    id = (record.id or "").removeprefix("<unknown id>")
    description = (record.description or "").removeprefix("<unknown description>")
    if organism := record.annotations.get("organism", "").strip("."):
        taxids = (
            int(reference.removeprefix("taxon:"))
            for feature in record.features
            if feature.type == "source"
            for reference in feature.qualifiers.get("db_xref", ())
            if reference.startswith("taxon:") and reference.removeprefix("taxon:").isdecimal()
        )
        lineage = build_unranked_lineage(record.annotations.get("taxonomy", ()), organism)
        return Header(id, TaxonAnnotation(organism, lineage, next(taxids, None)))
    if not id:
        return Header("")
    title = description if description.split()[:1] == [id] else f"{id} {description}".strip()
    header = parse_header(title[: limits.MAX_HEADER_BYTES])
    return header._replace(id=id) if " " in id or not header.id else header
