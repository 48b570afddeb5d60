"""Write labelled sequences in the formats that ``build-db`` and other classifiers read."""

import re
from collections.abc import Iterable, Sequence
from typing import TextIO
from urllib.parse import quote

from placer.io.escaping import replace_control_characters, write_row
from placer.sequence.records import RANKS, Genome, Lineage

_FASTA_LINE_BASES = 80
_SEPARATOR = re.compile(r"[,;:|]")


def write_fasta(stream: TextIO, genome: Genome) -> None:
    """Write ``genome`` to ``stream`` as one FASTA record with the header ``id organism``."""
    sequence = genome.sequence.decode()
    lines = [
        sequence[start : start + _FASTA_LINE_BASES]
        for start in range(0, len(sequence), _FASTA_LINE_BASES)
    ]
    stream.write(
        "\n".join(
            [replace_control_characters(f">{genome.id} {genome.organism}").rstrip(), *lines, ""]
        )
    )


def write_taxonomy(stream: TextIO, genomes: Iterable[Genome], extra: Sequence[str] = ()) -> None:
    """Write ``genomes`` as TSV, with columns for the ranks, the lineage and each of ``extra``."""
    write_row(stream, ["accession", "organism", "taxid", *RANKS, "lineage", *extra])
    for genome in genomes:
        rank_cells = map(dict(genome.lineage).get, RANKS)
        lineage_text = "; ".join([taxon.name for taxon in genome.lineage])
        extra_cells = map(dict(genome.extra).get, extra)
        write_row(
            stream,
            [genome.id, genome.organism, genome.taxid, *rank_cells, lineage_text, *extra_cells],
        )


def format_sintax_lineage(lineage: Lineage) -> str:
    """Return the ranked taxa of ``lineage`` in the format ``tax=k:Metazoa,g:Sula,s:Sula_sula;``."""
    taxa = (f"{rank[0]}:{_format_token(name)}" for rank, name in lineage if rank)
    return f"tax={','.join(taxa)};"


def format_qiime_lineage(lineage: Lineage, ranks: Sequence[str]) -> str:
    """Return ``lineage`` at ``ranks`` in the format ``k__Metazoa; p__Chordata; c__``."""
    names = dict(lineage)
    return "; ".join(f"{rank[0]}__{_escape_separators(names.get(rank, ''))}" for rank in ranks)


def format_dada2_lineage(lineage: Lineage, ranks: Sequence[str]) -> str:
    """Return ``lineage`` at ``ranks`` in the format ``Metazoa;Chordata;unclassified_Chordata;``."""
    names = dict(lineage)
    fields, filler = [], "unclassified"
    for rank in ranks:
        if rank in names:
            filler = f"unclassified_{_format_token(names[rank])}"
        fields.append(_format_token(names[rank]) if rank in names else filler)
    return ";".join(fields) + ";"


def _escape_separators(name: str) -> str:
    """Return ``name`` on one line, with the lineage separators ``,;:|`` percent-encoded."""
    return _SEPARATOR.sub(lambda match: quote(match[0]), replace_control_characters(name))


def _format_token(name: str) -> str:
    """Return the escaped ``name`` with ``_`` for spaces, or ``%20`` if it contains ``_``."""
    return _escape_separators(name).replace(" ", "%20" if "_" in name else "_")
