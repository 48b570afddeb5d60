"""Genes are found where NCBI annotates them, and planted defects get the right flag."""

import pytest

from placer.genes.analysis import analyze_genes
from placer.genes.barcode import extract_barcode
from placer.genes.checks import Defect, Relative
from placer.genes.clades import CLADES, find_clade
from placer.genes.finder import find_genes
from placer.sequence.annotations import Flag
from placer.sequence.encoding import reverse_complement
from tests.sequences import generate_dna, load_starter, rotate_sequence

VERTEBRATES = CLADES[0]
HUMAN = load_starter()["NC_001807.4"].sequence
HUMAN_GENES = {
    **{"12S": (650, 1603), "16S": (1673, 3230), "ND1": (3308, 4264), "ND2": (4471, 5512)},
    **{"COX1": (5905, 7446), "COX2": (7587, 8270), "ATP8": (8367, 8573), "ATP6": (8528, 9208)},
    **{"COX3": (9208, 9988), "ND3": (10060, 10405), "ND4L": (10471, 10767)},
    **{"ND4": (10761, 12138), "ND5": (12338, 14149), "ND6": (14150, 14674)},
    "CYTB": (14748, 15882),
}
BARCODE = HUMAN[5951:6609]
STOP_CODON = HUMAN[:6204] + b"TAA" + HUMAN[6207:]
FRAMESHIFT = HUMAN[:6204] + HUMAN[6205:]
INVERSION = HUMAN[:7500] + reverse_complement(HUMAN[7500:10450]) + HUMAN[10450:]
DEFECTIVE_GENOMES = {
    Flag.STOP_CODON: STOP_CODON,
    Flag.FRAMESHIFT: FRAMESHIFT,
    Flag.MISSING_GENE: HUMAN[:7500] + HUMAN[10450:],
    Flag.DUPLICATED_GENE: HUMAN[:8300] + HUMAN[7500:],
    Flag.REARRANGED: INVERSION,
}


def test_human_genes_have_their_annotated_ranges():
    analysis = analyze_genes(HUMAN)
    assert (analysis.clade, analysis.flags) == (VERTEBRATES, ())
    assert [gene.name for gene in analysis.list_genes()] == list(HUMAN_GENES)
    for name, start, end, strand in analysis.list_genes():
        assert (start, end) == pytest.approx(HUMAN_GENES[name], abs=30), name
        assert strand == ("-" if name == "ND6" else "+")


def test_the_nd3_frameshift_of_birds_and_turtles_is_not_flagged():
    analyses = {
        id: analyze_genes(item.sequence, VERTEBRATES) for id, item in load_starter().items()
    }
    # These three records have frameshifts where the others of their species have none.
    faulty_ids = {"AM258984.1", "DQ486893.1", "NC_012398.1"}
    assert {id for id, analysis in analyses.items() if analysis.defects} == faulty_ids
    assert any(hit.interruptions for analysis in analyses.values() for hit in analysis.hits)


@pytest.mark.parametrize("flag", [None, *DEFECTIVE_GENOMES])
@pytest.mark.parametrize("origin", [0, 2000, 5910, 6500, 8450, 12_000])
def test_flags_depend_on_neither_strand_nor_origin(flag, origin):
    rotated = rotate_sequence(DEFECTIVE_GENOMES.get(flag, HUMAN), origin)
    for sequence in (rotated, reverse_complement(rotated)):
        assert analyze_genes(sequence, VERTEBRATES).flags == ((flag,) if flag else ())


def test_a_stop_codon_is_reported_at_its_first_base_on_either_strand():
    assert analyze_genes(STOP_CODON).defects == (Defect(Flag.STOP_CODON, "COX1", 6205),)
    (defect,) = analyze_genes(reverse_complement(STOP_CODON)).defects
    assert defect.position == len(HUMAN) + 1 - 6205


@pytest.mark.parametrize("flag", DEFECTIVE_GENOMES)
def test_a_feature_of_a_near_relative_is_no_defect(flag):
    sequence = DEFECTIVE_GENOMES[flag]
    for relative, expected in ((sequence, ()), (HUMAN, (flag,))):
        relatives = [Relative(find_genes(relative, VERTEBRATES), genome_identity=99)]
        analysis = analyze_genes(sequence, VERTEBRATES, lambda _, result=relatives: result)
        assert analysis.flags == expected


