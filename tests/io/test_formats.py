"""Read alignments, tables of sequences, archives and assembler output directories."""

import gzip
import io
from pathlib import Path

import pytest
from Bio import AlignIO
from hypothesis import given, settings
from hypothesis import strategies as st

from placer.io.sequences import read_genomes
from placer.sequence.records import Genome, Unusable
from tests.io.samples import (
    apply_edits,
    edit_lists,
    format_fasta,
    format_genbank,
    make_dna,
    make_workbook,
    make_zip,
    wrap_text,
)

SEQUENCE_A = make_dna(130, 1)
SEQUENCE_B = (
    SEQUENCE_A[:30]
    + "".join("C" if base == "A" else "A" for base in SEQUENCE_A[30:40])
    + SEQUENCE_A[43:]
)
ALIGNED_ROWS = {"AB1.1": SEQUENCE_A, "second": SEQUENCE_B[:40] + "---" + SEQUENCE_B[40:]}
IDENTITY_DOT_ROW = "".join(
    "." if a == b else b for a, b in zip(*ALIGNED_ROWS.values(), strict=True)
)
ALIGNED_FASTA = "".join(format_fasta(*row) for row in ALIGNED_ROWS.items())
EXPECTED = [("AB1.1", SEQUENCE_A), ("second", SEQUENCE_B)]


def format_alignment(format):
    text = io.StringIO()
    AlignIO.convert(io.StringIO(ALIGNED_FASTA), "fasta", text, format, "DNA")
    return text.getvalue()


def format_interleaved_blocks(prefix, rows):
    blocks = zip(*(wrap_text(row, 50) for row in rows), strict=True)
    return "\n".join(f"{prefix}AB1.1 {a}\n{prefix}second {b}\n" for a, b in blocks)


FORMATS = {
    name: format_alignment(name)
    for name in ("nexus", "clustal", "stockholm", "phylip", "phylip-relaxed", "phylip-sequential")
} | {
    "fasta with dots": format_fasta("AB1.1", SEQUENCE_A) + format_fasta("second", IDENTITY_DOT_ROW),
    "dots as gaps": ALIGNED_FASTA.replace("-", "."),
    "phylip with dots": f" 2 130\nAB1.1 {SEQUENCE_A}\nsecond {IDENTITY_DOT_ROW}\n",
    "nexus with dots": "#nexus\n[by hand; twice]\nbegin taxa; dimensions ntax=2; taxlabels AB1.1 "
    "second; end;\nbegin characters; dimensions nchar=130;\nformat datatype=dna gap=- matchchar=. "
    f"interleave;\nmatrix\n{format_interleaved_blocks('', [SEQUENCE_A, IDENTITY_DOT_ROW])};"
    "\nend;\nbegin sets; charset a=1-9999999999;end;",
    "mega": "#MEGA\n!Title a\n b;\n!Format identical=.;\n[ 1 ]\n"
    f"{format_interleaved_blocks('#', [SEQUENCE_A, IDENTITY_DOT_ROW])}",
    "old mega": f"#mega\nTITLE: two\n\n#AB1.1_{{birds}}\n{SEQUENCE_A}\n"
    f"#second\n{ALIGNED_ROWS['second']}\n",
    "gfa": f"H\tVN:Z:1.0\nS\tAB1.1\t{SEQUENCE_A}\tLN:i:130\n"
    f"S\tsecond\t{SEQUENCE_B}\nL\tAB1.1\t+\tsecond\t+\t0M\n",
    "gfa 2": f"H\tVN:Z:2.0\nS\tAB1.1\t130\t{SEQUENCE_A}\nS\tsecond\t127\t{SEQUENCE_B}\n",
    "table": f"Table 1\n\ncount;Sequence;ASV id\n7;{SEQUENCE_A};AB1.1\n"
    f"8;{SEQUENCE_B.lower()};second\n",
    "table with other headings": f"clone,insert\nAB1.1,{SEQUENCE_A}\nsecond,{SEQUENCE_B}\n",
    "table with a sample column": f"sample,asv,sequence\npond,AB1.1,{SEQUENCE_A}\n"
    f"pond,second,{SEQUENCE_B}\n",
    "table without a header": f"AB1.1\t{SEQUENCE_A}\nsecond\t{SEQUENCE_B}\n",
    "R's table": f'"seq" "n"\n"AB1.1" "{SEQUENCE_A}" 7\n"second" "{SEQUENCE_B}" 8\n',
}


def summarize_items(items):
    return [
        (genome.id, genome.sequence.decode()) if isinstance(genome, Genome) else genome.reason
        for genome in items
    ]


@pytest.mark.parametrize("format", FORMATS)
def test_same_result_as_plain_fasta(read, format):
    text = FORMATS[format]
    assert summarize_items(read(text)) == EXPECTED
    assert (
        summarize_items(read(gzip.compress(text.replace("\n", "\r\n").encode("utf-16"))))
        == EXPECTED
    )


