"""Property tests: the parsers round-trip every layout, and do not crash on corrupt input."""

import csv
import io
from contextlib import suppress
from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st

from placer.errors import InputError
from placer.io import scanner
from placer.io.identifiers import match_ids
from placer.io.lineages import build_ranked_lineage, merge_lineages
from placer.io.tables import read_ids
from placer.sequence.records import RANKS, Genome
from tests.io.samples import (
    apply_edits,
    edit_lists,
    format_embl,
    format_fasta,
    format_genbank,
    make_dna,
    parse_lineage,
    read_column,
    read_labels,
)

IDS = [stem + end for stem in ("NC_000001", "NC_000002", "s") for end in ("", ".1", ".2")]

sequences = st.lists(st.text("ACGTNRY", max_size=150).map("A".__add__), min_size=1, max_size=4)
line_endings = st.sampled_from(["\n", "\r\n", "\r"])
block_sizes = st.integers(1, 300)
tokens = st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=8)
names = st.text("bcdfgou", min_size=4, max_size=8).map("Z".__add__)


@given(
    sequences, tokens, st.integers(1, 90), line_endings, block_sizes, st.booleans(), st.booleans()
)
def test_fasta_round_trip(
    read, base_strings, token, width, line_ending, block_size, has_bom, has_final_newline
):
    files = [
        format_fasta(f"{token}{index} {token} x", sequence, width)
        for index, sequence in enumerate(base_strings)
    ]
    text = "".join("\ufeff" * has_bom + file[: None if has_final_newline else -1] for file in files)
    with patch.object(scanner, "_BLOCK_CHARACTERS", block_size):
        genomes = read(text.replace("\n", line_ending))
    assert [(genome.id, genome.organism, genome.sequence.decode()) for genome in genomes] == [
        (f"{token}{index}", f"{token} x", sequence) for index, sequence in enumerate(base_strings)
    ]


@given(
    sequences,
    st.sampled_from([format_genbank, format_embl]),
    line_endings,
    block_sizes,
    st.booleans(),
)
def test_flat_file_round_trip(
    read, base_strings, format_record, line_ending, block_size, has_final_newline
):
    files = [
        format_record(f"AB00000{index}.1", sequence) for index, sequence in enumerate(base_strings)
    ]
    text = "".join(file[: None if has_final_newline else -1] for file in files)
    with patch.object(scanner, "_BLOCK_CHARACTERS", block_size):
        genomes = read(text.replace("\n", line_ending))
    assert [genome.sequence.decode() for genome in genomes] == base_strings
    assert all(genome.lineage[-1].name == "Homo sapiens" and not genome.notes for genome in genomes)


@settings(max_examples=300)
@given(st.sampled_from([format_fasta, format_genbank, format_embl]), edit_lists, block_sizes)
def test_corrupt_input_never_raises_nor_depends_on_block_size(
    read, format_record, edits, block_size
):
    data = apply_edits(
        format_record("AB000001.1", make_dna(130)) + format_record("AB000002.1", make_dna(70)),
        edits,
    )
    items = read(data)
    assert items
    assert all(
        set(genome.sequence) <= set(b"ACGTRYKMSWBDHVN")
        for genome in items
        if isinstance(genome, Genome)
    )
    with patch.object(scanner, "_BLOCK_CHARACTERS", block_size):
        assert read(data) == items


@given(
    st.lists(st.text('aé€ ,;\t"\n', max_size=8).map("x{}y".format), min_size=1, max_size=5),
    st.sampled_from("\t,;"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_table_round_trip(save, cells, delimiter, encoding, quoting):
    text = io.StringIO()
    rows = [("ID", "Site"), *((f"00{index}", cell) for index, cell in enumerate(cells))]
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows(rows)
    ids = [id for id, _ in rows[1:]]
    table = save(text.getvalue().encode(encoding))
    assert read_column(table, "site", ids) == cells
    assert read_ids(table) == ids


@settings(max_examples=200)
@given(edit_lists, st.sampled_from("\t,"))
def test_corrupt_table_gives_labels_or_input_error(save, edits, delimiter):
    text = "id,genus,species,lineage\na,Aus,Aus bus,Zed; Aus; Aus bus\nb,,,k__Zed;g__Cus;s__dus\n"
    with suppress(InputError):
        table = save(apply_edits(text.replace(",", delimiter), edits))
        assert len(read_labels(table, ["a", "b"], ["", "Cus dus"])) == 2


@given(st.lists(names, min_size=7, max_size=7, unique=True), st.sets(st.sampled_from(RANKS[:6])))
def test_all_lineage_formats_parse_to_the_same_lineage(taxa, unranked):
    nodes = list(zip(RANKS, [*taxa, f"{taxa[-1]} bus"], strict=True))
    assert parse_lineage(";".join(f"{rank[0]}__{name}" for rank, name in nodes)) == tuple(nodes)
    ranked = build_ranked_lineage(node for node in nodes if node[0] not in unranked)
    assert merge_lineages(ranked, parse_lineage("; ".join(name for _, name in nodes))) == tuple(
        (None if rank in unranked else rank, name) for rank, name in nodes
    )


@given(st.lists(st.sampled_from(IDS), max_size=8))
def test_ids_match_exactly_first_and_never_across_stems(ids):
    requested_ids, known_ids = ids[::2], ids[1::2]
    for id, index in zip(requested_ids, match_ids(requested_ids, known_ids), strict=True):
        if id in known_ids:
            assert index == known_ids.index(id)
        elif index is not None:
            # Two versions of one accession never match, so one side must lack its version.
            assert {
                known_id
                for known_id in known_ids
                if known_id.split(".")[0] == id or known_id == id.split(".")[0]
            } == {known_ids[index]}