@pytest.mark.parametrize(
    "sequence",
    [
        HUMAN[5000:11_000],
        HUMAN[6500:] + HUMAN[:6500] + HUMAN[6500:9000],
        HUMAN[:6204] + b"N" * 100 + HUMAN[6300:],
        HUMAN[9500:] + b"|" + reverse_complement(HUMAN[:9500]),
    ],
    ids=["fragment", "end overlap", "scaffold gap", "two contigs"],
)
def test_a_valid_assembly_is_not_flagged(sequence):
    assert analyze_genes(sequence).flags == ()


@pytest.mark.parametrize(("identity", "expected"), [(85, ()), (95, (Flag.REARRANGED,))])
def test_a_transposition_of_whole_genes_needs_a_close_relative(identity, expected):
    sequence = HUMAN[:3300] + HUMAN[4330:5700] + HUMAN[3300:4330] + HUMAN[5700:]
    relatives = [Relative(find_genes(HUMAN, VERTEBRATES), identity)]
    assert analyze_genes(sequence, VERTEBRATES, lambda _: relatives).flags == expected


def test_a_transposition_that_divides_a_gene_needs_no_relative():
    sequence = HUMAN[:6600] + HUMAN[11_400:13_200] + HUMAN[6600:11_400] + HUMAN[13_200:]
    assert analyze_genes(sequence, VERTEBRATES).flags == (Flag.REARRANGED,)


@pytest.mark.parametrize(
    ("sequence", "flag"),
    [
        (HUMAN[:6600] + reverse_complement(HUMAN[6600:9600]) + HUMAN[9600:], Flag.REARRANGED),
        (HUMAN[:6400] + HUMAN[5600:], Flag.DUPLICATED_GENE),
    ],
    ids=["inversion", "partial copy"],
)
def test_a_clade_with_variable_gene_order_is_checked_without_relatives(sequence, flag):
    assert flag in analyze_genes(sequence, find_clade(["Annelida"])).flags


@pytest.mark.parametrize(("codon", "expected"), [(b"GAC", ()), (b"TAA", (Flag.MISSING_GENE,))])
def test_an_unaligned_part_of_a_gene_is_present_if_its_frame_is_open(codon, expected):
    sequence = HUMAN[:13_237] + codon * 300 + HUMAN[14_137:]  # the second half of ND5
    assert analyze_genes(sequence, VERTEBRATES).flags == expected


def test_frameshifts_that_cancel_and_leave_the_frame_open_are_not_flagged():
    sequence = HUMAN[:6204] + HUMAN[6205:6240] + b"C" + HUMAN[6240:]
    assert analyze_genes(sequence, VERTEBRATES).flags == ()


def test_the_site_of_a_natural_frameshift_does_not_excuse_a_stop_codon():
    position = 10_059 + 3 * 57
    sequence = HUMAN[:position] + b"TAA" + HUMAN[position + 3 :]
    assert analyze_genes(sequence, VERTEBRATES).flags == (Flag.STOP_CODON,)


@pytest.mark.parametrize("clade", CLADES, ids=lambda clade: clade.name)
def test_every_profile_locates_the_barcode_region(clade):
    assert extract_barcode(HUMAN[5904:7446], clade) == BARCODE


def test_a_partial_cox1_gives_the_part_of_the_barcode_that_it_has():
    assert extract_barcode(HUMAN[6296:7000], VERTEBRATES) == HUMAN[6296:6609]
    assert extract_barcode(HUMAN[6620:7446], VERTEBRATES) == b""


def test_a_barcode_is_one_gene_from_end_to_end():
    assert analyze_genes(BARCODE).list_genes() == (("COX1", 1, 658, "+"),)
    assert analyze_genes(reverse_complement(HUMAN[2500:3050])).list_genes() == (
        ("16S", 1, 550, "-"),
    )


@pytest.mark.parametrize(("identity", "is_pseudogene"), [(99.8, False), (90, True), (None, True)])
def test_an_interrupted_barcode_is_a_pseudogene_unless_it_matches_closely(identity, is_pseudogene):
    analysis = analyze_genes(FRAMESHIFT[5951:6609], get_identity=lambda: identity)
    assert (Flag.FRAMESHIFT in analysis.flags, analysis.is_pseudogene) == (True, is_pseudogene)


def test_other_eukaryotes_get_genes_but_no_coding_checks():
    analysis = analyze_genes(FRAMESHIFT, next(clade for clade in CLADES if clade.name == "fungi"))
    assert "COX1" in {hit.name for hit in analysis.hits} and analysis.flags == ()


@pytest.mark.parametrize("sequence", [generate_dna(700), b"N" * 6000, b"A", b"AC||G", b"AT" * 4000])
def test_a_sequence_without_genes_has_none(sequence):
    assert analyze_genes(sequence).hits == ()
