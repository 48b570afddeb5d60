"""Look up genomes in a local copy of NCBI Taxonomy: a taxdump archive, or its directory."""

import logging
import tarfile
from array import array
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from placer.errors import InputError
from placer.io import limits
from placer.io.files import format_path, is_zip, open_decompressed, open_zip_members
from placer.io.lineages import RANK_BY_NAME, TaxonAnnotation, build_ranked_lineage
from placer.io.outputs import StrPath
from placer.io.scientific_names import is_placeholder, normalize_name, parse_binomial
from placer.io.tables import format_examples
from placer.sequence.records import Genome, Lineage

logger = logging.getLogger(__name__)

_SCIENTIFIC_NAME_CLASS = b"scientific name"
_SYNONYM_CLASSES = (b"synonym", b"equivalent name", b"genbank synonym")
_RANKS = [None, *RANK_BY_NAME]
_RANK_CODES = {rank.encode(): code for code, rank in enumerate(RANK_BY_NAME, 1)}
_MAX_NAME_WORDS = 12
_TAR_MAGIC_END = 262
"""The byte offset at which the "ustar" signature of a tar header ends."""
_DOWNLOAD_HINT = (
    "Download NCBI's taxdump.tar.gz again and give that file or its unpacked directory."
)


def is_taxdump(path: StrPath) -> bool:
    """Return whether ``path`` is a directory, a tar archive or a zip of dump files."""
    if not Path(path).is_file():
        return Path(path).is_dir()
    try:
        if is_zip(path):
            with Path(path).open("rb") as archive, open_zip_members(archive) as members:
                return any(name.endswith(".dmp") for name in members)
        with open_decompressed(path) as stream:
            return stream.read(_TAR_MAGIC_END).endswith(b"ustar")
    except InputError:
        return False


def look_up_taxdump(path: StrPath, genomes: Sequence[Genome]) -> list[TaxonAnnotation | None]:
    """Return the annotation of each of ``genomes`` from the taxdump at ``path``, or None.

    Matches by taxid, else by the longest name that is a prefix of the organism (or the id). A
    homonym is resolved by the genome's current lineage, or else left unmatched.
    """
    queries = [
        _TaxonQuery(_get_organism_name(genome), genome.lineage, genome.taxid) for genome in genomes
    ]
    names_by_query = {
        query: _list_candidate_names(query.organism) for query in dict.fromkeys(queries)
    }
    try:
        taxdump = _Taxdump(Path(path))
        taxids_by_name = taxdump.find_taxids(
            {name for names in names_by_query.values() for name in names}
        )
        candidates = {
            query: taxdump.resolve_taxid(query.taxid)
            or next((taxids_by_name[n] for n in names if n in taxids_by_name), [])
            for query, names in names_by_query.items()
        }
        annotations = taxdump.read_annotations(
            {taxid for taxids in candidates.values() for taxid in taxids}
        )
    except (InputError, tarfile.TarError, ValueError, IndexError, KeyError) as error:
        cause = (
            error if isinstance(error, InputError) else f"the taxdump is damaged. {_DOWNLOAD_HINT}"
        )
        raise InputError(f"{format_path(path)}: {cause}") from error
    chosen = {
        query: _choose_annotation(query, [annotations[t] for t in ids])
        for query, ids in candidates.items()
    }
    return [chosen[query] for query in queries]


def iter_taxdump_nodes(path: StrPath) -> Iterator[tuple[int, int, str | None, str]]:
    """Yield the taxid, parent taxid, rank (one of RANKS, or None) and name of each taxon."""
    taxdump = _Taxdump(Path(path))
    for fields in taxdump.read_rows("names.dmp"):
        if fields[3] == _SCIENTIFIC_NAME_CLASS:
            taxid = int(fields[0])
            rank = RANK_BY_NAME.get(_RANKS[taxdump.ranks[taxid]] or "")
            yield taxid, taxdump.parents[taxid], rank, fields[1].decode(errors="replace")


def make_no_taxon_error(path: StrPath, genomes: Sequence[Genome]) -> InputError:
    """Return the error for a taxdump at ``path`` that matches none of ``genomes``."""
    return InputError(
        f"No sequence matches one taxon of {format_path(path)}. Their organisms are "
        f"{format_examples([genome.organism for genome in genomes[:4]])}. Put the scientific "
        "name after the id in each header, as in '>NC_012920 Homo sapiens', or give a table "
        "instead."
    )


class _TaxonQuery(NamedTuple):
    organism: str
    lineage: Lineage
    taxid: int | None


def _get_organism_name(genome: Genome) -> str:
    return genome.organism or normalize_name(genome.id)


def _list_candidate_names(organism: str) -> list[bytes]:
    """Return the word prefixes of ``organism``, longest first, in UTF-8.

    The first word alone is included only if it is used as a scientific name.
    """
    words = organism.split()[:_MAX_NAME_WORDS]
    min_words = 1 if len(words) == 1 or parse_binomial(organism) or is_placeholder(organism) else 2
    lengths = range(len(words), min_words - 1, -1)
    return [" ".join(words[:length]).rstrip(",;").encode() for length in lengths]


