"""A database written by any release can be opened, queried and updated."""

import os
import shutil
from dataclasses import replace

import numpy as np
import pytest

from placer.builder import record_stage
from placer.builder.open_database import get_index_cache_directory, open_records, open_reference
from placer.classify import classifier
from placer.errors import DatabaseError
from placer.maps.cgr import compute_cgr
from placer.maps.dssim import compute_dssim
from placer.sequence.encoding import BARCODE_LIMIT_BASES
from placer.store.manifest import FORMAT_VERSION, LOCK_FILE
from placer.workflows.place import place
from placer.workflows.update import add, build_map, remove
from tests.store.synthetic import (
    STORED_DATABASES,
    assert_equivalent_databases,
    build_database,
    read_all_genomes,
    reverse_genome,
    simulate_genomes,
    simulate_stored_genomes,
    sort_by_id,
    write_inputs,
)


@pytest.fixture(params=sorted(path.name for path in STORED_DATABASES.iterdir()))
def stored_db(request, tmp_path, monkeypatch):
    """A copy of a stored database, and its genomes. Those of ``format-1`` are barcodes now."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    db = shutil.copytree(STORED_DATABASES / request.param, tmp_path / "db")
    return db, simulate_stored_genomes(700 if request.param == "format-1" else 2100)


def read_mtimes(db):
    return {path: path.stat().st_mtime_ns for path in [db, *db.rglob("*")]}


def test_stored_database_is_queried_without_modification(stored_db):
    db, genomes = stored_db
    for path in (mtimes := read_mtimes(db)):
        path.chmod(0o555)
    reference = open_reference(db)
    assert read_all_genomes(db) == sort_by_id(genomes)
    assert reference.flipped.tolist() == [True] + [False] * 7
    images = np.stack([compute_cgr(reference.sequence(row), 6) for row in range(8)])
    assert np.array_equal(reference.get_images(reference.mapped), images)
    assert np.array_equal(reference.matrix, np.load(next(db.glob("arrays/matrix.*"))))
    assert reference.matrix == pytest.approx(compute_dssim(images, images), abs=1e-5)
    assert reference.map.project(reference.matrix) == pytest.approx(reference.map.coordinates)
    for queries in (genomes, map(reverse_genome, genomes)):
        for genome, placement in zip(genomes, place(queries, reference), strict=True):
            nearest = placement.neighbours[0]
            assert (nearest.accession, nearest.identity) == (genome.id, 100)
            assert nearest.lineage == genome.lineage
            assert {call.name for call in placement.lineage} <= {name for _, name in genome.lineage}
            if len(genome.sequence) >= BARCODE_LIMIT_BASES:
                assert nearest.dssim == 0
                assert placement.map == pytest.approx(
                    reference.map.coordinates[nearest.row].tolist()
                )
    assert read_mtimes(db) == mtimes


def test_first_write_upgrades_format_and_index(stored_db, tmp_path):
    (db, genomes), new_genomes = stored_db, simulate_genomes(4)[-4:]
    assert open_reference(db).classifier
    fasta, table = write_inputs(tmp_path, new_genomes)
    add(fasta, db, taxonomy=table)
    manifest = open_reference(db).snapshot.manifest
    assert (manifest.format_version, manifest.scheme) == (
        FORMAT_VERSION,
        classifier.get_scheme_versions(),
    )
    assert [event.action for event in manifest.history] == ["build", "add"]
    assert len(os.listdir(db / "arrays")) == len(manifest.arrays)  # noqa: PTH208
    assert {path.name for path in tmp_path.glob("cache/placer/derived/*/*")} <= {LOCK_FILE}
    assert_equivalent_databases(
        db, build_database(tmp_path / "fresh", [*genomes, *new_genomes]).path
    )


def test_stale_index_is_derived_once_in_cache_and_stored_by_next_write(
    tmp_path, monkeypatch, caplog
):
    genomes = simulate_genomes(2)
    db = build_database(tmp_path / "db", genomes).path
    query = replace(genomes[0], sequence=genomes[0].sequence[:-9])
    expected, mtimes = list(place(query, db)), read_mtimes(db)
    new_scheme = classifier.get_scheme_versions() | {"model": "refitted"}
    for module in (classifier, record_stage):
        monkeypatch.setattr(module, "get_scheme_versions", lambda: new_scheme)
    with caplog.at_level("INFO", "placer"):
        assert list(place(query, db)) == list(place(query, db)) == expected
        assert caplog.text.count("indexed again") == 1 and read_mtimes(db) == mtimes
        next(get_index_cache_directory(open_reference(db)).glob("arrays/*")).write_bytes(b"")
        assert list(place(query, db)) == expected
        assert caplog.text.count("indexed again") == 2
        for update_database in (lambda: build_map(db), lambda: remove(genomes[-1].id, db)):
            update_database()
            assert next(place(query, db)).neighbours[0].accession == genomes[0].id
        assert caplog.text.count("indexed again") == 2


def test_stale_index_is_derived_on_open_and_never_by_the_reference(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    reference = open_records(STORED_DATABASES / "format-1")
    with pytest.raises(DatabaseError, match="build-map"):
        _ = reference.classifier
    assert not get_index_cache_directory(reference).exists()
    open_reference(reference.path)
    assert get_index_cache_directory(reference).exists()
