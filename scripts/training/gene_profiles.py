"""Build each clade's gene profiles with HMMER, from genomes of the tuning split.

The annotated GenBank records give seed profiles. These find the genes of one genome per family,
which MAFFT aligns for the final profiles. MAFFT must be on the PATH.
"""

import gzip
import random
import re
import subprocess
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyhmmer
from Bio import SeqIO
from Bio.Data.CodonTable import unambiguous_dna_by_id
from pyhmmer.easel import Alphabet, DigitalSequenceBlock, TextMSA, TextSequence
from pyhmmer.plan7 import HMM, Background, Builder

from placer.errors import UsageError
from placer.genes.clades import (
    AMINO_ACIDS,
    PROTEIN_GENES,
    RRNA_GENES,
    Clade,
    find_clade,
    normalize_gene_name,
)
from placer.genes.seeds import UNITS_PER_BIT, translate_strand
from placer.sequence.encoding import UNKNOWN_CODE, encode_bases, reverse_complement
from placer.sequence.records import Taxon
from scripts.dataset import Record

_AMINO, _DNA = Alphabet.amino(), Alphabet.dna()
_STOP_SYMBOL = len(AMINO_ACIDS) + 1
_MAX_GENOME_COUNT = 60
_MAX_TRAINING_BASES = 1_000_000
"""With _MAX_GENOME_COUNT, this bounds the search time per clade."""
_MAX_RRNA_GENOME_COUNT = 15
_MAX_EFFECTIVE_SEQUENCES = 12.0
"""HMMER's default weighting is for remote homologues, and is too flat to locate a frameshift."""
_MAX_E_VALUE = 0.01
_MIN_PROTEIN_BITS = 14
_MIN_GENOME_FRACTION = 0.2
"""A clade has no profile for a gene that is found in fewer of its genomes."""
_STOP_BITS, _UNKNOWN_BITS = -7.0, -0.125
_MIN_EMISSION_BITS = -6.0
_RRNA_PATTERNS = {
    "12S": r"12S|18S|small|s-rRNA|rrnS|rns",
    "16S": r"16S|2[36]S|large|l-rRNA|rrnL|rnl",
}


class AnnotatedGene(NamedTuple):
    """A gene of a GenBank record, with its 1-based inclusive range."""

    name: str
    start: int
    end: int
    residues: str


def read_annotated_records(directory: Path) -> Iterator[tuple[Record, list[AnnotatedGene]]]:
    """Yield each GenBank record of the data ``directory``, with the genes that have profiles."""
    with gzip.open(directory / "genbank_records.gb.gz", "rt") as stream:
        for entry in SeqIO.parse(stream, "genbank"):
            lineage = tuple(
                Taxon("family" if name.endswith(("idae", "aceae")) else None, name)
                for name in entry.annotations["taxonomy"]
            )
            genes = []
            for feature in entry.features:
                qualifiers, location = feature.qualifiers, feature.location
                labels = qualifiers.get("gene", []) + qualifiers.get("product", [])
                names, residues = [], ""
                if feature.type == "CDS" and labels and "translation" in qualifiers:
                    with suppress(UsageError):
                        names = [normalize_gene_name(labels[0])]
                    residues = qualifiers["translation"][0]
                elif feature.type == "rRNA":
                    text = " ".join(labels)
                    names = [name for name in RRNA_GENES if re.search(_RRNA_PATTERNS[name], text)]
                    residues = str(feature.extract(entry.seq))
                genes += [
                    AnnotatedGene(name, int(location.start) + 1, int(location.end), residues)
                    for name in names[:1]
                ]
            organism, accession = entry.annotations["organism"], entry.id.partition(".")[0]
            yield Record(entry.id, organism, bytes(entry.seq), lineage, accession), genes


def is_animal(record: Record) -> bool:
    return any(taxon.name == "Metazoa" for taxon in record.lineage)


def get_record_clade(record: Record) -> Clade | None:
    return find_clade(taxon.name for taxon in record.lineage)


def select_family_representatives(records: Sequence[Record]) -> list[Record]:
    """Return one of ``records`` per family, or per genus if families are few, in a fixed order."""
    rank = "family" if len({record.get_name("family") for record in records}) >= 5 else "genus"
    shuffled = random.Random(0).sample(records, len(records))
    return list({record.get_name(rank): record for record in shuffled}.values())


