"""A database depends on its set of records, never on their order or history."""

import random
from dataclasses import replace

import numpy as np
import pytest

from placer.builder import map_stage, plan
from placer.builder.open_database import open_reference
from placer.errors import DatabaseError, InputError
from placer.maps import landmarks, tiles
from placer.maps.cgr import compute_cgr
from placer.maps.dssim import compute_dssim
from placer.sequence.records import Taxon
from placer.workflows.place import place
from placer.workflows.update import add, build_map, relabel, remove
from tests.store.synthetic import (
    assert_equivalent_databases,
    build_database,
    read_all_genomes,
    reverse_genome,
    simulate_genomes,
    sort_by_id,
    write_inputs,
)

GENOMES = [reverse_genome(g) if n % 5 == 0 else g for n, g in enumerate(simulate_genomes(4, 3, 4))]

BARCODES = [replace(g, id=g.id + "-coi", sequence=g.sequence[300:950]) for g in GENOMES[::6]]


def add_genomes(db, genomes):
    fasta, table = write_inputs(db.parent, genomes, "more")
    return add(fasta, db, taxonomy=table)


@pytest.fixture
def pair_counts(monkeypatch):
    """The number of distances in each call of the kernel."""
    counts, compute_dssim = [], tiles.compute_dssim

    def count_pairs(a, b, mask=None):
        counts.append(len(a) * len(b))
        return compute_dssim(a, b, mask)

    monkeypatch.setattr(tiles, "compute_dssim", count_pairs)
    return counts


@pytest.mark.parametrize("strand", ["auto", "as-given"])
@pytest.mark.parametrize("initial_count", [1, 20, 47])
def test_adding_and_removing_equal_building(tmp_path, initial_count, strand):
    genomes = random.Random(initial_count).sample(GENOMES, len(GENOMES))
    full_db = build_database(tmp_path / "full", GENOMES, strand=strand, threads=1).path
    partial_db = build_database(tmp_path / "part", genomes[:initial_count], strand=strand).path
    updated_db = build_database(tmp_path / "updated", genomes[:initial_count], strand=strand).path
    add_genomes(updated_db, genomes[initial_count:])
    assert_equivalent_databases(updated_db, full_db)
    assert read_all_genomes(updated_db) == sort_by_id(GENOMES)
    assert open_reference(updated_db).flipped.any() == (strand == "auto")
    remove([genome.id for genome in genomes[initial_count:]], full_db)
    assert_equivalent_databases(full_db, partial_db)


def test_a_database_with_landmarks_also_ignores_its_history(tmp_path, monkeypatch):
    monkeypatch.setattr(landmarks, "LANDMARK_COUNTS", (16,))
    monkeypatch.setattr(landmarks, "MAX_PROJECTION_ERROR", 1)
    genomes = simulate_genomes(4, 5, 5)
    expected_db = build_database(tmp_path / "full", genomes, k=5, threads=1).path
    updated_db = build_database(tmp_path / "updated", genomes[40:], k=5).path
    add_genomes(updated_db, genomes[:40])
    reference = open_reference(updated_db)
    assert len(reference.landmarks.rows) < len(reference)
    assert_equivalent_databases(updated_db, expected_db)


def test_placing_gives_the_same_answers_after_adding(tmp_path):
    queries = write_inputs(tmp_path, GENOMES[::4], "queries")[0]
    references = [genome for genome in GENOMES if genome not in GENOMES[::4]]
    expected_db = build_database(tmp_path / "full", references).path
    updated_db = build_database(tmp_path / "updated", references[9:]).path
    add_genomes(updated_db, references[:9])
    expected, actual = (
        [replace(p, map=None) for p in place([queries], db)] for db in (expected_db, updated_db)
    )
    assert expected == actual and all(placement.neighbours for placement in expected)


def test_genome_orientation_follows_majority_of_relatives(tmp_path):
    outlier, *relatives = simulate_genomes(1, 1, 3)
    unrelated = simulate_genomes(3, 1, 3)[3:]
    db = build_database(tmp_path / "db", [reverse_genome(outlier), *unrelated]).path
    assert add_genomes(db, relatives).reverse_complemented == (outlier.id,)
    assert open_reference(db).sequence(0) == outlier.sequence
    assert_equivalent_databases(
        db, build_database(tmp_path / "all", [reverse_genome(outlier), *unrelated, *relatives]).path
    )
    assert remove([genome.id for genome in relatives], db).reverse_complemented == (outlier.id,)
    assert_equivalent_databases(
        db, build_database(tmp_path / "few", [reverse_genome(outlier), *unrelated]).path
    )