def _choose_annotation(
    query: _TaxonQuery, candidates: list[TaxonAnnotation]
) -> TaxonAnnotation | None:
    """Return the one of ``candidates`` that best fits the lineage of ``query``; None if tied."""
    if not candidates:
        return None
    query_names = {taxon.name for taxon in query.lineage}
    overlaps = [
        len(query_names & {taxon.name for taxon in candidate.lineage}) for candidate in candidates
    ]
    best = [
        candidate
        for candidate, overlap in zip(candidates, overlaps, strict=True)
        if overlap == max(overlaps)
    ]
    name, lineage, taxid = min(best, key=lambda candidate: len(candidate.lineage))
    # A genus and its subgenus of the same name are not homonyms.
    if any(candidate.lineage[: len(lineage)] != lineage for candidate in best):
        logger.info("In the taxdump several taxa are named %s. Give its lineage in a table.", name)
        return None
    if is_placeholder(query.organism) and not query.taxid:  # such as a hybrid of that species
        return TaxonAnnotation(query.organism, tuple(t for t in lineage if t.rank != "species"))
    return TaxonAnnotation(name if " " in name else query.organism, lineage, taxid)


def _check_unpacked_size(byte_count: int) -> None:
    if byte_count > limits.MAX_TAXDUMP_BYTES:
        raise InputError(
            f"the archive exceeds the limit of {limits.MAX_TAXDUMP_BYTES // 10**9} GB "
            f"unpacked. {_DOWNLOAD_HINT}"
        )


class _Taxdump:
    """The parent and rank of each taxid. Names are large, and are read on demand."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.parents = array("i")
        self.ranks = bytearray()
        for fields in self.read_rows("nodes.dmp"):
            taxid = int(fields[0])
            if not 0 < taxid <= limits.MAX_TAXID:
                raise ValueError(taxid)
            if taxid >= len(self.ranks):
                added_count = taxid + 100_000 - len(self.ranks)
                self.parents.frombytes(bytes(added_count * self.parents.itemsize))
                self.ranks += bytes(added_count)
            self.parents[taxid] = min(int(fields[1]), limits.MAX_TAXID)
            self.ranks[taxid] = _RANK_CODES.get(fields[2], 0)
        if not self.ranks:
            raise ValueError("nodes.dmp is empty")
        self.merged = {
            int(row[0]): int(row[1]) for row in self.read_rows("merged.dmp", optional=True)
        }

    def resolve_taxid(self, taxid: int | None) -> list[int]:
        """Return a list with the current value of a possibly merged ``taxid``; empty if unknown."""
        taxid = self.merged.get(taxid or 0, taxid or 0)
        return [taxid] if taxid < len(self.parents) and self.parents[taxid] else []

    def find_taxids(self, names: Collection[bytes]) -> dict[bytes, list[int]]:
        """Return the taxids of each of ``names``: as a scientific name, or else as a synonym."""
        by_scientific_name: dict[bytes, list[int]] = defaultdict(list)
        by_synonym: dict[bytes, list[int]] = defaultdict(list)
        for fields in self.read_rows("names.dmp"):
            if fields[1] in names and fields[3] in (_SCIENTIFIC_NAME_CLASS, *_SYNONYM_CLASSES):
                table = by_scientific_name if fields[3] == _SCIENTIFIC_NAME_CLASS else by_synonym
                table[fields[1]].append(int(fields[0]))
        return {**by_synonym, **by_scientific_name}

    def read_annotations(self, taxids: Collection[int]) -> dict[int, TaxonAnnotation]:
        """Return the name and lineage of each of ``taxids``."""
        paths = {taxid: self._get_path(taxid) for taxid in taxids}
        needed_taxids = {b"%d" % node for path in paths.values() for node in path}
        names = {
            int(fields[0]): fields[1].decode(errors="replace")
            for fields in self.read_rows("names.dmp")
            if fields[0] in needed_taxids and fields[3] == _SCIENTIFIC_NAME_CLASS
        }
        return {
            taxid: TaxonAnnotation(
                names[taxid],
                build_ranked_lineage((_RANKS[self.ranks[n]], names[n]) for n in path),
                taxid,
            )
            for taxid, path in paths.items()
        }

    def _get_path(self, taxid: int) -> list[int]:
        """Return the taxids from the root to ``taxid``. Raises ValueError on a cycle."""
        path = [taxid]
        while self.parents[path[-1]] != path[-1]:
            path.append(self.parents[path[-1]])
            if len(path) > limits.MAX_LINEAGE_NODES:
                raise ValueError(taxid)
        return path[::-1]

    def read_rows(self, name: str, optional: bool = False) -> Iterator[list[bytes]]:
        """Yield the fields of each line of the dump file ``name``, which may be ``optional``."""
        with ExitStack() as stack:
            stream = self._open_member(name, stack)
            if stream is None:
                if optional:
                    return
                raise InputError(f"this is not an NCBI taxdump: it has no {name}. {_DOWNLOAD_HINT}")
            for line in iter(partial(stream.readline, limits.MAX_TAXDUMP_LINE_BYTES), b""):
                if row := line.rstrip(b" \t|\r\n"):
                    yield row.split(b"\t|\t", 4)

    def _open_member(self, name: str, stack: ExitStack) -> IO[bytes] | None:
        """Return a stream of the dump file ``name``, or None if absent. ``stack`` closes it."""
        if self.path.is_dir():
            file = self.path / name
            return stack.enter_context(file.open("rb")) if file.is_file() else None
        if is_zip(self.path):
            members = stack.enter_context(
                open_zip_members(stack.enter_context(self.path.open("rb")))
            )
            _check_unpacked_size(sum(member.info.file_size for member in members.values()))
            match = next((path for path in members if Path(path).name == name), None)
            return stack.enter_context(open_decompressed(members[match])) if match else None
        archive = tarfile.open(fileobj=stack.enter_context(open_decompressed(self.path)), mode="r|")  # noqa: SIM115
        for member in archive:
            _check_unpacked_size(member.offset_data + member.size)
            if member.isfile() and Path(member.name).name == name:
                return archive.extractfile(member)
        return None
