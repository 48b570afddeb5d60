"""Select records by taxon while they are read, before any tree exists."""

from collections.abc import Iterable
from functools import lru_cache

from placer.errors import InputError, UsageError
from placer.sequence.records import Lineage
from placer.taxonomy.completion import add_ancestors
from placer.taxonomy.homonyms import CLASS, canonicalize_name

_CACHED_LINEAGE_COUNT = 100_000


class TaxonFilter:
    """Tests whether lineages belong to any of some taxa, and records which of those were seen.

    A name may have any rank and case. ``Aves;Morus`` requires both names.
    """

    def __init__(self, taxa: str | Iterable[str]) -> None:
        self._required_names = {
            taxon: {_normalize_name(name) for name in taxon.split(";")} - {""}
            for taxon in ([taxa] if isinstance(taxa, str) else taxa)
        }
        if not all(self._required_names.values()):
            raise UsageError("--taxon needs a name, such as Aves.")
        self._seen_taxa: set[str] = set()
        self.accepts_lineage = lru_cache(_CACHED_LINEAGE_COUNT)(self._match_lineage)

    def _match_lineage(self, lineage: Lineage) -> bool:
        """Return whether ``lineage``, with NCBI's missing higher ranks, has one of the taxa."""
        names = {_normalize_name(taxon.name) for taxon in add_ancestors(lineage)}
        matches = {taxon for taxon, required in self._required_names.items() if required <= names}
        self._seen_taxa |= matches
        return bool(matches)

    def require_all_seen(self) -> None:
        """Raise InputError if no lineage so far belonged to one of the taxa."""
        if unseen := [taxon for taxon in self._required_names if taxon not in self._seen_taxa]:
            raise InputError(
                f"No record belongs to {' or '.join(map(repr, unseen))}, so nothing was changed. "
                "Check --taxon against the names in the records' lineages."
            )


def _normalize_name(name: str) -> str:
    return canonicalize_name(CLASS, " ".join(name.replace("_", " ").split()))
