"""Builders of small valid and invalid input files."""

import gzip
import io
import random
import zipfile

import openpyxl
from hypothesis import strategies as st

from placer.io.lineages import parse_annotation, split_lineage
from placer.io.tables import normalize_heading, read_table
from placer.sequence.records import Genome, Label
from placer.taxonomy.assign import assign_labels
from placer.taxonomy.join import join_column

HUMAN_LINEAGE = "Eukaryota; Metazoa; Chordata; Mammalia; Primates; Hominidae; Homo."

syntax_fragments = st.sampled_from(
    [b"", b">", b";", b"\n", b"\r", b"//", b"\nLOCUS ", b"\nID   ", b"\xff", b"\0", b'"', b"\t"]
)
edit_lists = st.lists(
    st.tuples(st.integers(0, 2000), st.integers(0, 80), syntax_fragments), max_size=5
)


def apply_edits(text, edits):
    """Return ``text`` as bytes, after each (offset, length, replacement) in ``edits``."""
    data = text.encode()
    for offset, length, fragment in edits:
        offset %= len(data) + 1
        data = data[:offset] + fragment + data[offset + length :]
    return data


def make_dna(length, seed=0):
    return "".join(random.Random(seed).choices("ACGT", k=length))


def wrap_text(text, width):
    return [text[start : start + width] for start in range(0, len(text), width)]


def format_fasta(header, sequence, width=60):
    return "\n".join([f">{header}", *wrap_text(sequence, width), ""])


def format_genbank(
    id, sequence, organism="Homo sapiens", lineage=HUMAN_LINEAGE, taxid=9606, has_sequence=True
):
    """Return a GenBank record. Without ``has_sequence``, a CONTIG line replaces the sequence."""
    name = id.partition(".")[0]
    rows = [
        f"{60 * row + 1:>9} {' '.join(wrap_text(line.lower(), 10))}\n"
        for row, line in enumerate(wrap_text(sequence, 60))
    ]
    body = (
        f"ORIGIN      \n{''.join(rows)}" if has_sequence else "CONTIG      join(AB000001.1:1..90)\n"
    )
    return f"""\
LOCUS       {name:<16}{len(sequence):>12} bp    DNA     circular PRI 03-APR-2023
DEFINITION  {organism} mitochondrion, complete genome.
ACCESSION   {name}
VERSION     {id}
KEYWORDS    .
SOURCE      mitochondrion {organism}
  ORGANISM  {organism}
            {lineage}
FEATURES             Location/Qualifiers
     source          1..{len(sequence)}
                     /organism="{organism}"
                     /db_xref="taxon:{taxid}"
     gene            <1..>30
{body}//
"""


def format_embl(id, sequence):
    name, _, version = id.partition(".")
    rows = [
        f"     {' '.join(wrap_text(line.lower(), 10)):<65}{60 * row + len(line):>10}\n"
        for row, line in enumerate(wrap_text(sequence, 60))
    ]
    return f"""\
ID   {name}; SV {version}; circular; genomic DNA; STD; HUM; {len(sequence)} BP.
XX
AC   {name};
XX
OS   Homo sapiens (human)
OC   Eukaryota; Metazoa; Chordata; Mammalia;
OC   Primates; Hominidae; Homo.
OG   Mitochondrion
XX
FH   Key             Location/Qualifiers
FT   source          1..{len(sequence)}
FT                   /db_xref="taxon:9606"
XX
SQ   Sequence {len(sequence)} BP;
{"".join(rows)}//
"""


def make_zip(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def make_workbook(sheets, outlier_cell=None, merged_range=None):
    """Return .xlsx bytes for ``sheets``, a mapping of names to rows.

    ``outlier_cell`` is filled and ``merged_range`` is merged in the last sheet; both use A1
    notation.
    """
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    if outlier_cell:
        sheet[outlier_cell] = "x"
    if merged_range:
        sheet.merge_cells(merged_range)
    book.save(data := io.BytesIO())
    return data.getvalue()


def parse_lineage(text):
    return parse_annotation(split_lineage(text)).lineage


def read_labels(table, ids, organisms):
    """Return the labels that the file ``table`` assigns to records with ``ids`` and
    ``organisms``.
    """
    genomes = [Genome(id, b"", organism) for id, organism in zip(ids, organisms, strict=True)]
    return [Label(genome.organism, genome.lineage) for genome in assign_labels(genomes, table)]


_COMPRESSED_FASTA = gzip.compress(format_fasta("a", make_dna(9000)).encode(), mtime=0)

INVALID_FILES = {
    "empty.fasta": (b"", "is empty"),
    "blank.fasta": (b"\n  \n", "is empty"),
    "header_only.fasta": (b">a\n", "record is empty"),
    "gaps_only.fasta": (b">a\n-----\n", "record is empty"),
    "all_n.fasta": (b">a\n" + b"N" * 500, "all N"),
    "protein.fasta": (b">a\nMFADRWLFSTNHKDIGTLYLLFGAWAGVLGTALSLLIRAELGQPG*\n", "protein"),
    "invalid_character.fasta": (
        b">a\nACGT\nAC%GT\n",
        "line 3: '%' is not an IUPAC nucleotide code",
    ),
    "no_headers.fasta": (f"{make_dna(200)}\n{make_dna(200, 1)}".encode(), "'>name'"),
    "reads.fastq": (b"@r1\nACGT\n+\n>III\n@r2\nACGT\n+\nIIII\n", "raw reads"),
    "aligned.sam": (b"@HD\tVN:1.6\n", "aligned reads"),
    "word.docx": (make_zip({"word/document.xml": ""}), "Word document"),
    "old_word.doc": (bytes.fromhex("d0cf11e0a1b11ae1") + bytes(500), "Word"),
    "textedit.fasta": (b"{\\rtf1\\ansi\n>a\\\nACGT}", "rich-text"),
    "page.fasta": (b"<!DOCTYPE html>\n<pre>\n>a\nACGT\n</pre>", "HTML"),
    "archive.zip": (make_zip({"a.fasta": ">a\nACGT"})[:-30], "truncated or damaged"),
    "truncated.fasta.gz": (_COMPRESSED_FASTA[:1000], "truncated or damaged"),
    "flipped.fasta.gz": (
        _COMPRESSED_FASTA[:900] + bytes(8) + _COMPRESSED_FASTA[908:],
        "truncated or damaged",
    ),
    "cut_short.nex": (b"#NEXUS\nbegin data;\nmatrix\na ACGT", "NEXUS file cannot be read"),
    "contig_only.gb": (
        format_genbank("AB000002.1", make_dna(90), has_sequence=False).encode(),
        "CONTIG",
    ),
    "cut_short.gb": (format_genbank("AB000002.1", make_dna(600)).encode()[:-200], "truncated"),
}


def read_column(table, column, ids):
    """Return the cell of ``column`` for each of ``ids`` in the file ``table``."""
    return join_column(read_table(table, [normalize_heading(column)]), column, ids)[0]