def build_codon_table(genetic_code: int) -> np.ndarray:
    """Return ``ProfileSet.symbol_by_codon`` for NCBI's table ``genetic_code``."""
    table = np.full((UNKNOWN_CODE + 1,) * 3, len(AMINO_ACIDS), np.uint8)
    table[:4, :4, :4] = _STOP_SYMBOL
    for codon, amino_acid in unambiguous_dna_by_id[genetic_code].forward_table.items():
        table[tuple(encode_bases(codon.encode()))] = AMINO_ACIDS.index(amino_acid)
    return table


@cache
def _build_hmm(name: str, sequences: tuple[str, ...], is_seed: bool = False) -> HMM:
    """Return the profile of the gene ``name``. A seed profile has HMMER's default weighting."""
    alphabet = _DNA if name in RRNA_GENES else _AMINO
    rows = list(sequences)
    if len(rows) > 1:
        fasta = "".join(f">{index}\n{row}\n" for index, row in enumerate(rows))
        kind = "--nuc" if name in RRNA_GENES else "--amino"
        command = ["mafft", "--quiet", "--retree", "1", "--nofft", kind, "-"]
        output = subprocess.run(command, input=fasta, text=True, capture_output=True, check=True)
        rows = ["".join(entry.split()[1:]).upper() for entry in output.stdout.split(">")[1:]]
    aligned = [TextSequence(name=str(index), sequence=row) for index, row in enumerate(rows)]
    weighting: Any = "entropy" if is_seed else min(float(len(rows)), _MAX_EFFECTIVE_SEQUENCES)
    builder = Builder(alphabet, effective_number=weighting, EmN=50, EvN=50, EfN=50)
    alignment = TextMSA(name=name, sequences=aligned).digitize(alphabet)
    return builder.build_msa(alignment, Background(alphabet))[0]


def _search_gene(hmm: HMM, targets: DigitalSequenceBlock) -> tuple[str, ...]:
    """Return each genome's best match to ``hmm``, extended to the length of the profile.

    The name of each of ``targets`` is its genome's index, a slash and its own index.
    """
    if hmm.name in RRNA_GENES:
        results = pyhmmer.nhmmer(
            [hmm], targets, cpus=1, strand="watson", E=_MAX_E_VALUE, F1=0.002, F2=1e-4, F3=1e-8
        )
    else:
        # Only a short gene needs filters that admit weak matches.
        filters: Any = {"F2": 0.01, "F3": 0.001} if hmm.M < 100 else {"F1": 0.005, "F3": 1e-7}
        long_targets = [target for target in targets if len(target) >= 0.2 * hmm.M]
        block = DigitalSequenceBlock(_AMINO, long_targets)
        results = pyhmmer.hmmsearch([hmm], block, cpus=1, T=_MIN_PROTEIN_BITS, **filters)
    (hits,) = results
    matches: dict[str, str] = {}
    for hit in hits:
        genome, index = hit.name.split("/")
        if genome not in matches and len(hit.domains):
            alignment = hit.best_domain.alignment
            start = max(0, alignment.target_from - alignment.hmm_from)
            end = alignment.target_to + hmm.M - alignment.hmm_to
            matches[genome] = targets[int(index)].textize().sequence[start:end]
    return tuple(matches.values())


def _digitize_targets(
    sequences_by_genome: Sequence[Sequence[str]], alphabet: Any
) -> DigitalSequenceBlock:
    block = DigitalSequenceBlock(alphabet)
    for genome, sequences in enumerate(sequences_by_genome):
        for sequence in sequences:
            target = TextSequence(name=f"{genome}/{len(block)}", sequence=sequence)
            block.append(target.digitize(alphabet))
    return block


def _translate_frames(sequence: bytes, codon_table: np.ndarray) -> str:
    """Return the six translations of ``sequence``, joined by stop symbols."""
    alphabet = np.frombuffer(f"{AMINO_ACIDS}X*".encode(), np.uint8)
    strands = [
        translate_strand(encode_bases(sequence), codon_table, flag) for flag in (False, True)
    ]
    return "*".join(
        alphabet[symbols[frame::3]].tobytes().decode() for symbols in strands for frame in range(3)
    )


