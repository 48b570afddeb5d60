"""Outputs keep what their readers need: distinct paths, Newick labels and SINTAX lengths."""

import random
from dataclasses import replace
from pathlib import Path

import dendropy
import pytest

import placer
from placer.report.paths import strip_directories
from placer.sequence.records import Genome, Taxon

QUERY = Path(__file__).parents[1] / "cli" / "cases" / "kraken-headers" / "query.fasta"


@pytest.fixture(scope="module")
def placement():
    return next(placer.place(QUERY, threads=1))


@pytest.mark.parametrize(
    ("sources", "expected"),
    [
        ("/home/asm/s1/contigs.fa /home/asm/s2/contigs.fa", "s1/contigs.fa s2/contigs.fa"),
        ("/home/s1/out/x.fa /home/s2/out/x.fa /home/y.fa", "s1/out/x.fa s2/out/x.fa y.fa"),
        ("/home/s1/x.fa /home/s1/x.fa", "x.fa x.fa"),
        ("x.fa old/x.fa", "x.fa old/x.fa"),
    ],
)
def test_pages_keep_the_shortest_unique_paths(placement, sources, expected):
    batch = [replace(placement, source=source, notes=(source,)) for source in sources.split()]
    shortened = strip_directories(batch)
    assert [Path(result.source).as_posix() for result in shortened] == expected.split()
    assert all(result.notes == (result.source,) for result in shortened)


def test_dendropy_reads_a_tree_with_punctuation_in_ids(tmp_path):
    sequence = next(placer.read_genomes(QUERY)).sequence
    placements = list(placer.place({"ASV1;size=120{a}\\b": sequence}, threads=1))
    placer.write_newick(placements, tmp_path / "tree.nwk")
    tree = dendropy.Tree.get(path=tmp_path / "tree.nwk", schema="newick", preserve_underscores=True)
    assert any("ASV1_size_120_a_b" in taxon.label for taxon in tree.taxon_namespace)


def test_sintax_export_splits_references_that_vsearch_would_discard(tmp_path):
    sequence = "".join(random.Random(1).choices("ACGT", k=95_001)).encode()
    lineage = (Taxon("genus", "Silene"), Taxon("species", "Silene latifolia"))
    db, output = tmp_path / "db", tmp_path / "sintax.fasta"
    placer.build_db(Genome("plant", sequence, lineage=lineage), db=db, no_map=True, threads=1)
    assert placer.export(output, db, format="sintax").records == 1
    segments = list(placer.read_genomes(output))
    assert {segment.id: segment.sequence for segment in segments} == {
        "plant:1-50000": sequence[:50_000],
        "plant:45001-95000": sequence[45_000:95_000],
        "plant:90001-95001": sequence[90_000:],
    }
    assert all(segment.lineage[-2:] == lineage for segment in segments)
