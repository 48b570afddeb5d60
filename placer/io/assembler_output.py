"""Select the genome files in a directory, skipping logs, tables and assembler intermediates."""

import re
from collections import defaultdict
from collections.abc import Callable
from posixpath import dirname
from typing import NamedTuple

_COMPRESSION_SUFFIX = r"(?:\.(?:gz|bz2|xz|zst))?$"
_SEQUENCE_FILE = re.compile(
    rf"(?i)\.(?:fa|fas|fasta|fna|fsa|gb|gbk|gbff?|embl){_COMPRESSION_SUFFIX}"
)
_TABLE_FILE = re.compile(rf"(?i)\.(?:[ct]sv|xlsx?|ods){_COMPRESSION_SUFFIX}")
_NON_GENOME_FILE = re.compile(
    rf"(?i)\.(?:faa|fastg|gff3?|gtf|png|svg|jpe?g|pdf|qzv){_COMPRESSION_SUFFIX}"
)
_AUXILIARY_FILE = re.compile(
    r"(?i)(?:\.(?:md|jsonl?|ya?ml|log|md5|fai|gzi|bed|tbl|sqn|sh|py|r|nwk|tre|dmp|qza|scf|phd\.1)"
    rf"|(?:^|/)(?:readme|md5sums?|checksums?|summary|log)(?:\.txt)?|[._]log\.txt){_COMPRESSION_SUFFIX}"
)


class _OutputLayout(NamedTuple):
    """The files that one program writes, as regular expressions that match whole paths."""

    result_patterns: tuple[str, ...]
    """In order of preference. The capture groups identify a run, which uses its first match."""
    intermediate_pattern: str
    """Matches files that contain sequences but are not results."""
    run_directory_pattern: str = "(?!)"
    """Captures a directory whose files, except the results, are intermediates or inputs."""
    is_single_genome: bool = True


_OUTPUT_LAYOUTS = {
    "GetOrganelle": _OutputLayout(
        (
            r"(.*)\.graph1(?:\.\w*1)*\.1\.path_sequence\.fasta",
            r"(.*)\.graph\d.*path_sequence\.fasta",
        ),
        r".*/(?:seed|\w+_spades)/.*",
        r"(.*)/[^/]*get_org\.log\.txt",
    ),
    "MitoFinder": _OutputLayout(
        tuple(rf"(.*_mtDNA_contig(?:_\d+)?)\.{suffix}" for suffix in ("fasta", "gb")),
        r".*_genes_(?:NT|AA)\.fasta|.*_(?:megahit|metaspades|idba|tmp)/.*|.*\.scafSeq",
        r"(.*_Final_Results)/[^/]*",
    ),
    "MitoZ": _OutputLayout(
        (r"(.*?\.result)/.*_mitoscaf\.fa\.gbf", r"(.*?\.result)/.*mitogenome\.fa"),
        r".*/(?:tmp|clean_data|mt_assembly|mt_annotation)/.*",
        r"(.*?\.result)/.*(?:_mitoscaf\.fa\.gbf|mitogenome\.fa)",
    ),
    "MitoHiFi": _OutputLayout(
        (r"(.*)/final_mitogenome\.fasta", r"(.*)/final_mitogenome\.gb"),
        r".*/(?:all_potential_contigs|all_mitogenomes\.rotated(?:\.aligned)?)\.fa",
        r"(.*?)/(?:contigs_filtering|potential_contigs|final_mitogenome_choice)/.*",
    ),
    "NOVOPlasty": _OutputLayout(
        tuple(
            rf"(.*)/{kind}_([^/]*)\.fasta"
            for kind in (
                r"Circularized_assembly_\d+",
                r"Option_1",
                r"Uncircularized_assemblies_\d+",
                r"(?:Contigs|Option)_\d+",
            )
        ),
        r".*/(?:contigs_tmp_|Merged_contigs_|Assembled_reads_|[Ss]eed)[^/]*",
    ),
    "NCBI Datasets": _OutputLayout(
        (
            r"(.*/ncbi_dataset/data.*)/(?!cds_|rna_)[^/]*genomic\.fna",
            r"(.*/ncbi_dataset/data.*)/[^/]*genomic\.gbff",
        ),
        r".*/ncbi_dataset/data.*/(?:cds|rna)[^/]*\.fna",
        is_single_genome=False,
    ),
    "MalAvi": _OutputLayout(
        (r"(.*)/malavi_alignment_([^/]*)\.fasta",),
        r".*/malavi_cytb_extended_[^/]*\.fasta",  # repeats lineages under laboratory names
        is_single_genome=False,
    ),
}


