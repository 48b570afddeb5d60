import numpy as np

from placer.sequence.encoding import reverse_complement
from placer.sequence.records import Taxon
from scripts.benchmarks.accuracy.cases import (
    EXCLUSION_LEVELS,
    Case,
    ReferencePanel,
    build_cases,
    draw_queries,
    sample_fragments,
)
from scripts.benchmarks.accuracy.peers import build_score_peer
from scripts.benchmarks.accuracy.peers.blast import (
    ALIGNMENT_DTYPE,
    remove_overlaps,
    sum_by_reference,
)
from scripts.benchmarks.accuracy.peers.sketches import compute_jaccard
from scripts.dataset import Record, load_records


def make_record(id, *names, original=None, sequence=b""):
    ranks = ("order", "family", "genus", "species")
    lineage = tuple(Taxon(rank, name) for rank, name in zip(ranks, names, strict=False) if name)
    return Record(id, "", sequence, lineage, original or id, "")


RECORDS = [
    make_record("query", "O", "F", "G", "G a"),
    make_record("duplicate", "P", "K", "L", "L a", original="query"),
    make_record("conspecific", "O", "F", "G", "G a"),
    make_record("placeholder", "O", "F", "G"),
    make_record("another placeholder", "O", "F", "G"),
    make_record("sister genus", "O", "F", "H", "H a"),
    make_record("no family", "O", "", "I", "I a"),
    make_record("homonym", "Q", "M", "G", "G a"),
]
PANEL = ReferencePanel(RECORDS)


def test_each_level_excludes_clade_and_duplicates_but_not_homonyms():
    excluded_rows = [
        np.flatnonzero(PANEL.get_excluded_mask(Case(RECORDS[0], level))).tolist()
        for level in EXCLUSION_LEVELS
    ]
    assert excluded_rows == [list(range(count)) for count in (2, 3, 5, 6, 7)]


def test_two_placeholders_are_not_one_species():
    case = Case(RECORDS[3], "species")
    assert np.flatnonzero(PANEL.get_excluded_mask(case)).tolist() == [3]
    assert PANEL.is_represented(case, "genus")
    assert not PANEL.is_represented(case, "species")


def test_a_blank_rank_makes_no_case():
    levels = [case.level for case in build_cases([RECORDS[6]], EXCLUSION_LEVELS)]
    assert levels == ["itself", "species", "genus", "order"]


def test_peer_top_hit_is_not_excluded_and_has_a_score():
    peer = build_score_peer("peer", PANEL, RECORDS[:1], [np.array([9, 9, 8, 3, 5, 2, 0, 0])])
    assert [peer.find_top_hit(case) for case in build_cases(RECORDS[:1], EXCLUSION_LEVELS)] == [
        2,
        4,
        5,
        None,
        None,
    ]


def test_fragments_are_segments_of_either_strand():
    genome = bytes(np.random.default_rng(0).choice(list(b"ACGT"), 500).tolist())
    queries = [make_record(str(number), sequence=genome) for number in range(20)]
    fragments = [
        fragment.sequence for fragment in sample_fragments([*queries, make_record("short")], 100)
    ]
    assert [len(fragment) for fragment in fragments] == [100] * 20
    strands = {
        (fragment in genome, reverse_complement(fragment) in genome) for fragment in fragments
    }
    assert strands == {(True, False), (False, True)}


def test_jaccard_matches_sets():
    rng = np.random.default_rng(0)
    sketches = [np.unique(rng.integers(0, 40, size)) for size in (30, 5, 12, 60)]
    sets = [set(sketch) for sketch in sketches]
    expected = [[len(a & b) / len(a | b) for b in sets] for a in sets]
    np.testing.assert_allclose(list(compute_jaccard(sketches, sketches)), expected, rtol=1e-6)


def test_overlapping_alignments_count_each_query_base_once_for_each_reference():
    spans = [(0, 51, 150, 80), (2, 1, 100, 90), (0, 1, 100, 200), (0, 11, 30, 40)]
    alignments = np.array([(*span, 0, 0) for span in spans], ALIGNMENT_DTYPE)
    assert sum_by_reference(alignments, "bits", 3).tolist() == [320, 0, 90]
    assert sum_by_reference(remove_overlaps(alignments), "bits", 3).tolist() == [240, 0, 90]
    assert sum_by_reference(remove_overlaps(alignments[:0]), "bits", 3).tolist() == [0, 0, 0]


def test_the_splits_share_no_family(shared_data):
    records = load_records(shared_data, "later")
    tuning, reporting = (
        {query.get_name("family") for query in draw_queries(records, tuning=side)} - {None}
        for side in (True, False)
    )
    assert tuning and reporting and not tuning & reporting