@settings(max_examples=400)
@given(st.sampled_from(list(FORMATS.values())), edit_lists)
def test_corrupt_input_gives_genomes_or_error_reasons(read, text, edits):
    items = read(apply_edits(text, edits))
    assert items
    assert all(
        set(genome.sequence) <= set(b"ACGTRYKMSWBDHVN")
        for genome in items
        if isinstance(genome, Genome)
    )


def test_workbook_of_sequences_is_read(read):
    sheets = {"notes": [["by me"]], "data": [["id", "genus", "sequence"], [7, "Sula", SEQUENCE_A]]}
    (genome,) = read(make_workbook(sheets))
    assert (genome.id, genome.lineage, genome.sequence.decode()) == (
        "7",
        (("genus", "Sula"),),
        SEQUENCE_A,
    )


def test_dada2_tables_are_read(read):
    assert summarize_items(read(f'"","{SEQUENCE_A}","{SEQUENCE_B}"\n"pond",7,0\n')) == [
        ("ASV1", SEQUENCE_A),
        ("ASV2", SEQUENCE_B),
    ]
    (genome,) = read(f'"","Class","Genus"\n"{SEQUENCE_A}","Aves",NA\n', "taxa.csv")
    assert (genome.id[:5], genome.lineage) == ("Aves_", (("class", "Aves"),))


def test_crabs_rows_before_the_first_with_a_domain_are_kept(read):
    rows = [
        f"{id}\t7\t{domain}" + "\tNA" * 6 + f"\t{SEQUENCE_A}"
        for id, domain in (("a", "NA"), ("b", "Archaea"))
    ]
    assert summarize_items(read("\n".join(rows))) == [("a", SEQUENCE_A), ("b", SEQUENCE_A)]


def test_row_without_a_sequence_does_not_affect_other_rows(read):
    first, blank = read(f"id,sequence\na,{SEQUENCE_A}\nb,NA\n")
    assert (first.id, blank.id, blank.unreadable) == ("a", "b", False)
    assert "line 3" in blank.reason


@pytest.mark.parametrize(
    "text", [SEQUENCE_A, "\n".join(wrap_text(SEQUENCE_A.lower(), 60)) + "\n\n"]
)
def test_a_bare_sequence_is_named_after_its_file(read, text):
    assert summarize_items(read(text, "bird.seq")) == [("bird", SEQUENCE_A)]


def test_fastq_consensus_is_read_and_raw_reads_are_rejected(read):
    def format_fastq(names, sequence):
        lines = "\n".join(wrap_text(sequence, 60))
        return "".join(f"@{name}\n{lines}\n+\n{'I' * len(sequence)}\n" for name in names)

    assert summarize_items(read(format_fastq("ab", SEQUENCE_A * 5))) == [
        ("a", SEQUENCE_A * 5),
        ("b", SEQUENCE_A * 5),
    ]
    for text in (
        format_fastq("ab", SEQUENCE_A),
        format_fastq(range(500), SEQUENCE_A * 5),
        format_fastq(["m/1/ccs", "m/2/ccs"], SEQUENCE_A * 99),
    ):
        (item,) = read(text)
        assert "placer skim" in item.reason


def test_many_short_barcodes_are_not_classified_as_reads(read, monkeypatch):
    monkeypatch.setattr("placer.io.limits.MAX_CONSECUTIVE_READS", 5)
    assert len(read("".join(format_fasta(f"ASV{index}", SEQUENCE_A) for index in range(9)))) == 9
    assert (
        "skim"
        in read("".join(format_fasta(f"SRR7.{index}", SEQUENCE_A) for index in range(9)))[-1].reason
    )


def test_unreadable_file_is_distinguished_from_invalid_record(read, tmp_path):
    assert [item.unreadable for item in read(">a\nNNN\n>b\nEFIL")] == [False, False]
    unreadable_items = [
        *read(""),
        *read("some notes"),
        *read(b"%PDF-"),
        *read_genomes(tmp_path / "typo"),
    ]
    assert [item.unreadable for item in unreadable_items] == [True] * 4