class FileSelection(NamedTuple):
    """The files to read from a directory, and the assembler runs in it that failed."""

    selected_files: dict[str, bool]
    """Maps each relative path to whether all its records are contigs of a single genome."""
    failed_runs: list[str]
    """Relative paths of the assembler run directories that contain no result."""


def select_genome_files(
    relative_paths: list[str], directory_name: str, has_records: Callable[[str, bool], bool]
) -> FileSelection:
    """Return the files among ``relative_paths`` to read as genomes, and the failed assembler runs.

    ``directory_name`` is the name of the directory that contains them, which a layout may match.
    ``has_records(relative_path, require_header)`` tests whether a file contains sequence records.
    Tables are selected only if the directory contains neither a sequence file nor a failed run.
    """
    relative_by_path = {f"/{directory_name}/{name}": name for name in relative_paths}
    results: dict[str, bool] = {}
    skipped_paths: set[str] = set()
    run_directories: set[str] = set()
    for layout in _OUTPUT_LAYOUTS.values():
        intermediates = {
            path
            for path in relative_by_path
            if re.fullmatch(layout.intermediate_pattern, f"/{relative_by_path[path]}")
        }
        preferred, superseded = _partition_result_files(
            layout, [path for path in relative_by_path if path not in intermediates]
        )
        if not preferred:  # the run's own directory may match the intermediate pattern
            intermediates = set()
            preferred, superseded = _partition_result_files(layout, list(relative_by_path))
        results |= dict.fromkeys(preferred, layout.is_single_genome)
        skipped_paths.update(superseded, intermediates)
        run_matches = map(
            re.compile(layout.run_directory_pattern).fullmatch,
            relative_by_path.keys() - intermediates,
        )
        run_directories |= {match[1] for match in run_matches if match}
    result_directories = set(map(dirname, results))

    def is_auxiliary(path: str) -> bool:
        if (
            path in skipped_paths
            or not run_directories.isdisjoint(_list_parent_directories(path))
            or _NON_GENOME_FILE.search(path)
        ):
            return True
        if dirname(path) in result_directories:
            return not _SEQUENCE_FILE.search(path)
        return bool(_TABLE_FILE.search(path)) or (
            bool(_AUXILIARY_FILE.search(path)) and not has_records(relative_by_path[path], True)
        )

    selected_files = {
        relative_by_path[path]: results.get(path, False)
        for path in relative_by_path
        if path in results or not is_auxiliary(path)
    }
    failed_runs = run_directories.difference(*map(_list_parent_directories, results))
    if not selected_files and not failed_runs:
        selected_files = {
            name: False
            for name in relative_paths
            if _TABLE_FILE.search(name) and has_records(name, False)
        }
    return FileSelection(
        selected_files, [path[len(directory_name) + 2 :] for path in sorted(failed_runs)]
    )


def _partition_result_files(layout: _OutputLayout, paths: list[str]) -> tuple[list[str], list[str]]:
    """Return the preferred result files of each run in ``paths``, and the other result files."""
    tiers_by_run: dict[tuple[str, ...], list[list[str]]] = defaultdict(list)
    for pattern in map(re.compile, layout.result_patterns):
        paths_by_run = defaultdict(list)
        for match in filter(None, map(pattern.fullmatch, paths)):
            paths_by_run[match.groups()].append(match[0])
        for run, files in paths_by_run.items():
            tiers_by_run[run].append(files)
    preferred = [path for tiers in tiers_by_run.values() for path in tiers[0]]
    return preferred, [
        path for tiers in tiers_by_run.values() for files in tiers[1:] for path in files
    ]


def _list_parent_directories(path: str) -> list[str]:
    """Return every prefix of ``path`` that ends before a slash, shortest first."""
    return [path[: slash.start()] for slash in re.finditer("/", path)]
