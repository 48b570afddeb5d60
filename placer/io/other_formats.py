"""Parse alignments, traces, assembly graphs and FASTQ in memory, mostly with Biopython."""

import io
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from placer.errors import InputError
from placer.io import limits
from placer.io.fasta import FastaRecord
from placer.io.files import decode_stream, peek_text
from placer.io.headers import is_read_name, parse_header
from placer.io.trace_records import TraceRecord

NamedSequences = list[tuple[str, str]]
"""(name, unvalidated sequence) pairs."""

RAW_READS_MESSAGE = "this is a file of raw reads. Pass it to 'placer skim', or assemble it first."


def read_other_format(stream: io.BufferedReader) -> Iterator[FastaRecord | TraceRecord] | None:
    """Return the records of ``stream`` if it has one of this module's formats, else None."""
    if stream.peek().startswith(b"ABIF"):
        from placer.io.abif import parse_abif

        return iter([_parse_content("AB1", parse_abif, stream.read(limits.MAX_RECORD_BYTES + 1))])
    if stream.peek().startswith(_SNAPGENE_SIGNATURE):
        content = stream.read(limits.MAX_RECORD_BYTES + 1)
        return _parse_records("SnapGene", partial(_parse_with_biopython, "snapgene"), content)
    text = peek_text(stream).lstrip()
    for pattern, format_name, parse in _TEXT_FORMATS:
        if re.match(pattern, text):
            return _parse_records(
                format_name, parse, decode_stream(stream).read(limits.MAX_RECORD_BYTES + 1).lstrip()
            )
    return None


def _parse_content[T](format_name: str, parse: Callable[[Any], T], content: str | bytes) -> T:
    """Return ``parse(content)``. Raise InputError if ``content`` is oversized or malformed."""
    line_count = content.count("\n") if isinstance(content, str) else 0
    if len(content) > limits.MAX_RECORD_BYTES or line_count > limits.MAX_ALIGNMENT_LINES:
        raise (
            InputError(RAW_READS_MESSAGE)
            if format_name == "FASTQ"
            else _make_size_error(format_name)
        )
    try:
        with warnings.catch_warnings(action="ignore"):
            if not (parsed := parse(content)):
                raise ValueError("it contains no sequence")
    except InputError:
        raise
    except Exception as error:  # Biopython's parsers fail with errors of every type
        raise InputError(
            f"this {format_name} file cannot be read ({str(error)[:200] or 'it is damaged'}). "
            "Export it again, or as FASTA."
        ) from error
    return parsed


def _parse_records(
    format_name: str, parse: Callable[[Any], NamedSequences], content: str | bytes
) -> Iterator[FastaRecord]:
    """Yield the records of ``parse(content)``, which is checked as by ``_parse_content``."""
    sequences = _parse_content(format_name, parse, content)
    first_body = sequences[0][1].encode()
    for name, sequence in sequences:
        header = parse_header(name.strip()[: limits.MAX_HEADER_BYTES])
        yield FastaRecord(0, header, sequence.encode(), first_body)


def _make_size_error(format_name: str) -> InputError:
    return InputError(
        f"the file exceeds the limit for {format_name}: {limits.MAX_RECORD_BYTES // 10**6} MB, "
        f"{limits.MAX_ALIGNMENT_LINES:,} lines, and in NEXUS "
        f"{limits.MAX_NEXUS_SEQUENCES:,} sequences. Export it as FASTA."
    )


def _parse_with_biopython(format: str, content: str | bytes) -> NamedSequences:
    from Bio import SeqIO

    stream = io.StringIO(content) if isinstance(content, str) else io.BytesIO(content)
    return [
        (record.id.removeprefix("<unknown id>"), str(record.seq) if record.seq.defined else "")
        for record in SeqIO.parse(stream, format)
    ]


def _parse_gfa(text: str) -> NamedSequences:
    """Return the segments of the GFA ``text``. A single segment with a numeric name is unnamed."""
    format = "gfa2" if re.match(r"H\t.*VN:Z:2", text) else "gfa1"
    sequences = _parse_with_biopython(format, "\n".join(re.findall(r"(?m)^S\t.*", text)))
    return (
        [("", sequences[0][1])] if len(sequences) == 1 and sequences[0][0].isdigit() else sequences
    )


