import io
import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from placer.classify.results import ReadSupport, SpeciesMatch, UnplacedReason
from placer.report.layout import format_rows
from placer.report.table import write_table


def render_table(placements, reference, **options):
    stream = io.StringIO()
    write_table(placements, stream, reference, **options)
    return stream.getvalue()


def test_the_verdict_comes_first_and_the_evidence_follows(batch, reference):
    text = render_table(batch[:1], reference)
    assert text.startswith("plain: It looks like a new species of Sula.\n")
    words = [line.split() for line in text.splitlines()]
    assert ["genus", "Sula", "99%"] in words
    assert ["species", "Sula", "alba", "40%", "not", "called"] in words
    assert text.count("NC_0000") == 5
    assert reference.version in text


def test_a_large_batch_gets_a_line_each_and_a_summary(batch, reference):
    text = render_table(batch, reference)
    assert "DSSIM" not in text
    assert "6 queries: 4 placed, 1 unplaced, 1 failed. 1 looks mixed." in text
    assert "It has no bases." in text and "501 to 1,000 belong to the family Moraceae" in text
    assert render_table(batch, reference, details=True).count("DSSIM") == 4  # not for the piece


@pytest.mark.parametrize("details", [False, True])
def test_any_name_fits_80_columns_and_sends_no_escape(batch, make_placement, reference, details):
    long = make_placement(1, "x" * 79, notes=("word " * 60 + "\x1b[31m",))
    text = render_table(
        [*batch, long, make_placement(0, "a\x1b[2J\tb")], reference, details=details, width=80
    )
    assert max(map(len, text.splitlines())) <= 80
    assert "x" * 79 in text
    assert "\x1b" not in text and "\t" not in text


def test_the_starter_warning_states_the_genome_count(batch, reference, monkeypatch):
    assert "build-db" not in render_table(batch[:1], reference)
    monkeypatch.setattr(type(reference), "is_starter", True)
    text = " ".join(render_table(batch[:1], reference).split())
    assert "only 24 genomes grew out of the starter" in text and "placer build-db --refseq" in text


@given(
    st.lists(st.lists(st.text("ab ", max_size=130).map(str.strip), min_size=3, max_size=3)),
    st.none() | st.integers(60, 200),
)
def test_layout_keeps_every_character_within_the_width(rows, width):
    rows = [["A", "B", "C"], *rows]
    for row, lines in zip(rows, format_rows(rows, "<><", width, "  "), strict=True):
        assert "".join(lines).replace(" ", "") == "".join(row).replace(" ", "")
        assert max(map(len, lines)) <= width if width else len(lines) == 1


@pytest.mark.parametrize("width", [60, 80, 200, None])
def test_a_batch_shows_all_matches_duplicates_and_unlisted_species(
    batch, make_placement, reference, width
):
    tied_matches = [
        SpeciesMatch(f"Oncorhynchus {name}", 99.7, 0.45, False) for name in ("keta", "nerka")
    ]
    salmon = make_placement(0, "salmon", matches=tuple(tied_matches), same_as="plain")
    text = render_table([*batch, salmon], reference, width=width)
    assert "Oncorhynchus keta or O. nerka 90%" in " ".join(text.split())
    assert "Identical to each other: plain, salmon." in text
    assert "Not on the checklist: Oncorhynchus keta" in text
    assert ("Organism" in text) == (width in (200, None))


@pytest.mark.parametrize(
    ("width", "expected"), [(60, "host: Turdus merula"), (150, "  Turdus merula")]
)
def test_extra_columns_are_shown_for_each_neighbour(batch, reference, width, expected):
    extra = (("host", "Turdus merula"), ("country", "Sweden"))
    relatives = tuple(replace(neighbour, extra=extra) for neighbour in batch[0].neighbours)
    assert (
        render_table([replace(batch[0], neighbours=relatives)], reference, width=width).count(
            expected
        )
        == 5
    )


def test_a_reversed_query_is_never_called_forward(batch, reference):
    reverse_neighbours = tuple(
        replace(neighbour, same_strand=False) for neighbour in batch[0].neighbours
    )
    assert "forward strand" in render_table(batch[:1], reference)
    assert "reverse strand" in render_table(
        [replace(batch[0], neighbours=reverse_neighbours)], reference
    )


def test_a_skim_shows_its_reads_and_counts_samples(batch, reference):
    placements = [
        replace(batch[0], position=position, support=ReadSupport(4210, 0.9996, 38))
        for position in range(6)
    ]
    assert "4,210 reads (99.9% of the sample's" in render_table(
        placements[:1], reference, with_read_support=True
    )
    text = " ".join(render_table(placements, reference, with_read_support=True).split())
    assert text.count("plain genus Sula 99% 4,210 99.9% 38x") == 6
    assert "6 results from 1 sample" in text


def test_duplicates_are_grouped_when_all_ids_are_equal(batch, reference):
    same_as_values = [None, None, None, "c", "c (b#1)", "c (b#1)"]
    placements = [
        replace(batch[0], query="c", source=source, same_as=same_as)
        for source, same_as in zip("abcdef", same_as_values, strict=True)
    ]
    groups = [
        line for line in render_table(placements, reference).splitlines() if "each other" in line
    ]
    assert [re.findall(r"\((.)#", group) for group in groups] == [["a", "d"], ["b", "e", "f"]]


@pytest.mark.parametrize(
    ("reason", "is_shown"),
    [
        (UnplacedReason.NO_RELATIVES, False),
        (UnplacedReason.DISTANT_RELATIVES, False),
        (UnplacedReason.NOT_MITOCHONDRIAL, True),
    ],
)
def test_unplaced_reason_decides_whether_a_row_shows_the_verdict(
    batch, reference, reason, is_shown
):
    unplaced = replace(batch[4], verdict="Any wording.", unplaced_reason=reason)
    assert ("Any wording." in render_table([*batch, unplaced], reference)) == is_shown
