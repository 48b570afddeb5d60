import lzma

import pytest

import placer
from placer.classify import decoys
from placer.report.table import _iter_row_warnings
from placer.sequence.encoding import reverse_complement
from placer.sequence.records import CONTIG_BREAK, Genome
from tests.sequences import GREEN_TURTLE, generate_dna, load_starter, mutate_sequence

TURTLE = load_starter()[GREEN_TURTLE].sequence


def read_decoys(kind):
    lines = lzma.decompress(decoys.DECOY_FILE.read_bytes()).splitlines()
    pairs = zip(lines[::2], lines[1::2], strict=True)
    return [sequence for header, sequence in pairs if header.decode().partition(" ")[2] == kind]


def place_sequence(sequence, reference, **fields):
    (result,) = placer.place([Genome("query", sequence, **fields)], reference, threads=1)
    return result


def has_no_taxon(result):
    return result.status == "unplaced" and not (result.lineage or result.matches or result.map)


def build_database(directory, sequences):
    records = [
        f">R{index};tax=f:Aidae,g:Aus,s:Aus_{'bcdf'[index]}us;\n{sequence.decode()}\n"
        for index, sequence in enumerate(sequences)
    ]
    (directory / "ref.fasta").write_text("".join(records))
    placer.build_db(directory / "ref.fasta", directory / "db", no_map=True, threads=1)
    return directory / "db"


@pytest.fixture(scope="module")
def plants(tmp_path_factory):
    """Large mitogenomes, the first of which contains 6 kb of a plastome and an Alu."""
    plastome, core = max(read_decoys("plastid"), key=len), generate_dna(60_000, 1)
    insertion = mutate_sequence(plastome[52_000:58_000], 0.06)
    genomes = [
        core + insertion + read_decoys("nuclear")[0],
        mutate_sequence(core, 0.05),
        mutate_sequence(core, 0.1, 2),
    ]
    return (
        build_database(tmp_path_factory.mktemp("plants"), genomes),
        genomes[0],
        insertion,
        plastome,
    )


@pytest.mark.parametrize(
    ("kind", "expected_text"),
    [
        ("bacterial 16S", "bacterial or archaeal 16S"),
        ("bacterial", "bacterial"),
        ("plastid", "plastid"),
        ("plastid rRNA", "plastid"),
        ("nuclear rRNA", "nuclear rRNA"),
        ("vector", "phiX"),
    ],
)
def test_each_decoy_kind_is_reported_on_either_strand(reference, kind, expected_text):
    sequence = mutate_sequence(read_decoys(kind)[0], 0.08)
    result = place_sequence(sequence, reference)
    assert has_no_taxon(result)
    assert result.flags == (() if kind == "vector" else (kind.split()[0],))
    assert expected_text in result.verdict and "not mitochondrial" in result.verdict
    assert place_sequence(reverse_complement(sequence), reference).verdict == result.verdict


def test_plastid_query_is_not_assigned_to_a_mitogenome_with_an_insertion(plants):
    db, _, insert, plastome = plants
    for sequence in (insert[2000:3000], mutate_sequence(plastome, 0.1)):
        result = place_sequence(sequence, db)
        assert has_no_taxon(result) and "plastid" in result.verdict
        assert not result.notes


def test_mitogenome_with_a_plastid_insertion_keeps_its_call(plants):
    db, genome, insert, _ = plants
    distant = genome[:9000] + generate_dna(50_000, 5) + insert
    for sequence in (genome, genome[55_000:65_000], distant):
        result = place_sequence(sequence, db)
        assert result.status == "placed" and not result.embedded


def test_shared_nuclear_repeat_gives_no_taxon(plants):
    result = place_sequence(
        generate_dna(8000, 3) + read_decoys("nuclear")[0] + generate_dna(8000, 4), plants[0]
    )
    assert has_no_taxon(result) and "nuclear" in result.verdict


def test_marker_library_classifies_a_decoy_sequence(tmp_path):
    marker = read_decoys("bacterial 16S")[0]
    db = build_database(tmp_path, [mutate_sequence(marker, 0.17 + n / 100, n) for n in range(4)])
    result = place_sequence(marker, db)
    assert result.status == "placed" and not result.flags
    # Distant hits are ordered by a fitted score, so the highest identity need not be first.
    by_identity = sorted(result.neighbours, key=lambda neighbour: -neighbour.identity)
    assert [neighbour.accession for neighbour in by_identity] == ["R0", "R1", "R2", "R3"]


