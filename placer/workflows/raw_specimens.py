"""Turn the raw reads or Sanger traces that a sample sheet's rows name into sequences."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from placer.classify.results import Placement
from placer.io.files import format_path, walk_files
from placer.io.outputs import StrPath
from placer.io.samples import find_samples
from placer.io.sequences import read_genomes
from placer.io.tables import Table, format_examples
from placer.io.trace_records import reject_failed_trace
from placer.sequence.records import Genome, Unusable
from placer.sequence.traces import Pairing
from placer.taxonomy.join import match_file_names
from placer.taxonomy.sample_sheet import RawRow
from placer.workflows.community import RowKind, assign_row

Skim = Callable[[list[str]], Iterable[Placement]]
"""A function that identifies the organisms in read files."""

_READ_SUFFIX = re.compile(r"(?i)\.(f(ast)?q(\.(b?gz|bz2|xz|zst))?|u?bam)$")
_TRACE_SUFFIX = re.compile(r"(?i)\.ab[1i](\.gz)?$")
_MAX_FASTQ_CONTIGS = 20
"""A FASTQ file with more records, which only one row names, has reads and is not an assembly."""
_MIN_MIXTURE_SHARE = 0.1
"""A second organism with a smaller share of the reads is noted, but the verdict is not mixed."""
_MAX_LISTED_ORGANISMS = 3


def resolve_raw_rows(
    table: Table, file_column: int, sheet: StrPath, sources: Iterable[str], skim: Skim
) -> dict[int, RawRow]:
    """Return, by row index, the sequence of each row of ``table`` that names reads or traces.

    A row can name files in several columns, or a directory in ``file_column``. They are sought
    among the input files ``sources``, then under the directory of ``sheet``. The mate and the
    other lanes of a named file are added, unless another row names them.
    """
    directory = Path(sheet).parent
    names_by_row = [_list_file_names(row, file_column, directory) for row in table.rows]
    if not any(names_by_row):
        return {}
    names = list(chain.from_iterable(names_by_row))
    matches = match_file_names(names, set(filter(_is_raw, sources)))
    for name in set(names).difference(matches):
        if (path := directory / name.replace("\\", "/")).exists():
            matches[name] = _list_raw_files(path)
    if missing_names := set(names).difference(matches):
        matches |= match_file_names(missing_names, _list_raw_files(directory))
    paths_by_row = [
        list(dict.fromkeys(path for name in row_names for path in matches.get(name, ())))
        for row_names in names_by_row
    ]
    listed_paths = list(chain.from_iterable(paths_by_row))
    groups = _group_files(listed_paths)
    listed = set(map(Path, listed_paths))
    raw_rows = {}
    for row, paths in enumerate(paths_by_row):
        if not paths:
            continue
        mates = [mate for path in paths for mate in groups[Path(path)] if Path(mate) not in listed]
        paths = list(dict.fromkeys([*paths, *mates]))
        if absent := [name for name in names_by_row[row] if name not in matches]:
            reason = f"No file {format_examples(absent)} was found. Check the row."
            raw_rows[row] = RawRow(Unusable(absent[0], reason, paths[0]), paths)
        elif all(map(_TRACE_SUFFIX.search, paths)):
            raw_rows[row] = RawRow(_read_traces(paths), paths)
        elif not _has_assemblies(paths[0], is_shared=listed_paths.count(paths[0]) > 1):
            raw_rows[row] = _summarize_organisms(list(skim(paths)), paths)
    return raw_rows


def _is_raw(name: str) -> bool:
    return bool(_READ_SUFFIX.search(name) or _TRACE_SUFFIX.search(name))


def _list_raw_files(path: Path) -> list[str]:
    """Return the read and trace files at or under ``path``."""
    return list(filter(_is_raw, map(format_path, walk_files(path) if path.is_dir() else [path])))


def _list_file_names(cells: Sequence[str], file_column: int, directory: Path) -> list[str]:
    """Return the raw files that ``cells`` name, or none if ``file_column`` names an assembly."""
    name = cells[file_column]
    if name and not _is_raw(name):
        is_directory = (directory / name).is_dir()
        files = list(map(str, walk_files(directory / name))) if is_directory else []
        return [name] if files and 2 * sum(map(_is_raw, files)) > len(files) else []
    parts = (part.strip() for cell in cells if _is_raw(cell) for part in _split_cell(cell))
    return list(dict.fromkeys(parts))


def _split_cell(cell: str) -> list[str]:
    """Return the file names in ``cell``: its comma- or semicolon-separated parts, or itself."""
    parts = re.split(r"\s*[,;]\s*", cell)
    return parts if all(map(_is_raw, parts)) else [cell]


def _group_files(paths: list[str]) -> dict[Path, list[str]]:
    """Return, for each raw file beside one of ``paths``, all the files of its sample."""
    from placer.io.trace_names import pair_trace_names

    groups: dict[Path, list[str]] = {Path(path): [] for path in paths}
    for directory in {Path(path).parent for path in paths}:
        files = sorted(filter(_is_raw, map(format_path, directory.iterdir())))
        traces = list(filter(_TRACE_SUFFIX.search, files))
        stems = [_TRACE_SUFFIX.sub("", Path(trace).name) for trace in traces]
        pairs = pair_trace_names(stems, [""] * len(traces))
        samples = [[traces[pair.forward], traces[pair.reverse]] for pair in pairs]
        samples += [
            list(chain.from_iterable(sample.lanes))
            for sample in find_samples(file for file in files if _READ_SUFFIX.search(file))
        ]
        groups |= {Path(file): sample for sample in samples for file in sample}
    return groups


def _has_assemblies(path: str, is_shared: bool) -> bool:
    """Return whether the FASTQ ``path`` has assembled sequences; ``is_shared`` between rows."""
    records = list(islice(read_genomes(path), _MAX_FASTQ_CONTIGS + 1))
    if any(isinstance(record, Unusable) and record.unreadable for record in records):
        return False
    return is_shared or len(records) <= _MAX_FASTQ_CONTIGS


def _read_traces(paths: list[str]) -> Genome | Unusable:
    """Return the sequence of one trace, or the consensus of two, whatever their names."""
    from placer.io.trace_pairs import MAX_TRACE_BASES, merge_reads

    items = list(read_genomes(paths, per_file=True))
    if unreadable := [item for item in items if not item.trace]:
        return unreadable[0]
    reads = [item.trace.reads[0] for item in items if item.trace]
    if len(reads) == 1:
        return items[0]
    if len(reads) > 2 or any(len(read.bases) > MAX_TRACE_BASES for read in reads):
        reason = (
            f"The row has {len(reads)} traces ({format_examples(paths)}). Name one forward and "
            f"one reverse trace, of at most {MAX_TRACE_BASES:,} bases each."
        )
        return Unusable(items[0].id, reason, paths[0])
    sequence, trace = merge_reads(*reads)
    if trace.pairing is Pairing.DISCORDANT:
        reason = (
            f"Its two traces differ at {trace.conflict_count:,} of {trace.overlap_bases:,} bases, "
            f"so they are not from one template ({' and '.join(paths)}). Check the row."
        )
        return Unusable(items[0].id, reason, paths[0])
    return reject_failed_trace(Genome(items[0].id, sequence, source=paths[0], trace=trace))


def _summarize_organisms(results: list[Placement], paths: list[str]) -> RawRow:
    """Return the sequence of the most abundant organism in ``results``, read from ``paths``."""
    first = results[0]
    if len(sample_names := list(dict.fromkeys(result.query for result in results))) > 1:
        reason = f"The row's files are of several samples: {format_examples(sample_names)}."
        return RawRow(Unusable(first.query, f"{reason} Give each a row.", paths[0]), paths)
    failure = next((result for result in results if result.status == "failed"), None)
    if failure or not first.sequence or not first.support:
        return RawRow(Unusable(first.query, (failure or first).verdict, paths[0]), paths)
    others = list(_iter_other_organisms(results))
    note = (
        f"Its sequence is the consensus of {first.support.reads:,} of the sample's "
        f"{first.sample_reads:,} reads."
    )
    row = RawRow(Genome(first.query, first.sequence, source=paths[0]), paths, note)
    if not others:
        return row
    names = [f"{name} ({share:.1%})" for name, share in others[:_MAX_LISTED_ORGANISMS]]
    names += [f"{len(others) - len(names):,} more"] * (len(others) > len(names))
    share = max(share for _, share in others)
    return replace(
        row,
        note=f"{note} The reads also have {', '.join(names)}.",
        mixture_share=share if share >= _MIN_MIXTURE_SHARE else 0.0,
    )


def _iter_other_organisms(results: list[Placement]) -> Iterator[tuple[str, float]]:
    """Yield the name and share of each unflagged taxon in ``results`` after the first."""
    for result in results[1:]:
        if result.support and (row := assign_row(result)).kind is RowKind.TAXON:
            yield row.name, result.support.share
