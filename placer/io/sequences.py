"""Read files, directories and archives as genomes, for every command."""

import io
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from placer.errors import InputError
from placer.io import limits
from placer.io.assembler_output import select_genome_files
from placer.io.fasta import FastaRecord
from placer.io.files import (
    STDIN,
    InputFile,
    ZipMember,
    format_path,
    is_zip,
    open_zip_members,
    strip_format_suffix,
    walk_files,
)
from placer.io.formats import EmptyFileError, Record, UnparsedText, read_records, split_records
from placer.io.headers import Header, is_read_name
from placer.io.iupac import BlankRecordError, RecordError
from placer.io.other_formats import RAW_READS_MESSAGE
from placer.io.python_inputs import Input, iter_inputs
from placer.io.tables import format_examples
from placer.io.trace_records import Item, TraceRecord, reject_failed_trace
from placer.sequence.records import CONTIG_BREAK, Genome, Lineage, MissingData, Unusable

logger = logging.getLogger(__name__)

LineageFilter = Callable[[Lineage], bool] | None


def read_genomes(
    inputs: Input | Iterable[Input], *, per_file: bool = False, select: LineageFilter = None
) -> Iterator[Genome | Unusable]:
    """Yield the genomes in ``inputs`` lazily, in order: files, directories, zips or ``-`` (stdin).

    Each record gives one item. With ``per_file``, each file gives one item, named after the file.
    Invalid input does not raise: it gives an Unusable with the reason, and reading continues.
    A Genome or Unusable in ``inputs`` is yielded unchanged. A SeqRecord, a Seq and each item of a
    mapping of ids to sequences give one item each. The forward and reverse Sanger traces of a
    sample give one item, unless ``per_file`` is set. Records of a file whose header has a lineage
    that ``select`` rejects are skipped without being validated or counted against a limit.
    """
    return resolve_traces(_read_inputs(inputs, per_file, select), pair=not per_file)


def resolve_traces(items: Iterable[Item], *, pair: bool = True) -> Iterator[Item]:
    """Yield ``items``, with each pair of traces as one item and each failed trace as an Unusable.

    A pair takes the position of its first read. Items are buffered from the first trace onwards.
    """
    iterator = iter(items)
    for item in iterator:
        if item.trace is None:
            yield item
        else:
            from placer.io.trace_pairs import merge_pairs

            buffered = [item, *iterator]
            yield from map(reject_failed_trace, merge_pairs(buffered) if pair else buffered)


def _read_inputs(
    inputs: Input | Iterable[Input], per_file: bool, select: LineageFilter
) -> Iterator[Genome | Unusable]:
    for item in iter_inputs(inputs):
        if isinstance(item, Genome | Unusable):
            yield item
            continue
        path = os.fspath(item)
        if path != STDIN and os.path.isdir(path):  # noqa: PTH112 (Path("") is ".")
            files = {file.relative_to(path).as_posix(): file for file in walk_files(Path(path))}
            yield from _read_directory(Path(path), files, per_file, select)
        elif is_zip(path):
            yield from _read_zip(Path(path), per_file, select)
        else:
            name = "stdin" if path == STDIN else Path(path).name
            yield from _read_file(path, name, format_path(path), per_file, select)


def genome_from_text(id: str, text: str | bytes) -> Genome | Unusable:
    """Return one genome named ``id`` from ``text``, or an Unusable if the text is invalid.

    ``text`` is a bare sequence, or FASTA, GenBank or EMBL records that are the genome's contigs.
    """
    if isinstance(text, str):
        text = text.encode(errors="replace")
    text = text.decode("utf-8-sig", errors="replace")
    records: Iterable[Record] = [FastaRecord(1, Header(id), text.encode())]
    if text.lstrip().startswith((">", ";", "LOCUS ", "ID   ")):
        records = split_records(io.StringIO(text, newline=None))
    return replace(_convert_to_single_genome(records, id, id), source="")


def _read_zip(path: Path, per_file: bool, select: LineageFilter) -> Iterator[Genome | Unusable]:
    with ExitStack() as stack:
        try:
            members = stack.enter_context(open_zip_members(stack.enter_context(path.open("rb"))))
        except InputError as error:
            yield _make_unusable(format_path(path.name), format_path(path), 1, error)
        else:
            yield from _read_directory(path, members, per_file, select)


