"""In-memory sequences give the same results as files, in every function that takes sequences."""

from pathlib import Path

import pandas as pd
import pytest
from Bio import SeqIO
from Bio.Seq import MutableSeq, Seq
from Bio.SeqRecord import SeqRecord

import placer
from placer.io import limits

LIBRARY = Path(__file__).parents[1] / "cli" / "cases" / "ncbi-fasta-no-table" / "ref.fasta"


@pytest.fixture
def records():
    with LIBRARY.open() as stream:
        return list(SeqIO.parse(stream, "fasta"))


def summarize_genomes(inputs):
    return [(item.id, item.sequence, item.lineage) for item in placer.read_genomes(inputs)]


def test_records_equal_their_file(records):
    expected = summarize_genomes(LIBRARY)
    for inputs in (records, iter(records), SeqIO.to_dict(records)):
        assert summarize_genomes(inputs) == expected
    assert summarize_genomes(records[0]) == expected[:1]


def test_bare_sequences_are_named_by_key_or_position(records):
    text = str(records[0].seq)
    inputs = [Seq(text.lower()), MutableSeq(text), SeqRecord(Seq(text)), {7: text, "b": Seq(text)}]
    assert summarize_genomes(inputs) == [
        (id, text.encode(), ()) for id in ("sequence_1", "sequence_2", "sequence_3", "7", "b")
    ]


def test_genbank_annotations_give_the_lineage(records):
    records[0].annotations = {"organism": "Mus musculus", "taxonomy": ["Muridae", "Mus"]}
    (genome,) = placer.read_genomes(records[0])
    assert genome.lineage == ((None, "Muridae"), ("genus", "Mus"), ("species", "Mus musculus"))


def test_invalid_sequences_are_unusable_and_other_types_raise(monkeypatch):
    monkeypatch.setattr(limits, "MAX_GENOME_BASES", 100)
    undefined, missing, oversized, protein = placer.read_genomes(
        {"a": Seq(None, 80), "b": float("nan"), "c": "ACGT" * 26, "d": "MEEPQLFI" * 10}
    )
    assert "no bases" in undefined.reason and "type float" in missing.reason
    assert "exceeds the limit" in oversized.reason and isinstance(protein, placer.Unusable)
    with pytest.raises(placer.UsageError, match="Input 1 has type int"):
        list(placer.read_genomes([7]))


def test_public_functions_accept_records(records, tmp_path):
    db = tmp_path / "db"
    placer.build_db(records[1:], db=db, threads=1)
    placer.add(records[0], db=db, threads=1)
    assert sorted(placer.open_reference(db).ids) == sorted(record.id for record in records)
    frame = pd.json_normalize(map(placer.as_record, placer.place(records[0], db, threads=1)))
    assert frame[["query", "taxon"]].to_numpy().tolist() == [[records[0].id, "Caretta caretta"]]
    assert [finding.verdict for finding in placer.audit(records[0], threads=1)] == ["agrees"]
    assert (placer.cgr_image(records[0], 5) == placer.cgr_image(str(records[0].seq), 5)).all()