def test_contaminant_record_matches_only_close_queries(tmp_path):
    marker = read_decoys("bacterial 16S")[0]
    contaminant = mutate_sequence(marker, 0.22)
    db = build_database(
        tmp_path, [contaminant, *(mutate_sequence(TURTLE[5400:6050], 0.05, n) for n in range(3))]
    )
    assert has_no_taxon(place_sequence(marker, db))
    assert place_sequence(contaminant, db).identical_to == ("R0",)


def test_low_reference_coverage_gives_no_taxon(reference):
    result = place_sequence(
        generate_dna(8000, 1) + TURTLE[5400:5720] + generate_dna(8000, 2), reference
    )
    assert has_no_taxon(result)
    assert "Only 2% of it aligns" in result.verdict and "nuclear" in result.verdict


@pytest.mark.parametrize("length", [1000, 3000, len(TURTLE)])
@pytest.mark.parametrize("is_reverse", [False, True])
def test_numt_is_located_with_a_warning(reference, length, is_reverse):
    numt = mutate_sequence(TURTLE[:length], 0.03)
    numt = reverse_complement(numt) if is_reverse else numt
    result = place_sequence(generate_dna(20_000, 1) + numt + generate_dna(9000, 2), reference)
    (span,) = result.embedded
    assert span[:2] == pytest.approx((20_001, 20_000 + length), abs=150)
    assert result.lineage and result.neighbours[0].organism == "Chelonia mydas"
    assert result.neighbours[0].identity == pytest.approx(97, abs=0.5)
    assert result.map is None and result.neighbours[0].dssim is None
    has_proteins = length == len(TURTLE)  # in which random substitutions create stop codons
    assert result.flags == (("nuclear", "stop_codon") if has_proteins else ("nuclear",))
    (note,) = (note for note in result.notes if "stop codons" not in note)
    assert "nuclear" in note and f"{span.start:,} to {span.end:,}" in note
    assert note in _iter_row_warnings(result)


def test_numt_coordinates_are_relative_to_its_contig(reference):
    contigs = generate_dna(7000, 1), generate_dna(3000, 2) + TURTLE[:3000] + generate_dna(3000, 3)
    (span,) = place_sequence(CONTIG_BREAK.join(contigs), reference, contigs=("a", "b")).embedded
    assert span.contig == "b" and span[:2] == pytest.approx((3001, 6000), abs=30)


def test_a_cloned_gene_keeps_its_call(reference):
    vector = read_decoys("vector")[2]
    result = place_sequence(vector[:2000] + TURTLE[5400:6100] + vector[2000:3000], reference)
    assert result.call.name.startswith("Chelonia") and not result.flags
    assert result.embedded[0][:2] == pytest.approx((2001, 2700), abs=30)


def test_vector_in_a_reference_record_is_not_a_cloned_insert(tmp_path):
    vector = read_decoys("vector")[2]
    relatives = [mutate_sequence(TURTLE, 0.05, seed) for seed in range(3)]
    db = build_database(tmp_path, [TURTLE + vector[2000:2700], *relatives])
    result = place_sequence(vector, db)
    assert has_no_taxon(result) and "vector" in result.verdict


def test_ordinary_queries_never_load_the_decoys(reference, monkeypatch):
    monkeypatch.setattr(decoys, "_load_decoy_index", None)
    for sequence in (TURTLE, mutate_sequence(TURTLE[5400:6050], 0.1), TURTLE[300:400]):
        assert place_sequence(sequence, reference).status == "placed"


@pytest.mark.parametrize("codes", [b"NNNN", b"RYSW"])
@pytest.mark.parametrize("region", [slice(None), slice(300, 950), slice(5400, 6050)])
def test_nearest_hit_survives_20_percent_ambiguous_bases(reference, codes, region):
    for seed in range(3):
        clean = TURTLE[region]
        ambiguous = clean.translate(bytes.maketrans(b"ACGT", codes))
        mutant = mutate_sequence(clean, 0.2, seed)
        sequence = bytes(
            base if base == mutant_base else code
            for base, mutant_base, code in zip(clean, mutant, ambiguous, strict=True)
        )
        assert place_sequence(sequence, reference).neighbours[0].organism == "Chelonia mydas"
