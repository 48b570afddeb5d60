"""The clades that have their own gene profiles and genetic code, and the names of the genes."""

from collections.abc import Iterable
from typing import NamedTuple

from placer.errors import UsageError

PROTEIN_GENES = (
    *("COX1", "COX2", "COX3", "CYTB", "ATP6", "ATP8", "ATP9"),
    *("ND1", "ND2", "ND3", "ND4", "ND4L", "ND5", "ND6"),
)
RRNA_GENES = ("12S", "16S")
"""The small and large subunit rRNAs."""
NON_ANIMAL_RRNA_NAMES = {"12S": "rrnS", "16S": "rrnL"}
"""Outside the animals these rRNAs have other sizes, and are reported under these names."""
_GENE_BY_ALIAS = {
    **{name: name for name in PROTEIN_GENES + RRNA_GENES},
    **{
        prefix + name[2:]: name
        for name in PROTEIN_GENES
        if name.startswith("ND")
        for prefix in ("NAD", "NADH")
    },
    **{
        prefix + suffix: f"COX{number}"
        for number in (1, 2, 3)
        for prefix in ("CO", "COX")
        for suffix in (str(number), "I" * number)
    },
    **{"COB": "CYTB", "CYB": "CYTB", "ATPASE6": "ATP6", "ATPASE8": "ATP8"},
    **dict.fromkeys(("RRNS", "RNS", "RNR1", "SSU", "12SRRNA", "SRRNA"), "12S"),
    **dict.fromkeys(("RRNL", "RNL", "RNR2", "LSU", "16SRRNA", "LRRNA"), "16S"),
}

BARCODE_REGION = "COI-5P"
"""BOLD's name for the part of COX1 between the primers LCO1490 and HCO2198 (Folmer et al. 1994)."""
_BARCODE_ALIASES = ("COI5P", "CO15P", "COX15P", "BARCODE", "FOLMER")

AMINO_ACIDS = "ACDEFGHIKLMNPQRSTVWY"
"""In the order of the profiles' symbols, which is HMMER's."""


class Clade(NamedTuple):
    """A group of organisms that share profiles. Some groups are paraphyletic."""

    name: str
    genetic_code: int
    """The number of NCBI's translation table."""
    is_animal: bool
    """Only animals get coding checks: introns and RNA editing are common in other eukaryotes."""
    taxa: tuple[str, ...]
    """Taxa that belong to it, except for any narrower taxon that another clade lists."""


CLADES = (
    Clade(
        "vertebrates",
        2,
        True,
        (
            *("Vertebrata", "Craniata", "Mammalia", "Aves", "Amphibia", "Reptilia", "Lepidosauria"),
            *("Testudines", "Crocodylia", "Actinopteri", "Actinopterygii", "Teleostei"),
            *("Chondrichthyes", "Elasmobranchii", "Cladistia", "Hyperoartia", "Myxini"),
        ),
    ),
    Clade("insects", 5, True, ("Insecta", "Hexapoda", "Collembola")),
    Clade("arthropods", 5, True, ("Arthropoda", "Onychophora", "Tardigrada", "Priapulida")),
    Clade("molluscs", 5, True, ("Mollusca",)),
    Clade("bivalves", 5, True, ("Bivalvia",)),
    Clade(
        "invertebrates",
        5,
        True,
        (
            *("Annelida", "Nemertea", "Bryozoa", "Brachiopoda", "Entoprocta", "Phoronida"),
            *("Chaetognatha", "Xenacoelomorpha", "Rotifera", "Acanthocephala", "Leptocardii"),
        ),
    ),
    Clade("nematodes", 5, True, ("Nematoda",)),
    Clade("flatworms", 9, True, ("Platyhelminthes",)),
    Clade("echinoderms", 9, True, ("Echinodermata", "Hemichordata")),
    Clade("tunicates", 13, True, ("Tunicata", "Ascidiacea", "Thaliacea", "Appendicularia")),
    Clade("nonbilaterians", 4, True, ("Cnidaria", "Porifera", "Placozoa", "Ctenophora")),
    Clade("fungi", 4, False, ("Fungi",)),
    Clade("plants", 1, False, ("Viridiplantae", "Plantae", "Streptophyta", "Chlorophyta")),
    Clade("apicomplexans", 4, False, ("Apicomplexa", "Haemosporida")),
    Clade(
        "protists",
        4,
        False,
        (
            *("Rhodophyta", "Oomycota", "Bacillariophyta", "Phaeophyceae", "Ciliophora"),
            *("Discosea", "Evosea", "Cercozoa", "Haptophyta", "Cryptophyceae", "Jakobida"),
        ),
    ),
)
_CLADE_BY_TAXON = {taxon: clade for clade in CLADES for taxon in clade.taxa}


def find_clade(taxon_names: Iterable[str]) -> Clade | None:
    """Return the clade of a lineage, given its ``taxon_names`` from the broadest down, or None.

    >>> find_clade(["Metazoa", "Mollusca", "Bivalvia", "Mytilus"]).name
    'bivalves'
    """
    clade = None
    for name in taxon_names:
        if clade is None or name != "Vertebrata":  # also a genus of red algae
            clade = _CLADE_BY_TAXON.get(name, clade)
    return clade


def _get_alias(name: str) -> str:
    return "".join(filter(str.isalnum, name.upper())).removeprefix("MT")


def normalize_region_name(name: str) -> str:
    """Return BARCODE_REGION if ``name`` denotes it, or else ``normalize_gene_name(name)``.

    >>> [normalize_region_name(name) for name in ("barcode", "coi-5p", "COI")]
    ['COI-5P', 'COI-5P', 'COX1']
    """
    return BARCODE_REGION if _get_alias(name) in _BARCODE_ALIASES else normalize_gene_name(name)


def normalize_gene_name(name: str) -> str:
    """Return placer's name for the gene ``name``. Raises UsageError if it has no profile.

    >>> [normalize_gene_name(name) for name in ("COI", "cob", "mt-nd4l", "rrnL")]
    ['COX1', 'CYTB', 'ND4L', '16S']
    """
    alias = _get_alias(name)
    if alias not in _GENE_BY_ALIAS:
        known_names = ", ".join(PROTEIN_GENES + RRNA_GENES)
        raise UsageError(
            f"Unknown gene {name!r}. The genes are {known_names}, "
            f"and the barcode region is {BARCODE_REGION}."
        )
    return _GENE_BY_ALIAS[alias]
