import bz2
import gzip
import io
import lzma
import subprocess
import sys
from compression import zstd

import pytest

from placer.io.sequences import genome_from_text, read_genomes
from placer.sequence.records import Genome, Unusable
from tests.io.samples import (
    INVALID_FILES,
    format_embl,
    format_fasta,
    format_genbank,
    make_dna,
    wrap_text,
)

SEQUENCE_A, SEQUENCE_B = make_dna(200, 1), make_dna(150, 2)
FIRST_FASTA, SECOND_FASTA = (
    format_fasta("AB000001.1 Homo sapiens", SEQUENCE_A),
    format_fasta("AB000002.1 Homo sapiens", SEQUENCE_B),
)
PLAIN_FASTA = FIRST_FASTA + SECOND_FASTA
GENBANK = format_genbank("AB000001.1", SEQUENCE_A) + format_genbank("AB000002.1", SEQUENCE_B)
EXPECTED = [
    ("AB000001.1", "Homo sapiens", SEQUENCE_A.encode()),
    ("AB000002.1", "Homo sapiens", SEQUENCE_B.encode()),
]


def summarize_items(items):
    return [
        (item.id, item.organism, item.sequence) if isinstance(item, Genome) else item.reason
        for item in items
    ]


def format_transformed_fasta(transform):
    return (
        f">AB000001.1 Homo sapiens\n{transform(SEQUENCE_A)}\n"
        f">AB000002.1 Homo sapiens\n{transform(SEQUENCE_B)}\n"
    )


EQUIVALENT_INPUTS = {
    "plain": PLAIN_FASTA,
    "genbank": GENBANK,
    "embl": format_embl("AB000001.1", SEQUENCE_A) + format_embl("AB000002.1", SEQUENCE_B),
    "genbank then fasta": format_genbank("AB000001.1", SEQUENCE_A) + SECOND_FASTA,
    "gzip": gzip.compress(PLAIN_FASTA.encode()),
    "gzip members": gzip.compress(PLAIN_FASTA[:99].encode())
    + gzip.compress(PLAIN_FASTA[99:].encode()),
    "bzip2": bz2.compress(PLAIN_FASTA.encode()),
    "xz": lzma.compress(GENBANK.encode()),
    "zstd": zstd.compress(PLAIN_FASTA.encode()),
    "byte-order mark": f"\ufeff{PLAIN_FASTA}",
    "crlf": PLAIN_FASTA.replace("\n", "\r\n"),
    "cr": PLAIN_FASTA.replace("\n", "\r"),
    "genbank crlf": GENBANK.replace("\n", "\r\n"),
    "blank lines": "\n \n" + PLAIN_FASTA.replace("\n", "\n\n"),
    "genbank blank lines": "\n" + GENBANK.replace("\n", "\n\n"),
    "comments": "; made by hand\n" + PLAIN_FASTA.replace("\n", "\n; a cat\n"),
    "comments with arrows": "; a > b\n" + PLAIN_FASTA.replace("\n", "\n; 5'->3', length > 9\n"),
    "comment naming a change": PLAIN_FASTA.replace("sapiens\n", "sapiens\n;m.3243A>G\n"),
    "no final newline": PLAIN_FASTA.rstrip(),
    "one base per line": format_transformed_fasta("\n".join),
    "lower case": format_transformed_fasta(str.lower),
    "rna": format_transformed_fasta(lambda s: s.replace("T", "U")),
    "gaps": format_transformed_fasta(lambda s: "--".join(wrap_text(s, 7)) + "..."),
    "numbers": format_transformed_fasta(lambda s: "  1 " + " 11\t".join(wrap_text(s, 10))),
    "no-break spaces": format_transformed_fasta(lambda s: "\u00a0".join(wrap_text(s, 10))),
    "space after the arrow": PLAIN_FASTA.replace(">", "> "),
    "cat without newline": FIRST_FASTA.rstrip() + SECOND_FASTA,
    "cat with BOM": f"{FIRST_FASTA}\ufeff{SECOND_FASTA}",
    "cat with both": f"{FIRST_FASTA.rstrip()}\ufeff{SECOND_FASTA}",
    "cat with BOM and comment": f"{FIRST_FASTA}\ufeff; second\n{SECOND_FASTA}",
    "cat of genbank": GENBANK.replace("//\nLOCUS", "//LOCUS"),
    "cat of genbank with BOM": GENBANK.replace("LOCUS", "\ufeffLOCUS"),
    "genbank without slashes": GENBANK.replace("//\n", ""),
    "contig and sequence": GENBANK.replace("ORIGIN", "CONTIG      join(X1.1:1..9)\nORIGIN"),
    "malformed locus": GENBANK.replace("AB000001                 200 bp", "NODE_1_cov_9.5200bp"),
    "malformed location": GENBANK.replace("<1..>30", "join(9..,complement(-4"),
}