def _convert_hmms(hmms: Sequence[Any], background: np.ndarray) -> dict[str, np.ndarray]:
    """Return the arrays of a ``ProfileSet``, with log odds against ``background`` frequencies."""
    emissions, penalties = [np.empty((0, len(background) + 2))], [np.empty((0, 4))]
    for hmm in hmms:
        odds = np.log2(np.asarray(hmm.match_emissions)[1:] / background)
        special = np.tile([_UNKNOWN_BITS, _STOP_BITS], (hmm.M, 1))
        emissions.append(np.hstack([np.maximum(odds, _MIN_EMISSION_BITS), special]))
        costs = -np.log2(np.maximum(np.asarray(hmm.transition_probabilities), 1e-4))
        _, to_insertion, to_deletion, from_insertion, insertion, from_deletion, deletion = costs.T
        # An insertion follows its column; a deletion is entered from the previous column.
        columns = [(to_insertion + from_insertion)[1:], insertion[1:]]
        columns += [to_deletion[:-1] + from_deletion[1:], deletion[:-1]]
        penalties.append(np.column_stack(columns))
    return {
        "names": np.array([hmm.name for hmm in hmms], str),
        "lengths": np.array([hmm.M for hmm in hmms], np.int64),
        "emissions": np.rint(np.vstack(emissions) * UNITS_PER_BIT).astype(np.int8),
        "gap_penalties": np.rint(np.vstack(penalties) * UNITS_PER_BIT)
        .clip(2, 255)
        .astype(np.uint8),
    }


def _collect_seed_sequences(
    clade: Clade, annotated: Sequence[tuple[Record, list[AnnotatedGene]]]
) -> dict[str, tuple[str, ...]]:
    """Return the sequences of each gene in ``annotated`` that seed the profiles of ``clade``.

    They are the clade's own if at least three families have the gene. Otherwise they are those of
    all animals or, for other clades, of all other eukaryotes.
    """
    in_clade, related = defaultdict(dict), defaultdict(dict)  # type: ignore[var-annotated]
    for record, genes in annotated:
        source = get_record_clade(record)
        for gene in genes:
            if source == clade:
                in_clade[gene.name][record.get_name("family")] = gene.residues
            if is_animal(record) == clade.is_animal or gene.name == "ATP9":
                related[gene.name][record.get_name("family")] = gene.residues
    return {
        name: tuple((in_clade if len(in_clade[name]) >= 3 else related)[name].values())
        for name in related
    }


def build_clade_profiles(
    clade: Clade, records: Sequence[Record], annotated: Sequence[tuple[Record, list[AnnotatedGene]]]
) -> dict[str, np.ndarray]:
    """Return the arrays of the profile file of ``clade``, fitted to its genomes ``records``."""
    representatives = select_family_representatives(records)[:_MAX_GENOME_COUNT]
    genomes = sorted((record.sequence for record in representatives), key=len)
    genomes = genomes[: np.searchsorted(np.cumsum([*map(len, genomes)]), _MAX_TRAINING_BASES)]
    random.Random(0).shuffle(genomes)
    codon_table = build_codon_table(clade.genetic_code)
    translations = [_translate_frames(genome, codon_table) for genome in genomes]
    reading_frames = [re.findall(r"[^*]{35,}", translation) for translation in translations]
    strands = [
        [strand.decode() for strand in (genome, reverse_complement(genome))]
        for genome in genomes[: _MAX_RRNA_GENOME_COUNT // (1 if clade.is_animal else 3)]
    ]
    seeds = _collect_seed_sequences(clade, annotated)
    arrays = {"symbol_by_codon": codon_table}
    for molecule, names, alphabet, sequences_by_genome, symbols, text in (
        ("protein", PROTEIN_GENES, _AMINO, reading_frames, AMINO_ACIDS, "".join(translations)),
        ("rrna", RRNA_GENES, _DNA, strands, "ACGT", "".join(map("".join, strands))),
    ):
        targets, hmms = _digitize_targets(sequences_by_genome, alphabet), []
        # The rRNAs of apicomplexans are in scattered fragments, which no profile describes.
        for name in () if (clade.name, molecule) == ("apicomplexans", "rrna") else names:
            matches = _search_gene(_build_hmm(name, seeds[name], is_seed=True), targets)
            if 2 <= len(matches) < 0.8 * len(sequences_by_genome):
                matches = _search_gene(_build_hmm(name, matches, is_seed=True), targets)
            if len(matches) >= max(2, _MIN_GENOME_FRACTION * len(sequences_by_genome)):
                hmms.append(_build_hmm(name, matches))
            print(clade.name, name, f"{len(matches)}/{len(sequences_by_genome)}", flush=True)
        counts = Counter(text)
        background = np.array([counts[symbol] for symbol in symbols]) / len(text)
        for key, array in _convert_hmms(hmms, background).items():
            arrays[f"{molecule}_{key}"] = array
    return arrays
