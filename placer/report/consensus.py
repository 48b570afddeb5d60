"""The consensus sequences of ``skim`` as FASTA."""

from collections.abc import Iterable, Iterator

from placer.classify.results import Placement
from placer.io.identifiers import make_names_unique
from placer.io.outputs import DataFile, StrPath, open_text_output
from placer.io.writers import write_fasta
from placer.sequence.records import Genome
from placer.workflows.placement_source import check_sources_not_overwritten


def write_consensus(placements: Iterable[Placement], path: StrPath) -> None:
    """Write a FASTA record to ``path`` for each of ``placements`` that has read support.

    An amplicon result has a record for each haplotype. A record is named after its sample, with
    the suffix ``_2`` for the sample's second.
    """
    batch, output = list(placements), DataFile(path, "consensus")
    check_sources_not_overwritten(output, batch)
    records = [record for placement in batch for record in _iter_records(placement)]
    names = make_names_unique(sample for sample, _, _ in records)
    with open_text_output(output) as stream:
        for name, (_, sequence, description) in zip(names, records, strict=True):
            write_fasta(stream, Genome(name, sequence, description))


def _iter_records(placement: Placement) -> Iterator[tuple[str, bytes, str]]:
    """Yield the sample name, sequence and description of each FASTA record of ``placement``."""
    if not (support := placement.support):
        return
    sample = "_".join(placement.query.split())
    taxon = f"[taxon={placement.call.name}] " if placement.call else ""
    flags = f" [flags={','.join(placement.flags)}]" if placement.flags else ""
    for haplotype in support.haplotypes:
        yield sample, haplotype.sequence, f"{taxon}[reads={haplotype.reads}]{flags}"
    if not support.haplotypes:
        description = f"{taxon}[reads={support.reads}] [depth={support.depth:.1f}]"
        yield sample, placement.sequence, description