@pytest.mark.parametrize("name", ["in.fasta", "in.gz", "in"])
@pytest.mark.parametrize("variant", EQUIVALENT_INPUTS)
def test_same_result_as_plain_fasta(read, variant, name):
    assert summarize_items(read(EQUIVALENT_INPUTS[variant], name)) == EXPECTED


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_standard_input_is_read_and_left_open(monkeypatch, compress):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(compress(PLAIN_FASTA.encode()))))
    assert summarize_items(read_genomes(["-"])) == EXPECTED
    assert not sys.stdin.closed


def test_ambiguity_codes_keep_their_positions(read):
    assert read(">a\nacNn?xRyswkmbdhvGT")[0].sequence == b"ACNNNNRYSWKMBDHVGT"


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (f"{FIRST_FASTA}; the end{SECOND_FASTA}", 6),
        (FIRST_FASTA + format_genbank("AB000002.1", SEQUENCE_B), 6),
        (GENBANK[:300] + format_genbank("AB000002.1", SEQUENCE_B), 8),
        (f"{FIRST_FASTA}NC_2 lost its arrow\n{SEQUENCE_B}", 6),
    ],
)
def test_records_without_a_separator_are_never_merged(read, text, line):
    first = read(text)[0]
    assert isinstance(first, Unusable)
    assert f"in.fasta, line {line}: " in first.reason


def test_repeated_ids_have_distinct_sources_and_positions(save):
    files = [
        save(format_fasta("contig_1", SEQUENCE_A) * 2, "a.fa"),
        save(format_fasta("contig_1", SEQUENCE_B), "b.fa"),
    ]
    locations = [(genome.id, genome.source[-4:], genome.position) for genome in read_genomes(files)]
    assert locations == [("contig_1", "a.fa", 1), ("contig_1", "a.fa", 2), ("contig_1", "b.fa", 1)]


def test_special_characters_in_a_header_are_preserved(read):
    name = "Müller × a>b\t\"q\" 'r' <script>alert(1)</script>; x"
    assert summarize_items(read(format_fasta(f"=1+1 {name}", SEQUENCE_A))) == [
        ("=1+1", name, SEQUENCE_A.encode())
    ]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-16-be"])
def test_non_utf8_encodings_are_decoded(read, encoding):
    assert summarize_items(read(format_fasta("a Müller", SEQUENCE_A).encode(encoding))) == [
        ("a", "Müller", SEQUENCE_A.encode())
    ]


def test_nameless_records_take_the_file_name(read):
    assert [g.id for g in read(format_fasta("", SEQUENCE_A) * 2, "bird.fa.gz")] == [
        "bird",
        "bird_2",
    ]


@pytest.mark.parametrize("format_record", [format_genbank, format_embl])
def test_flat_files_provide_lineage_and_taxid(read, format_record):
    (genome,) = read(format_record("AB000001.1", SEQUENCE_A))
    assert genome.taxid == 9606
    assert genome.lineage[0] == (None, "Eukaryota")
    assert genome.lineage[-3:] == (
        (None, "Hominidae"),
        ("genus", "Homo"),
        ("species", "Homo sapiens"),
    )


def test_wrapped_organism_name_is_joined(read):
    (genome,) = read(
        format_genbank("AB000001.1", SEQUENCE_A, "Homo sapiens x Pan\n            troglodytes")
    )
    assert genome.organism == "Homo sapiens x Pan troglodytes"
    assert (genome.lineage[0].name, genome.lineage[-1].name) == ("Eukaryota", "Homo")


def test_record_without_accession_uses_the_locus_name(read):
    text = (
        "LOCUS       bird7 200 bp\nACCESSION   unknown\nVERSION\n  ORGANISM  .\n"
        f"ORIGIN\n{SEQUENCE_A}\n//"
    )
    assert summarize_items(read(text)) == [("bird7", "", SEQUENCE_A.encode())]


def test_declared_length_mismatch_is_noted(read):
    (genome,) = read(format_genbank("AB000001.1", SEQUENCE_A).replace("200 bp", "260 bp"))
    assert genome.notes == ("The record declares 260 bases but contains 200.",)


@pytest.mark.parametrize("per_file", [False, True])
@pytest.mark.parametrize("name", INVALID_FILES)
def test_invalid_file_gives_one_error_reason(read, name, per_file):
    content, cause = INVALID_FILES[name]
    (item,) = read(content, name, per_file=per_file)
    assert name in item.reason
    assert cause in item.reason


@pytest.mark.parametrize("compress", [bz2.compress, lzma.compress])
def test_corrupt_bzip2_and_xz_are_reported(read, compress):
    compressed = compress(PLAIN_FASTA.encode())
    for corrupt in (compressed[:-20], compressed[:40] + bytes(9) + compressed[49:]):
        assert "truncated or damaged" in read(corrupt)[0].reason


