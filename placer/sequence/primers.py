"""Published PCR primers of mitochondrial markers, and the synthetic sequences that flank them.

Every sequence is written as it reads towards the insert, so it precedes the insert at a sequence's
start, and its reverse complement follows the insert at the end. Inosine is written as N. A variant
with one substitution needs no entry, because matching allows one mismatch.
"""

import re
from typing import NamedTuple


class Oligo(NamedTuple):
    """A primer or an adapter, as 16 to 32 IUPAC codes."""

    name: str
    sequence: bytes
    gene: str | None
    """The gene that a primer anneals to; None for an adapter, a primer tail or a cloning site."""
    min_bases: int = 0
    """How many of its bases must be present where a sequence ends inside it."""


_SEQUENCES_BY_GENE: dict[str | None, dict[str, str]] = {
    "COX1": {
        "LCO1490": "GGTCAACAAATCATAAAGATATTGG",
        "HCO2198": "TAAACTTCAGGGTGACCAAAAAATCA",
        "jgLCO1490": "TNTCNACNAAYCAYAARGAYATTGG",
        "jgHCO2198": "TANACYTCNGGRTGNCCRAARAAYCA",
        "dgLCO1490": "GGTCAACAAATCATAAAGAYATYGG",
        "LepF1": "ATTCAACCAATCATAAAGATATTGG",
        "LepR1": "TAAACTTCTGGATGTCCAAAAAATCA",
        "FishF1": "TCAACCAACCACAAAGACATTGGCAC",
        "FishF2": "TCGACTAATCATAAAGATATCGGCAC",
        "FishR1": "TAGACTTCTGGGTGGCCAAAGAATCA",
        "FishR2": "ACTTCAGGGTGACCGAAGAATCAGAA",
        "FR1d": "ACCTCAGGGTGTCCGAARAAYCARAA",
        "VF1d": "TTCTCAACCAACCACAARGAYATYGG",
        "BirdF1": "TTCTCCAACCACAAAGACATTGGCAC",
        "BirdR1": "ACGTGGGAGATAATTCCAAATCCTG",
        "mlCOIintF": "GGWACWGGWTGAACWGTWTAYCCYCC",
        "mlCOIintF-XT": "GGWACWRGWTGRACWNTNTAYCCYCC",
        "BF1": "ACWGGWTGRACWGTNTAYCC",
        "BF2": "GCHCCHGAYATRGCHTTYCC",
        "BF3": "CCHGAYATRGCHTTYCCHCG",
        "BR1": "ARYATDGTRATDGCHCCDGC",
        "BR2": "TCDGGRTGNCCRAARAAYCA",
        "fwhF2": "GGDACWGGWTGAACWGTWTAYCCHCC",
        "fwhR2n": "GTRATWGCHCCDGCTARWACWGG",
        "ZBJ-ArtF1c": "AGATATTGGAACWTTATATTTTATTTTTGG",
        "ZBJ-ArtR2c": "WACTAATCAATTWCCAAATCCTCC",
        "CO1-CFMRa": "GGWACTAATCAATTTCCAAATCC",
    },
    "CYTB": {
        "L14724": "CGAAGCTTGATATGAAAAACCATCGTTG",
        "L14841": "CCATCCAACATCTCAGCATGATGAAA",
        "H15149": "GCCCCTCAGAATGATATTTGTCCTCA",
        "HaemF": "ATGGTGCTTTCGATATATGCATG",
        "HaemR2": "GCATTATCTGGATGTGATAATGGT",
        "HaemFL": "ATGGTGTTTTAGATACTTACATT",
        "HaemR2L": "CATTATCTGGATGAGATAATGGNGC",
    },
    "12S": {
        "MiFish-U-F": "GTCGGTAAAACTCGTGCCAGC",
        "MiFish-U-R": "CATAGTGGGGTATCTAATCCCAGTTTG",
        "MiFish-E-F": "GTTGGTAAATCTCGTGCCAGC",
        "MiFish-E-R": "CATAGTGGGGTATCTAATCCTAGTTTG",
        "Tele02-F": "AAACTCGTGCCAGCCACC",
        "Tele02-R": "GGGTATCTAATCCCAGTTTG",
        "MarVer1F": "CGTGCCAGCCACCGCG",
        "teleo_F": "ACACCGCCCGTCACTCT",
        "teleo_R": "CTTCCGGTACACTTACCATG",
        "batra_R": "GTAYACTTACCATGTTACGACTT",
        "Riaz-F1": "ACTGGGATTAGATACCCC",
        "12S-V5-F": "TAGAACAGGCTCCTCTAG",
        "12S-V5-R": "TTAGATACCCCACTATGC",
    },
    "16S": {
        "16Sar": "CGCCTGTTTATCAAAAACAT",
        "16Sbr": "CCGGTCTGAACTCAGATCACGT",
        "Fish16sF/D": "GACCCTATGGAGCTTTAGAC",
        "16s2R": "CGCTGTTATCCCTADRGTAACT",
        "Mamm02-F": "CGAGAAGACCCTRTGGAGCT",
        "MamP007R": "CCGAGGTCRCCCCAACC",
        "Inse01-F": "RGACGAGAAGACCCTATARA",
        "Inse01-R": "ACGCTGTTATCCCTAARGTA",
        "MarVer3R": "GGATTGCGCTGTTATCCC",
    },
    None: {
        "M13F": "TGTAAAACGACGGCCAGT",
        "M13R": "CAGGAAACAGCTATGAC",
        "Nextera": "AGATGTGTATAAGAGACAG",
        "TruSeq read 1": "ACACGACGCTCTTCCGATCT",
        "TruSeq read 2": "GACGTGTGCTCTTCCGATCT",
        "Fluidigm CS1": "ACACTGACGACATGGTTCTACA",
        "Fluidigm CS2": "TACGGTAGCAGAGACTTGGTCT",
        "Nanopore forward tail": "TTTCTGTTGGTGCTGATATTGC",
        "Nanopore reverse tail": "ACTTGCCTGTCGCTCTATCTTC",
        "pGEM-T Easy T7 side": "GCGGCCGCGGGAATTCGATT",
        "pGEM-T Easy SP6 side": "GCCGCGAATTCACTAGTGATT",
        "pCR2.1-TOPO M13R side": "AGTGTGCTGGAATTCGCCCTT",
        "pCR2.1-TOPO M13F side": "GATATCTGCAGAATTCGCCCTT",
        "pJET1.2 forward side": "GCTCGAGTTTTTCAGCAAGAT",
        "pJET1.2 reverse side": "TAGGAGATCTTCTAGAAAGAT",
    },
}

_SANGER_PRIMER = re.compile(r"(jg|dg)?[LH]CO|Lep|Fish[FR]|[FV][RF]1d|BirdF|[LH]1|Haem|16S[ab]")
"""The primers of which a Sanger read keeps only a part. The others are for metabarcoding, and
anneal inside longer barcodes, so part of one at an end is most likely the template's own."""
_MAX_MISSING_BASES = 2
"""From the 5' end of a primer for metabarcoding."""


def _make_oligo(name: str, sequence: str, gene: str | None) -> Oligo:
    may_be_partial = not gene or _SANGER_PRIMER.match(name)
    min_bases = 0 if may_be_partial else len(sequence) - _MAX_MISSING_BASES
    return Oligo(name, sequence.encode(), gene, min_bases)


OLIGOS = tuple(
    _make_oligo(name, sequence, gene)
    for gene, sequences in _SEQUENCES_BY_GENE.items()
    for name, sequence in sequences.items()
)