def _read_directory(
    directory: Path, files: Mapping[str, Path | ZipMember], per_file: bool, select: LineageFilter
) -> Iterator[Genome | Unusable]:
    """Yield the genomes in ``files``, keyed by path relative to a ``directory`` or zip archive.

    Auxiliary files are skipped and logged. Each failed assembler run gives an Unusable.
    """
    selection = select_genome_files(
        list(files),
        directory.resolve().name,
        lambda name, require_header: _has_records(files[name], require_header),
    )
    if skipped := [format_path(name) for name in files if name not in selection.selected_files]:
        logger.info(
            "Skipped %d auxiliary file(s) in %s: %s.",
            len(skipped),
            format_path(directory),
            format_examples(skipped, 10),
        )
    for name, is_single_genome in selection.selected_files.items():
        file, source = files[name], format_path(directory / name)
        if isinstance(file, ZipMember) or Path(file).is_file():
            yield from _read_file(file, name, source, per_file or is_single_genome, select)
        else:
            cause = "this is not a readable file. Check its permissions, or its link target."
            yield _make_unusable(format_path(name), source, 1, InputError(cause))
    for name in selection.failed_runs:
        cause = "the assembler run produced no genome. Check its log, or pass the genome file."
        yield _make_unusable(
            format_path(name or directory), format_path(directory / name), 1, InputError(cause)
        )
    if not selection.selected_files and not selection.failed_runs:
        cause = "the directory contains no sequence files. Check the path."
        yield _make_unusable(format_path(directory), format_path(directory), 1, InputError(cause))


def _has_records(file: Path | ZipMember, require_header: bool) -> bool:
    """Return whether ``file`` starts with a sequence record.

    With ``require_header``, a bare sequence or a table row does not count.
    """
    if isinstance(file, Path) and not file.is_file():
        return True  # so that it is reported
    try:
        record = next(read_records(file), None)
    except InputError:
        return False
    if isinstance(record, FastaRecord):
        return bool(record.header.text) or not require_header
    return not isinstance(record, UnparsedText | None)


def _read_file(
    file: InputFile, name: str, source: str, per_file: bool, select: LineageFilter
) -> Iterable[Genome | Unusable]:
    """Return the items of ``file``. ``name`` gives default ids, and messages show ``source``."""
    records, name = read_records(file), strip_format_suffix(format_path(name))
    return (
        [_convert_to_single_genome(records, name, source)]
        if per_file
        else _convert_records(records, name, source, select)
    )


def _convert_records(
    records: Iterable[Record], name: str, source: str, select: LineageFilter
) -> Iterator[Genome | Unusable]:
    """Yield a Genome or an Unusable for each of ``records``, from the file ``source``.

    Records without an id are named after ``name``. A file-level error gives a final Unusable.
    """
    position, consecutive_failures, consecutive_reads = 1, 0, 0
    record, skipped_count = None, 0

    def get_record_id() -> str:
        return (record and record.id) or (name if position == 1 else f"{name}_{position}")

    try:
        for record in records:
            lineage = record.header.annotation.lineage if isinstance(record, FastaRecord) else ()
            if select and lineage and not select(lineage):
                position, skipped_count, record = position + 1, skipped_count + 1, None
                continue
            if position - skipped_count > limits.MAX_RECORDS:
                raise InputError(
                    f"the file exceeds the limit of {limits.MAX_RECORDS:,} records. Split it, "
                    "or select taxa with build-db --taxon."
                )
            try:
                genome = record.to_genome(get_record_id(), source, position)
            except RecordError as error:
                consecutive_failures += 1
                unusable = _make_unusable(get_record_id(), source, position, error)
                counts = record.header.counts if isinstance(record, FastaRecord) else None
                yield replace(unusable, counts=counts)
            else:
                consecutive_failures = 0
                consecutive_reads = consecutive_reads + 1 if _is_probable_read(genome) else 0
                yield genome
            position, record = position + 1, None
            if consecutive_failures == limits.MAX_CONSECUTIVE_FAILURES:
                raise InputError(
                    f"{consecutive_failures:,} consecutive records are invalid. Check that "
                    "the file contains DNA sequences."
                )
            if consecutive_reads == limits.MAX_CONSECUTIVE_READS:
                raise InputError(RAW_READS_MESSAGE)
    except InputError as error:
        if position > 1:
            error.args = (f"{error} Nothing after record {position - 1} was read.",)
        yield _make_unusable(get_record_id() if record else name, source, position, error)


