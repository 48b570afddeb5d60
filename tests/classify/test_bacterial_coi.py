import numpy as np
import pytest
from Bio.Seq import Seq

import placer
from placer.classify.bacterial_coi import find_coi_segment, is_bacterial_barcode, translate_kmers
from placer.classify.decoys import DECOY_FILE
from placer.models.bacterial_coi import KMER_RESIDUES, RESIDUES, STOP_KMER, UNKNOWN_KMER
from placer.sequence.encoding import reverse_complement
from placer.sequence.records import Genome
from scripts.contaminants import load_bacterial_coi, read_fasta
from tests.sequences import GREEN_TURTLE, generate_dna, load_starter, mutate_sequence

TURTLE_COI = load_starter()[GREEN_TURTLE].sequence[5400:6050]
BEE = "k:Metazoa,p:Arthropoda,f:Andrenidae,g:Andrena,s:Andrena_dorsata"
SYMBIONT = "d:Bacteria,f:Anaplasmataceae,g:Wolbachia,s:Wolbachia_pipientis"


@pytest.fixture(scope="module")
def bacterial_coi():
    """The barcode region of cyoB, the COI homologue of E. coli, from the shipped decoys."""
    (operon,) = (decoy.sequence for decoy in read_fasta(DECOY_FILE) if "514501" in decoy.id)
    _, _, strand, start, end = find_coi_segment(operon)
    return (reverse_complement(operon) if strand else operon)[start:end][:650]


def write_library(directory, sequence, lineage):
    """Return a FASTA file of three turtle barcodes, and of ``sequence`` as X1 with ``lineage``."""
    records = [(f"X1;tax={lineage}", sequence)] + [
        (f"T{seed};tax=k:Metazoa,f:Cheloniidae,g:Chelonia", mutate_sequence(TURTLE_COI, 0.03, seed))
        for seed in (1, 3, 4)  # seeds 0 and 2 create stop codons
    ]
    path = directory / "library.fasta"
    path.write_text("".join(f">{header}\n{bases.decode()}\n" for header, bases in records))
    return path


def encode_kmer(peptide):
    if peptide.endswith("*"):
        return STOP_KMER
    if len(peptide) < KMER_RESIDUES or set(peptide) - set(RESIDUES):
        return UNKNOWN_KMER
    digits = [RESIDUES.index(residue) for residue in peptide]
    return np.ravel_multi_index(digits, [len(RESIDUES)] * KMER_RESIDUES)


def test_kmers_match_biopython_translation():
    sequence = generate_dna(200, 1) + b"N" + generate_dna(99, 2)
    kmers = translate_kmers(np.frombuffer(sequence, np.uint8))
    for strand, bases in enumerate((sequence, reverse_complement(sequence))):
        for frame in range(3):
            codons = [bases[start : start + 3] for start in range(frame, len(bases) - 2, 3)]
            peptide = "".join(
                "X" if b"N" in codon else "U" if codon == b"TGA" else str(Seq(codon).translate())
                for codon in codons
            )
            expected = [
                encode_kmer(peptide[:end][-KMER_RESIDUES:]) for end in range(1, len(codons) + 1)
            ]
            assert kmers[strand, frame + 2 :: 3].tolist() == expected


def test_score_is_independent_of_strand_frame_and_padding(bacterial_coi):
    expected = find_coi_segment(bacterial_coi).log_odds
    assert expected > 0
    for sequence in (reverse_complement(bacterial_coi), b"N" + bacterial_coi + b"N" * 40):
        assert find_coi_segment(sequence).log_odds == pytest.approx(expected)


def test_no_window_of_a_starter_genome_is_bacterial():
    for genome in load_starter().values():
        for start in range(0, len(genome.sequence), 200):
            assert not is_bacterial_barcode(genome.sequence[start : start + 400])


@pytest.mark.parametrize("sequence", [b"", b"AC", b"N" * 100])
def test_sequence_without_kmers_is_not_bacterial(sequence):
    assert not is_bacterial_barcode(sequence)


def test_bacterial_coi_under_an_insect_name_is_reported_and_gives_no_taxon(tmp_path, bacterial_coi):
    library, db = write_library(tmp_path, bacterial_coi, BEE), tmp_path / "db"
    change = placer.build_db(library, db, no_map=True, threads=1, ledger=tmp_path / "ledger.tsv")
    assert change.bacterial == ("X1",)
    assert "bacterial COI" in (tmp_path / "ledger.tsv").read_text().splitlines()[1]
    (result,) = placer.place([Genome("query", bacterial_coi)], db, threads=1)
    assert (result.status, result.flags) == ("unplaced", ("bacterial",))
    assert not (result.lineage or result.matches) and "bacterial COI" in result.verdict
    (finding,) = (finding for finding in placer.audit(db=db, threads=1) if finding.flags)
    assert (finding.query, finding.verdict, finding.attention) == ("X1", "conflict", True)


def test_bacterial_coi_under_a_bacterial_name_keeps_its_call(tmp_path, bacterial_coi):
    library, db = write_library(tmp_path, bacterial_coi, SYMBIONT), tmp_path / "db"
    assert placer.build_db(library, db, no_map=True, threads=1).bacterial == ()
    (result,) = placer.place([Genome("query", bacterial_coi)], db, threads=1)
    assert (result.call.name, result.flags) == ("Wolbachia pipientis", ("bacterial",))
    (finding,) = (finding for finding in placer.audit(db=db, threads=1) if finding.query == "X1")
    assert finding.verdict != "conflict"


def test_real_wolbachia_is_unplaced(shared_data, reference):
    results = placer.place(shared_data.parent / "cases/wolbachia-coi/query.fasta", reference)
    assert [(result.status, result.flags) for result in results] == [
        ("unplaced", ("bacterial",))
    ] * 2


def test_real_wolbachia_in_a_library_is_reported(shared_data, tmp_path, cli):
    case = shared_data.parent / "cases/wolbachia-in-library"
    assert "BEE1" in next(
        line
        for line in cli("build-db", case / "ref.fasta", "--db", tmp_path / "db").err.splitlines()
        if "bacterial COI" in line
    )
    (result,) = placer.place(case / "query.fasta", tmp_path / "db")
    assert (result.status, result.flags) == ("unplaced", ("bacterial",))


def test_held_out_wolbachia_fragments_are_bacterial(shared_data):
    fragments = [
        coi.sequence[start : start + 200]
        for coi in load_bacterial_coi(shared_data)
        if coi.source == "Wolbachia" and not coi.is_tuning
        for start in range(0, 501, 50)
    ]
    assert np.mean([is_bacterial_barcode(fragment) for fragment in fragments]) >= 0.9


def test_a_fully_masked_tandem_repeat_is_not_bacterial(reference):
    unit = b"AACGAAATAGATGAGATAAACAAAATA"
    sequence = unit * 5 + unit.replace(b"GATG", b"GRTG") * 6 + b"AAC"
    (placement,) = placer.place([placer.Genome("q", sequence)], reference)
    assert placement.flags == ()