@pytest.mark.parametrize("name", ["header_only", "all_n", "protein", "invalid_character"])
def test_records_after_an_invalid_record_are_read(read, name):
    first, invalid, last = read(
        FIRST_FASTA.encode() + INVALID_FILES[f"{name}.fasta"][0] + SECOND_FASTA.encode()
    )
    assert summarize_items([first, last]) == EXPECTED
    assert (type(invalid), invalid.id, invalid.position) == (Unusable, "a", 2)


def test_truncated_archive_keeps_only_whole_records(read):
    sequences = [make_dna(20_000, seed) for seed in range(40)]
    compressed = gzip.compress(
        "".join(format_fasta(n, s) for n, s in enumerate(sequences)).encode(), 1
    )
    *genomes, failure = read(compressed[:-20_000])
    assert genomes
    assert [g.sequence.decode() for g in genomes] == sequences[: len(genomes)]
    assert f"Nothing after record {len(genomes)} was read" in failure.reason


def test_per_file_joins_contigs(read):
    text = (
        format_fasta("c1 Aus bus chr 1", SEQUENCE_A)
        + format_fasta("c2", "NNN")
        + format_fasta("c3 Aus bus plasmid", SEQUENCE_B)
    )
    (genome,) = read(text, "moss.v2.fasta.gz", per_file=True)
    assert summarize_items([genome]) == [
        ("moss.v2", "Aus bus", f"{SEQUENCE_A}|{SEQUENCE_B}".encode())
    ]
    assert genome.contigs == ("c1", "c3")
    assert "Dropped 1" in genome.notes[0]


def test_per_file_rejects_a_genome_with_an_invalid_contig(read):
    assert "line 7" in read(FIRST_FASTA + ">c2\nAC#GT", per_file=True)[0].reason


def test_directory_of_500_files_gives_500_items(tmp_path):
    for index in range(480):
        (tmp_path / f"{index}.fasta").write_text(format_fasta("contig_1", SEQUENCE_A))
    for name, (content, _) in INVALID_FILES.items():
        (tmp_path / name).write_bytes(content)
    items = list(read_genomes([tmp_path]))
    assert len(items) == len({item.source for item in items}) == 500
    assert sum(isinstance(item, Unusable) for item in items) == 20


def test_subdirectories_are_read_and_auxiliary_files_are_skipped(tmp_path, caplog):
    caplog.set_level("INFO")
    for name in ("s2/contigs.fa", "s1/contigs.fa", ".git/x", "s1/._contigs.fa", "odd.log"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(FIRST_FASTA)
    (tmp_path / "taxonomy.tsv").write_text("id\tgenus\n")
    (tmp_path / "s1" / "loop").symlink_to(tmp_path)
    (tmp_path / "t.fa").symlink_to(tmp_path / "gone")
    items = list(read_genomes(tmp_path, per_file=True))
    assert [item.id for item in items] == ["odd.log", "s1/contigs", "s2/contigs", "t.fa"]
    assert "not a readable file" in items[-1].reason
    assert "taxonomy.tsv" in caplog.text


def test_missing_file_and_empty_directory_are_reported(tmp_path, save):
    missing, empty, *rest = read_genomes([tmp_path / "no.fa", tmp_path, save(PLAIN_FASTA)])
    assert "no.fa: cannot be opened" in missing.reason
    assert "contains no sequence files" in empty.reason
    assert summarize_items(rest) == EXPECTED


@pytest.mark.parametrize(
    "text",
    [
        SEQUENCE_A,
        SEQUENCE_A.lower().encode(),
        f"\ufeff{FIRST_FASTA}",
        format_genbank("X1.1", SEQUENCE_A),
    ],
)
def test_genome_from_text(text):
    genome = genome_from_text("mine", text)
    assert (genome.id, genome.sequence) == ("mine", SEQUENCE_A.encode())


def test_genome_from_unusable_text():
    assert "empty" in genome_from_text("mine", "").reason


def test_reading_does_not_import_biopython_numpy_or_calamine(save):
    code = (
        "import sys, placer.io.sequences as s, placer.taxonomy.assign;"
        "assert len(list(s.read_genomes(sys.argv[1]))) == 2;"
        "assert not {'Bio', 'numpy', 'python_calamine'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, save(PLAIN_FASTA)], check=True)


def test_real_genbank_records_agree_with_biopython(shared_data):
    from Bio import SeqIO

    path = shared_data / "genbank_records.gb.gz"
    with gzip.open(path, "rt") as stream:
        records = list(SeqIO.parse(stream, "genbank"))
    genomes = list(read_genomes([path]))
    assert summarize_items(genomes) == [
        (parsed.id, parsed.annotations["organism"], bytes(parsed.seq)) for parsed in records
    ]
    for genome, record in zip(genomes, records, strict=True):
        assert {taxon.name for taxon in genome.lineage} >= set(record.annotations["taxonomy"][:4])