def _parse_nexus(text: str) -> NamedSequences:
    """Return the sequences of the NEXUS ``text``, ignoring all blocks after the matrix."""
    if any(
        int(taxon_count) > limits.MAX_NEXUS_SEQUENCES
        for taxon_count in re.findall(r"(?i)ntax\s*=\s*(\d{1,12})", text)
    ):
        raise _make_size_error("NEXUS")
    matrix = re.search(r"(?ims)^[ \t]*matrix\b(?:[^;\[]++|\[[^\]]*+\])*+;", text)
    return _parse_with_biopython("nexus", f"{text[: matrix.end()]}\nend;\n" if matrix else text)


def _parse_phylip(text: str) -> NamedSequences:
    """Return the sequences of ``text`` in the first PHYLIP dialect that gives the declared size."""
    sequence_count, length = map(int, text.split(None, 2)[:2])
    rows = text.partition("\n")[2].lstrip("\n").replace(".", "\a")  # Biopython rejects dots
    for dialect in ("phylip-relaxed", "phylip", "phylip-sequential"):
        with suppress(ValueError):
            sequences = _parse_with_biopython(dialect, f"{sequence_count} {length}\n{rows}")
            if all(len(sequence) == length for _, sequence in sequences):
                return [
                    (name.replace("\a", "."), bases.replace("\a", ".")) for name, bases in sequences
                ]
    raise ValueError(
        f"it does not contain the declared {sequence_count} sequences of length {length}"
    )


def _parse_mega(text: str) -> NamedSequences:
    """Return the sequences of the MEGA ``text``, sequential or interleaved, ignoring commands."""
    if re.search(r"(?i)DataType\s*=\s*Distance", text):
        raise ValueError("it contains distances, not sequences")
    segments_by_name: dict[str, list[str]] = {}
    for block in re.sub(r"\[[^\[\]]*+\]|![^;!]*+;|\"[^\"\n]*+\"", "", text).split("\n#")[1:]:
        name, *sequence = block.split()
        segments_by_name.setdefault(re.sub(r"_?\{.*", "", name), []).extend(sequence)
    sequences = [(name, "".join(sequence)) for name, sequence in segments_by_name.items()]
    if len({len(sequence) for _, sequence in sequences}) > 1:
        raise ValueError("its sequences differ in length, or a name is repeated")
    return sequences


def _parse_fastq(text: str) -> NamedSequences:
    """Return the consensus sequences of the FASTQ ``text``. Raise InputError for raw reads.

    Unlike dnaio, Biopython parses the wrapped lines that vcf2fq writes.
    """
    from Bio.SeqIO.QualityIO import FastqGeneralIterator

    if text.count("\n+") > limits.MAX_FASTQ_RECORDS:
        raise InputError(RAW_READS_MESSAGE)
    sequences = [(name, sequence) for name, sequence, _ in FastqGeneralIterator(io.StringIO(text))]
    are_all_short = all(len(sequence) < limits.MAX_SHORT_READ_BASES for _, sequence in sequences)
    if len(sequences) > 1 and (are_all_short or all(is_read_name(name) for name, _ in sequences)):
        raise InputError(RAW_READS_MESSAGE)
    return sequences


_SNAPGENE_SIGNATURE = b"\t\0\0\0\x0eSnapGene"
_TEXT_FORMATS: list[tuple[str, str, Callable[[Any], NamedSequences]]] = [
    (r"@(?!(HD|SQ|PG|RG)\t)", "FASTQ", _parse_fastq),
    (r"(?i)#nexus", "NEXUS", _parse_nexus),
    (r"(?i)#mega", "MEGA", _parse_mega),
    (r"# STOCKHOLM", "Stockholm", partial(_parse_with_biopython, "stockholm")),
    (r"CLUSTAL|MUSCLE \(", "Clustal", partial(_parse_with_biopython, "clustal")),
    (r"\d{1,9}[ \t]+\d{1,9}[ \tA-Z]{0,6}\n", "PHYLIP", _parse_phylip),
    (r"(#.*\n)*+(H\t\w\w:|S\t\S+\t(\d+\t)?[A-Za-z*]+\s)", "GFA", _parse_gfa),
]