def test_only_new_distances_are_computed(tmp_path, pair_counts):
    db = build_database(tmp_path / "db", GENOMES[:-1]).path
    pair_counts.clear()
    add_genomes(db, GENOMES[-1:])
    assert sum(pair_counts) == len(GENOMES)
    pair_counts.clear()
    remove(GENOMES[1].id, db)
    assert not pair_counts


def test_the_map_keeps_its_orientation_and_reports_its_movement(tmp_path):
    db = build_database(tmp_path / "db", GENOMES[:30]).path
    for genome in GENOMES[30:36]:
        before = open_reference(db)
        moved = add_genomes(db, [genome]).moved
        after = open_reference(db)
        old, new = before.map.coordinates, after.map.coordinates
        new = new[[after.ids.index(id) for id in before.ids]]
        assert all(np.corrcoef(old[:, axis], new[:, axis])[0, 1] > 0 for axis in range(3))
        assert moved.largest == pytest.approx(np.linalg.norm(new - old, axis=1).max() / 2)


def test_adding_stored_records_changes_nothing(tmp_path):
    db = build_database(tmp_path / "db", GENOMES).path
    manifest = (db / "manifest.json").read_bytes()
    renamed = replace(GENOMES[2], lineage=GENOMES[-1].lineage)
    change = add_genomes(db, [*GENOMES[:2], renamed])
    assert not change.changed and len(change.present) == 3
    assert change.labelled_otherwise == (renamed.id,)
    with pytest.raises(InputError, match="differs from the database"):
        add_genomes(db, [replace(GENOMES[0], id="new"), replace(GENOMES[1], id=GENOMES[2].id)])
    assert (db / "manifest.json").read_bytes() == manifest


def test_relabelling_equals_building_and_computes_no_distance(tmp_path, pair_counts):
    mislabelled = replace(GENOMES[0], lineage=(Taxon("order", "Wrong"), *GENOMES[-1].lineage[1:]))
    built = build_database(tmp_path / "db", [mislabelled, *GENOMES[1:]])
    (matrix,) = (built.path / "arrays").glob("matrix.*")
    mtime = matrix.stat().st_mtime_ns
    pair_counts.clear()
    table = write_inputs(tmp_path, GENOMES[:2])[1]
    change = relabel(table, built.path)
    assert change.relabelled == (mislabelled.id,) and change.version != built.version
    assert not pair_counts and matrix.stat().st_mtime_ns == mtime
    assert_equivalent_databases(built.path, build_database(tmp_path / "right", GENOMES).path)
    assert not relabel(table, built.path).changed


def test_removing_all_records_raises(tmp_path):
    db = build_database(tmp_path / "db", GENOMES[:2]).path
    with pytest.raises(DatabaseError, match="every genome"):
        remove([genome.id for genome in GENOMES[:2]], db)


def test_version_depends_only_on_content(tmp_path):
    genomes = GENOMES[1:4]
    edited = replace(genomes[0], sequence=genomes[0].sequence + b"A")
    versions = [
        build_database(tmp_path / "a", genomes).version,
        build_database(tmp_path / "b", genomes, k=5).version,
        build_database(tmp_path / "c", genomes, strand="as-given").version,
        build_database(tmp_path / "d", [edited, *genomes[1:]]).version,
        build_database(tmp_path / "e", [reverse_genome(genomes[0]), *genomes[1:]]).version,
    ]
    assert len(set(versions)) == 5
    assert build_database(tmp_path / "f", genomes[::-1]).version == versions[0]


def test_any_sequence_of_updates_equals_building(tmp_path):
    """Small updates leave extra strips and unused slots, and occasionally trigger a merge."""
    rng, available = random.Random(0), [*simulate_genomes(6, 3, 4)[48:], *BARCODES]
    rng.shuffle(available)
    stored = list(GENOMES)
    db, strip_counts = build_database(tmp_path / "db", stored).path, set()
    for step in range(24):
        if step % 4 == 2:
            removed = [stored.pop(rng.randrange(len(stored))) for _ in range(rng.choice([1, 5]))]
            remove([genome.id for genome in removed], db)
            available += removed
        elif step % 8 == 3:
            stored[-1] = replace(stored[-1], lineage=stored[0].lineage)
            relabel(write_inputs(tmp_path, stored[-1:], "fixes")[1], db)
            stored[-1] = replace(stored[-1], organism=stored[0].lineage[-1].name)
        else:
            stored += (added := [available.pop(0) for _ in range(rng.choice([1, 1, 4]))])
            add_genomes(db, added)
        strip_counts.add(len(open_reference(db).get_strips("matrix")))
        if step % 4 == 3:
            assert_equivalent_databases(
                db, build_database(tmp_path / "fresh", stored, force=True).path
            )
    assert strip_counts >= {1, 2, 3}