def _is_probable_read(genome: Genome) -> bool:
    """Return whether ``genome`` is too short to place, or is short and has a read name.

    Length alone is insufficient, because barcodes can be as short as reads.
    """
    length = len(genome.sequence)
    return length < limits.MAX_SHORT_READ_BASES and (
        length < limits.MIN_SEQUENCE_BASES or is_read_name(genome.id)
    )


def _convert_to_single_genome(
    records: Iterable[Record], name: str, source: str
) -> Genome | Unusable:
    """Return ``records`` as the contigs of one genome called ``name``, from the file ``source``.

    Records without an unambiguous base are dropped. Any other error gives an Unusable.
    """
    contigs: list[Genome] = []
    blank_errors: list[BlankRecordError] = []
    base_count = 0
    try:
        for record in records:
            try:
                contigs.append(
                    record.to_genome(name if isinstance(record, TraceRecord) else record.id, source)
                )
                base_count += len(contigs[-1].sequence)
            except BlankRecordError as error:
                blank_errors.append(error.with_traceback(None))
            _check_genome_size(base_count, len(contigs) + len(blank_errors))
        if not contigs:
            raise blank_errors[0]
    except (InputError, RecordError) as error:
        return _make_unusable(name, source, 1, error)
    genome = join_contigs(contigs, name, source)
    note = f"Dropped {len(blank_errors)} contig(s) without any A, C, G or T."
    return replace(genome, notes=(*genome.notes, note)) if blank_errors else genome


def join_contigs(contigs: list[Genome], name: str, source: str) -> Genome:
    """Return ``contigs`` as one genome called ``name``, with the annotations that they agree on."""
    annotations = {(contig.lineage, contig.taxid) for contig in contigs} - {((), None)}
    lineage, taxid = annotations.pop() if len(annotations) == 1 else ((), None)
    return Genome(
        name,
        CONTIG_BREAK.join(contig.sequence for contig in contigs),
        _find_common_name_prefix([contig.organism for contig in contigs]),
        lineage,
        source,
        contigs=tuple(contig.id for contig in contigs) if len(contigs) > 1 else (),
        notes=tuple(note for contig in contigs for note in contig.notes),
        taxid=taxid,
        extra=contigs[0].extra if len(contigs) == 1 else (),
        trace=contigs[0].trace if len(contigs) == 1 else None,
    )


def _check_genome_size(base_count: int, contig_count: int) -> None:
    if base_count > limits.MAX_GENOME_BASES or contig_count > limits.MAX_CONTIGS:
        raise InputError(
            f"the file exceeds the limit for one genome ({limits.MAX_GENOME_BASES // 10**6} "
            f"Mb in {limits.MAX_CONTIGS:,} contigs). If it is a nuclear assembly, extract "
            "the mitochondrial contigs; if it contains many genomes, omit --per-file."
        )


def _find_common_name_prefix(names: list[str]) -> str:
    """Return the longest sequence of space-separated tokens that starts all ``names``."""
    columns = zip(*(name.split(" ") for name in names), strict=False)
    return " ".join(
        tokens[0] for tokens in takewhile(lambda tokens: len(set(tokens)) == 1, columns)
    )


def _make_unusable(id: str, source: str, position: int, error: Exception) -> Unusable:
    """Return an Unusable whose reason is ``source``, any line number, and ``error``."""
    line = getattr(error, "line", None)
    location = f"{source}, line {line}" if line else source
    return Unusable(
        id,
        f"{location}: {error}",
        source,
        position,
        isinstance(error, InputError),
        missing_data=MissingData.EMPTY_FILE if isinstance(error, EmptyFileError) else None,
    )
