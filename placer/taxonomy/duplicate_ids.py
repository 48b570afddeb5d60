"""Assign distinct ids to different sequences that share an id."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from placer.io.files import strip_format_suffix
from placer.io.identifiers import MAX_ID_TOKENS, is_accession
from placer.io.tables import format_examples
from placer.sequence.records import Genome

logger = logging.getLogger(__name__)


def disambiguate_ids(genomes: Sequence[Genome]) -> list[Genome]:
    """Return ``genomes`` with shared ids extended by header words, or replaced by file names.

    A shared accession, or an id shared by two species, is an input error and is not changed.
    """
    result = list(genomes)
    if len({genome.id for genome in result}) == len(result):
        return result
    indices_by_id = defaultdict(list)
    for index, genome in enumerate(result):
        indices_by_id[genome.id].append(index)
    new_ids = []
    for id, indices in indices_by_id.items():
        group = [result[index] for index in indices]
        sequence_count = len({genome.sequence for genome in group})
        if (
            sequence_count == 1
            or is_accession(id)
            or len({g.lineage[-1:] for g in group if g.header}) > 1
        ):
            continue
        for word_count in range(2, MAX_ID_TOKENS + 1):
            ids = [_extend_id(genome, word_count) for genome in group]
            if len(set(zip(ids, (g.sequence for g in group), strict=True))) == len(set(ids)):
                for index, new_id in zip(indices, ids, strict=True):
                    result[index] = replace(result[index], id=new_id)
                new_ids += ids
                break
    if new_ids:
        logger.info(
            "%d sequences shared ids, and are now %s.", len(new_ids), format_examples(new_ids)
        )
    return result


def _extend_id(genome: Genome, word_count: int) -> str:
    """Return the first ``word_count`` words of the header of ``genome``.

    Without a header, the first record of a file gets the file's name, and others keep their id.
    """
    if genome.header:
        return " ".join(genome.header.split()[:word_count])
    is_first_in_file = genome.source and genome.position == 1
    return strip_format_suffix(Path(genome.source).name) if is_first_in_file else genome.id
