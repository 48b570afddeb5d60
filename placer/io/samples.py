"""Group read files into samples, using the file name conventions of sequencers and archives."""

import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from placer.errors import InputError
from placer.io.files import STDIN, format_path, walk_files
from placer.io.outputs import StrPath
from placer.io.reads import are_mates, read_batches

logger = logging.getLogger(__name__)

_SUFFIX = re.compile(
    r"(?i)(?<=.)(?:(?P<reads>\.(f(ast)?[qa](sanger)?|fna|fas))|\.u?bam)?(\.(b?gz|bz2|xz|zst))?$"
)
_PROCESSING_SUFFIXES = (
    r"(?:[._-](?:0\d\d|val_[12]|trim(?:med)?|clean(?:ed)?|filt(?:ered)?|fastp|(?:un)?paired))*"
)
_NAMED_MATE = re.compile(
    r"(?i)(?P<sample>.+)[._-](?P<mate>(?:R|read_?)[12]|forward|reverse|fwd|rev)"
    rf"{_PROCESSING_SUFFIXES}(?P<rest>(?:[._-].*(?<![._-][12]))?)"
)
_NUMBERED_MATE = re.compile(
    rf"(?i)(?P<sample>.+?)(_L0?[1-8])?[._-](?P<mate>[12]|(?-i:[FR]))[PU]?{_PROCESSING_SUFFIXES}"
)
_SRA_MATE = re.compile(r"(?P<sample>[SED]RR\d+|.+_pass)_(?P<mate>[1-4])")
"""fastq-dump numbers technical reads too, so mates can be 1 and 3."""
_UNPAIRED = re.compile(r"(?i)[._-](unpaired|singles?|singletons?|orphans?)\b|(?<=[._-][12])U\b")
_LANE = re.compile(r"(?<=.)_L00\d(_001)?$|(?<=[A-Z]\d{9})_L0[1-8](?=_)")
"""An Illumina lane, or an MGI lane after its flow cell id."""
_SHEET_ROW = re.compile(r"(?<=.)_S\d+$")
_INDEX_READ_SUFFIX = re.compile(r"_I[12]_\d{3}$")
_MINKNOW_CHUNK = re.compile(
    r"([A-Z]{3}\d+_(?:pass|fail)(?:_.+?)??|[A-Z]{3}\d+(?=_[0-9a-f]{40}))"
    r"(?:_[0-9a-f]{8}|_[0-9a-f]{40})+_\d+"
)
_BASECALLER_CHUNK = re.compile(r"(?:fastq|bam)_runid_[0-9a-f-]+(?:_\d+)+")
"""Guppy and Dorado name only the directory after the sample."""


@dataclass(frozen=True)
class Sample:
    """The read files that are analyzed together under one sample name."""

    name: str
    lanes: tuple[tuple[str, ...], ...]
    """For each lane, one path, or the two paths of paired-end files."""

    def __str__(self) -> str:
        return ", ".join(" + ".join(map(format_path, lane)) for lane in self.lanes)


class _ReadFile(NamedTuple):
    """A read file's path and the fields parsed from its name."""

    path: str
    sample: str
    lane: str
    """A key that is equal for the two files of a pair."""
    mate: str = ""
    is_ambiguous: bool = False
    """Whether ``mate`` is a bare digit, F or R, which could also be part of a sample name."""


def find_samples(inputs: Iterable[StrPath]) -> list[Sample]:
    """Return the samples in ``inputs`` (files, directories or ``-``), each with a unique name.

    Files in different directories always belong to different samples.
    """
    paths = {Path(path).absolute(): path for path in _expand_inputs(inputs)}
    stems = {(absolute_path.parent, _get_stem(path)) for absolute_path, path in paths.items()}
    lanes: dict[tuple[Path, str], list[_ReadFile]] = defaultdict(list)
    for absolute_path, path in paths.items():
        file = _parse_file_name(path)
        lanes[absolute_path.parent, file.lane].append(file)
    samples: dict[tuple[Path, str], list[tuple[str, ...]]] = defaultdict(list)
    for (directory, lane), files in lanes.items():
        files = _drop_technical_reads(files)
        first, *others = sorted(files, key=lambda file: file.mate)
        is_pair = len(others) == 1 and "" != first.mate != others[0].mate
        if is_pair and first.is_ambiguous:
            third_stem = lane.replace("/", "3")
            is_series = (directory, third_stem) in stems and not _SRA_MATE.fullmatch(third_stem)
            is_pair = not is_series and not _have_different_read_names(files)
        if is_pair and not _UNPAIRED.search(_get_stem(first.path)):
            samples[directory, first.sample].append((first.path, others[0].path))
            continue
        for file in files:
            stem = _get_stem(file.path)
            is_separate_sample = file.is_ambiguous and not _UNPAIRED.search(stem)
            samples[directory, stem if is_separate_sample else file.sample].append((file.path,))
    candidate_names = [
        _list_candidate_names(directory, sample, files[0][0])
        for (directory, sample), files in samples.items()
    ]
    name_counts = Counter(name for candidates in candidate_names for name in set(candidates))
    return [
        Sample(
            format_path(
                next((name for name in candidates if name_counts[name] == 1), candidates[-1])
            ),
            (*files,),
        )
        for candidates, files in zip(candidate_names, samples.values(), strict=True)
    ]