def test_small_update_does_not_rewrite_large_files(tmp_path):
    db = build_database(tmp_path / "db", GENOMES[:-1]).path
    names = ("matrix", "images", "sequences.main", "texts.main", "sketches.main")
    files = [path for name in names for path in db.glob(f"arrays/{name}.{'?' * 16}.npy")]
    inodes = [path.stat().st_ino for path in files]
    add_genomes(db, GENOMES[-1:])
    remove(GENOMES[1].id, db)
    assert len(files) == len(names) and [path.stat().st_ino for path in files] == inodes


def test_build_map_erases_removed_sequences(tmp_path):
    db = build_database(tmp_path / "db", GENOMES).path
    remove(GENOMES[1].id, db)
    assert not build_map(db).moved
    assert not any(GENOMES[1].sequence in path.read_bytes() for path in db.glob("arrays/*"))
    assert open_reference(db).snapshot["matrix"].shape == (47, 47)
    assert_equivalent_databases(
        db, build_database(tmp_path / "fresh", [GENOMES[0], *GENOMES[2:]]).path
    )


def test_barcodes_are_not_mapped(tmp_path, pair_counts):
    db = build_database(tmp_path / "db", GENOMES).path
    before = open_reference(db)
    pair_counts.clear()
    assert add_genomes(db, BARCODES).barcodes == len(BARCODES) and not pair_counts
    after = open_reference(db)
    assert [after.ids[row] for row in after.mapped] == list(before.ids)
    assert np.array_equal(after.map.coordinates, before.map.coordinates)
    assert sum(map(len, after.get_strips("images"))) == len(GENOMES)
    images = np.stack([compute_cgr(after.sequence(row), 6) for row in range(len(after))])
    assert np.array_equal(after.matrix, compute_dssim(images, images))
    rows, columns = np.arange(0, len(after), 2), np.arange(len(after))[::-3]
    assert np.array_equal(after.distances(rows, columns), after.matrix[np.ix_(rows, columns)])


def test_a_database_of_barcodes_gains_and_loses_its_map_with_its_genomes(tmp_path):
    db = build_database(tmp_path / "db", BARCODES).path
    assert open_reference(db).map is None and "only barcodes" in build_map(db).map_note
    assert add_genomes(db, GENOMES[:5]).map_note is None
    assert_equivalent_databases(
        db, build_database(tmp_path / "mixed", [*BARCODES, *GENOMES[:5]]).path
    )
    assert "only barcodes" in remove([genome.id for genome in GENOMES[:5]], db).map_note
    assert not list(db.glob("arrays/matrix*"))


def test_no_map_omits_only_coordinates(tmp_path, pair_counts):
    queries = write_inputs(tmp_path, GENOMES[:3], "queries")[0]
    db = build_database(tmp_path / "db", GENOMES[4:], no_map=True).path
    assert "build-map" in add_genomes(db, GENOMES[3:4]).map_note and not pair_counts
    expected_db = build_database(tmp_path / "full", GENOMES[3:]).path
    for unmapped, mapped in zip(place(queries, db), place(queries, expected_db), strict=True):
        assert unmapped.map is None and mapped.map and unmapped.neighbours[0].dssim
        assert replace(unmapped, notes=()) == replace(mapped, map=None, notes=())
    assert np.array_equal(open_reference(db).matrix, open_reference(expected_db).matrix)
    assert build_map(db).map_note is None
    assert_equivalent_databases(db, expected_db)


def test_large_map_requires_build_map(tmp_path, monkeypatch, pair_counts, caplog):
    monkeypatch.setattr(plan, "MAX_AUTOMATIC_MAP_GENOMES", 20)
    monkeypatch.setattr(map_stage, "MIN_LONG_MAP_PAIRS", 100)
    assert "too many genomes to map" in build_database(tmp_path / "db", GENOMES[2:]).map_note
    assert add_genomes(tmp_path / "db", GENOMES[1:2]).map_note and not pair_counts
    with caplog.at_level("INFO", "placer"):
        build_map(tmp_path / "db")
    assert "GB of memory" in caplog.text
    assert add_genomes(tmp_path / "db", GENOMES[:1]).moved
