"""Parse GenBank and EMBL records. The feature table is searched only for the source."""

import re
from dataclasses import dataclass, replace

from placer.io import limits
from placer.io.iupac import BlankRecordError, RecordError, parse_dna
from placer.io.lineages import build_unranked_lineage
from placer.io.provenance import parse_provenance
from placer.io.scanner import Scanner
from placer.sequence.records import Genome

RECORD_START_PATTERN = rb"LOCUS\s|ID   "

_RECORD_END = re.compile(rb"\n(?:[ \t]{0,4}//|(?:\xef\xbb\xbf)?(?:%s|>))" % RECORD_START_PATTERN)
_TERMINATOR = re.compile(rb"\n[ \t]{0,4}//")
_SEQUENCE_START = re.compile(rb"\n(?:ORIGIN|SQ   )[^\n]*")
_CONTIG = re.compile(rb"\n(?:CONTIG|CO   )")
_EMBEDDED_RECORD_START = re.compile(rb"LOCUS  +\S+ +\d+ bp|ID   [^\s;]+; SV ")
_TAXID = re.compile(rb'/db_xref="taxon:(\d{1,9})"')
_LENGTH = re.compile(r"(?<!\S)(\d{1,12}) bp\b", re.IGNORECASE)
_PLACEHOLDER_NAME = re.compile(r"[. ]*|unknown\.?|<unknown|unspecified|xxx|none|n/a", re.IGNORECASE)
_GENERATED_ID = re.compile(r"urn\.local.*|Exported|Untitled|.*_draft")
"""Uninformative or truncated ids that Geneious, SnapGene and MitoFinder generate."""


@dataclass(frozen=True)
class FlatRecord:
    """The unvalidated text of one GenBank or EMBL record, which starts at line number ``line``."""

    line: int
    text: bytes
    is_terminated: bool
    header_text: str
    """The text before the feature table, which contains the id, organism and lineage."""

    @classmethod
    def read_next(cls, scanner: Scanner) -> FlatRecord:
        """Read the record at the cursor of ``scanner``, up to its ``//`` or the next record."""
        line = scanner.line
        text = scanner.read_until(_RECORD_END)
        is_terminated = bool(_TERMINATOR.match(scanner.peek_bytes(8)))
        if is_terminated:
            scanner.read_until(_TERMINATOR, at_end=True)
        header_bytes = (
            text[: limits.MAX_HEADER_BYTES].partition(b"\nFEATURES")[0].partition(b"\nFH ")[0]
        )
        return cls(line, text, is_terminated, header_bytes.decode(errors="replace"))

    @property
    def id(self) -> str:
        """The versioned accession, else the locus name; empty if all are placeholders."""
        if self.header_text.startswith("LOCUS"):
            names = [self._find_field(rf"{key}[ \t]+(\S+)") for key in ("VERSION", "ACCESSION")]
            names.append(self._find_field(r"LOCUS[ \t]+(?!\d+ bp)(\S+)"))
        else:
            name = self._find_field(r"ID +([^\s;]+)")
            version = self._find_field(r"ID .*?; SV (\d+)")
            names = [f"{name}.{version}" if version and _is_informative_id(name) else name]
            names.append(self._find_field(r"AC \* _?(\S+)"))
        return next(filter(_is_informative_id, names), "")

    @property
    def declared_length(self) -> int | None:
        """The sequence length in bases on the LOCUS or ID line, or None if it cannot be parsed."""
        match = _LENGTH.search(self.header_text.partition("\n")[0])
        return int(match[1]) if match else None

    def annotate_sequence(self, sequence: bytes) -> Genome:
        """Return a Genome with ``sequence`` and this record's id, labels and provenance."""
        organism, lineage_text = (
            self._parse_genbank_source()
            if self.header_text[0] == "L"
            else self._parse_embl_source()
        )
        if _PLACEHOLDER_NAME.fullmatch(organism):
            organism = ""
        taxon_names = lineage_text.rstrip(". ").split(";")[: limits.MAX_LINEAGE_NODES]
        taxid = _TAXID.search(self.text)
        return Genome(
            self.id,
            sequence,
            organism,
            build_unranked_lineage(taxon_names, organism),
            taxid=int(taxid[1]) if taxid else None,
            extra=parse_provenance(self.header_text, self.text),
        )

    def to_genome(self, id: str = "", source: str = "", position: int = 1) -> Genome:
        """Validate the record and return it as a Genome, or raise RecordError.

        A non-empty ``id`` overrides the record's. ``position`` is its 1-based number in the file
        ``source``.
        """
        if embedded_start := _EMBEDDED_RECORD_START.search(
            self.text, 1, self._find_sequence_start()
        ):
            raise RecordError(
                self._get_line_number(embedded_start.start()),
                "another record starts before this one has ended. Download the first again.",
            )
        sequence = self._parse_sequence()
        declared_length = self.declared_length
        if not self.is_terminated and len(sequence) != declared_length:
            raise RecordError(
                self.line, "the record is truncated: it does not end with //. Download it again."
            )
        if not sequence:
            cause = "only a CONTIG line and no" if _CONTIG.search(self.text) else "no"
            raise BlankRecordError(
                self.line,
                f"the record has {cause} sequence. Download it as 'GenBank (full)' or FASTA, "
                "or with placer fetch.",
            )
        genome = replace(
            self.annotate_sequence(sequence), id=id or self.id, source=source, position=position
        )
        if declared_length in (None, len(sequence)):
            return genome
        note = f"The record declares {declared_length:,} bases but contains {len(sequence):,}."
        return replace(genome, notes=(note,))

    def _find_sequence_start(self) -> int:
        """Return the offset of the end of the ORIGIN or SQ line, or the text length without one."""
        match = _SEQUENCE_START.search(self.text)
        return match.end() if match else len(self.text)

    def _parse_sequence(self) -> bytes:
        """Return the validated bases, or ``b""`` if the record has no sequence section."""
        start = self._find_sequence_start()
        contig = _CONTIG.search(self.text, start)
        body = self.text[start : contig.start() if contig else None]
        return parse_dna(body, self._get_line_number(start)) if body.strip() else b""

    def _parse_genbank_source(self) -> tuple[str, str]:
        """Return the organism name and the lineage text from the ORGANISM field."""
        block = self._find_field(r" {1,4}ORGANISM(.*(?:\n+[ \t]{5}.*)*)")
        organism, *lineage_lines = [line.strip() for line in block.split("\n")]
        lineage_lines = list(filter(None, lineage_lines))
        # A long organism name continues on the second line.
        if len(lineage_lines) > 1 and ";" not in lineage_lines[0]:
            organism += f" {lineage_lines.pop(0)}"
        return organism, " ".join(lineage_lines)

    def _parse_embl_source(self) -> tuple[str, str]:
        """Return the organism name from the OS line and the lineage text from the OC lines."""
        organism = self._find_field(r"OS   (.*)").strip()
        organism = re.sub(r" \([^()]*\)$", "", organism)  # the common name
        lines = self._find_field(r"(OC   .*(?:\n+OC   .*)*)").split("\n")
        return organism, " ".join(line[5:] for line in lines)

    def _find_field(self, pattern: str) -> str:
        """Return group 1 of the first match of ``pattern`` at the start of a header line, or ""."""
        match = re.search(f"\n{pattern}", f"\n{self.header_text}")
        return match[1] if match else ""

    def _get_line_number(self, offset: int) -> int:
        return self.line + self.text.count(b"\n", 0, offset)


def _is_informative_id(id: str) -> bool:
    return not _PLACEHOLDER_NAME.fullmatch(id) and not _GENERATED_ID.fullmatch(id)