def _list_candidate_names(directory: Path, sample: str, path: str) -> list[str]:
    """Return names for ``sample``, shortest first. The first omits Illumina's ``_S1`` suffix."""
    short_name = _SHEET_ROW.sub("", sample) if "_001" in Path(path).name else sample
    if _BASECALLER_CHUNK.fullmatch(_get_stem(path)):
        directory = directory.parent
    return [short_name, sample, f"{directory.name}/{short_name}", str(directory / sample)]


def _expand_inputs(inputs: Iterable[StrPath]) -> Iterator[str]:
    """Yield the read files in ``inputs``, expanding directories and skipping index reads.

    A directory without read files is yielded itself, so that reading it reports the error.
    """
    for input_path in [os.fspath(item) for item in inputs]:
        is_directory = input_path != STDIN and os.path.isdir(input_path)  # noqa: PTH112 (Path("") is ".")
        paths = list(map(str, walk_files(Path(input_path)))) if is_directory else [input_path]
        # BAM beside FASTQ is usually an alignment of the same reads.
        candidates = [path for path in paths if next(_SUFFIX.finditer(path))["reads"]] or [
            path for path in paths if path.lower().endswith((".bam", ".ubam"))
        ]
        read_paths, accepted_paths = [], set(candidates)
        for path in paths:
            if _INDEX_READ_SUFFIX.search(_get_stem(path)):
                logger.info("Skipped %s, which contains index reads.", format_path(path))
            elif is_directory and path not in accepted_paths:
                logger.info("Skipped %s, which has no FASTQ or FASTA suffix.", format_path(path))
            else:
                read_paths.append(path)
        yield from read_paths or [input_path] * is_directory


def _get_stem(path: str) -> str:
    return "stdin" if path == STDIN else _SUFFIX.sub("", Path(path).name, count=1)


def _parse_file_name(path: str) -> _ReadFile:
    """Return the sample, lane and mate encoded in the file name of ``path``."""
    stem = _get_stem(path)
    if run := _MINKNOW_CHUNK.fullmatch(stem):
        return _ReadFile(path, run[1], stem)
    if _BASECALLER_CHUNK.fullmatch(stem):
        return _ReadFile(path, Path(path).parent.resolve().name, stem)
    if (
        match := _NAMED_MATE.fullmatch(stem)
        or _NUMBERED_MATE.fullmatch(stem)
        or _SRA_MATE.fullmatch(stem)
    ):
        sample = _LANE.sub("", match["sample"]) + match.groupdict().get("rest", "")
        before, after = stem[: match.start("mate")], stem[match.end("mate") :]
        lane = f"{before}/{re.sub('val_[12]', '', after)}"
        return _ReadFile(path, sample, lane, match["mate"], match.re is not _NAMED_MATE)
    return _ReadFile(path, _LANE.sub("", _UNPAIRED.sub("", stem)), stem)


def _drop_technical_reads(files: list[_ReadFile]) -> list[_ReadFile]:
    """Return ``files`` without the index reads that fastq-dump wrote as separate files.

    Of three or more files with the same SRA spots, the two with the longest reads are kept.
    """
    if len(files) < 3 or not all(
        _SRA_MATE.fullmatch(_get_stem(file.path)) and Path(file.path).is_file() for file in files
    ):
        return files
    with suppress(InputError, StopIteration):
        batches = {file: next(read_batches(file.path)) for file in files}
        if all(are_mates(batches[files[0]], batch) for batch in batches.values()):
            mean_lengths = {
                file: (batch.offsets[:, 2] - batch.offsets[:, 1]).mean()
                for file, batch in batches.items()
            }
            files = sorted(files, key=lambda file: -mean_lengths[file])
            for file in files[2:]:
                logger.info("Skipped %s, which contains index reads.", format_path(file.path))
            return files[:2]
    return files


def _have_different_read_names(files: list[_ReadFile]) -> bool:
    """Return whether the read names show that two ``files`` are not mates.

    Names such as ``well_1`` and ``well_2`` are ambiguous. A pipe or an unreadable file gives False.
    """
    if all(Path(file.path).is_file() for file in files):  # a pipe can be read only once
        with suppress(InputError, StopIteration):
            return not are_mates(*[next(read_batches(file.path)) for file in files])
    return False