GENOME_FASTA, EXTRA_FASTA = (
    format_fasta("contig", SEQUENCE_A),
    format_fasta("junk", SEQUENCE_B) * 3,
)
READS, GENBANK = "@r1\nACGT\n+\nIIII\n" * 2, format_genbank("x_draft", SEQUENCE_A)
ASSEMBLER_RUNS = {
    # the result first
    "GetOrganelle": {
        "animal_mt.K115.complete.graph1.1.path_sequence.fasta": GENOME_FASTA,
        "animal_mt.K115.complete.graph1.2.path_sequence.fasta": EXTRA_FASTA,
        "get_org.log.txt": "done",
        "extended_1_paired.fq": READS,
        "extended_spades/K115/final_contigs.fasta": EXTRA_FASTA,
        "seed/animal_mt.initial.fq": READS,
    },
    "MitoFinder": {
        "x_MitoFinder_megahit_mitfi_Final_Results/x_mtDNA_contig.fasta": GENOME_FASTA,
        "x_MitoFinder_megahit_mitfi_Final_Results/x_mtDNA_contig.gb": GENBANK,
        "x_MitoFinder_megahit_mitfi_Final_Results/x_mtDNA_contig_genes_NT.fasta": EXTRA_FASTA,
        "x_MitoFinder_megahit_mitfi_Final_Results/x.infos": "Length: 130",
        "x_megahit/x_megahit.contigs.fa": EXTRA_FASTA,
        "x_link_megahit.scafSeq": EXTRA_FASTA,
        "x_tmp/ref_COX1_database.fasta": EXTRA_FASTA,
        "x_MitoFinder.log": "done",
    },
    "MitoZ": {
        "x.result/x.x.megahit.mitogenome.fa.result/x_x.mitogenome.fa_mitoscaf.fa.gbf": GENBANK,
        "x.result/x.megahit.result/x.megahit.mitogenome.fa": EXTRA_FASTA,
        "x.result/x.megahit.result/x.low_abundance.fasta": EXTRA_FASTA,
        "mt_assembly/megahit/x.megahit.result/x.megahit.mitogenome.fa": EXTRA_FASTA,
        "clean_data/x_R1.fq": READS,
    },
    "MitoHiFi": {
        "final_mitogenome.fasta": GENOME_FASTA,
        "final_mitogenome.gb": GENBANK,
        "contigs_stats.tsv": "contig_id",
        "NC_000001.1.fasta": EXTRA_FASTA,
        "potential_contigs/ptg1/ptg1.mitogenome.fa": EXTRA_FASTA,
    },
    "NOVOPlasty": {
        "Circularized_assembly_1_x.fasta": GENOME_FASTA,
        "Contigs_1_x.fasta": EXTRA_FASTA,
        "contigs_tmp_x.txt": EXTRA_FASTA,
        "Seed.fasta": EXTRA_FASTA,
        "log_x.txt": "done",
        "config.txt": "Project name = x",
        "Assembled_reads_x_R1.fasta": EXTRA_FASTA,
    },
}


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(content)
    return directory


@pytest.mark.parametrize("assembler", ASSEMBLER_RUNS)
def test_assembler_directories_give_each_genome_once(tmp_path, save, caplog, assembler):
    caplog.set_level("INFO")
    run = ASSEMBLER_RUNS[assembler]
    files = {f"{sample}/{name}": run[name] for sample in ("s1", "s2") for name in run}
    files["mine.fasta"] = format_fasta("mine", SEQUENCE_A)
    result = next(iter(run)).rpartition(".")[0]
    expected = [("mine", SEQUENCE_A), (f"s1/{result}", SEQUENCE_A), (f"s2/{result}", SEQUENCE_A)]
    assert summarize_items(read_genomes(write_files(tmp_path, files))) == expected
    assert len(caplog.records) == 1
    assert summarize_items(read_genomes(tmp_path / "s1")) == [(result, SEQUENCE_A)]
    assert summarize_items(read_genomes(save(make_zip(files | {"__MACOSX/._a": "x"})))) == expected


def test_a_failed_run_is_reported(tmp_path):
    run = dict(list(ASSEMBLER_RUNS["GetOrganelle"].items())[2:])
    (item,) = read_genomes(write_files(tmp_path / "s1", run).parent)
    assert (type(item), item.id) == (Unusable, "s1")
    assert "produced no genome" in item.reason


def test_table_is_skipped_if_the_directory_has_sequence_files(tmp_path):
    assert (
        summarize_items(read_genomes(write_files(tmp_path, {"a.csv": FORMATS["table"]})))
        == EXPECTED
    )
    assert summarize_items(read_genomes(write_files(tmp_path, {"a.fa": GENOME_FASTA}))) == [
        ("contig", SEQUENCE_A)
    ]


def test_zip_members_are_named_by_path_and_may_be_compressed(save):
    archive = save(
        make_zip({"d/a.fa.gz": gzip.compress(GENOME_FASTA.encode()), "b.fa": "?"}), "in.zip"
    )
    invalid, genome = read_genomes(archive, per_file=True)
    assert (genome.id, Path(genome.source)) == ("d/a", archive / "d" / "a.fa.gz")
    assert "in.zip/b.fa, line 1" in invalid.reason


@settings(max_examples=200)
@given(st.lists(st.tuples(st.integers(4, 400), st.integers(0, 255)), min_size=1, max_size=3))
def test_corrupt_zip_gives_the_genome_or_an_error_reason(read, edits):
    data = bytearray(make_zip({"a.fa": GENOME_FASTA}))
    for offset, byte in edits:
        data[4 + offset % (len(data) - 4)] = byte
    (item,) = read(bytes(data))
    assert isinstance(item, Unusable) or item.sequence.decode() == SEQUENCE_A
