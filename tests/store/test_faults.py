"""After any interrupted write, either the old or the new database is intact."""

import errno
import itertools
import logging
import os
import random
import shutil
import sys
import time
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import pytest

from placer.builder import map_stage, plan
from placer.builder.open_database import open_reference
from placer.errors import DatabaseBusyError, DatabaseError, DatabaseMissingError
from placer.maps import tiles
from placer.store.transaction import open_transaction
from placer.workflows.build import build_db
from placer.workflows.place import place
from placer.workflows.update import add, build_map, relabel, remove
from tests.processes import (
    CONTEXT,
    KILL_SIGNAL,
    kill_self,
    requires_posix,
    run_in_child,
    start_child,
)
from tests.store.synthetic import (
    STORED_DATABASES,
    build_database,
    read_all_genomes,
    simulate_genomes,
    sort_by_id,
    write_inputs,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")

GENOMES = simulate_genomes(3, 3, 4)
INITIAL_GENOMES = GENOMES[:18]


def read_state(db):
    """Verify ``db`` and return its version and matrix, or None if there is no database."""
    try:
        reference = open_reference(db)
    except DatabaseMissingError:
        return None
    reference.snapshot.verify_checksums()
    return reference.version, reference.map and reference.matrix.tobytes()


class WriteScenario:
    """One kind of write, repeatable from the same initial state."""

    def __init__(self, kind, directory):
        self.kind, self.db = kind, directory / "db"
        self.initial_db = build_database(
            directory / "start", INITIAL_GENOMES, no_map=kind == "build-map"
        ).path
        if kind == "migrate":
            self.initial_db = STORED_DATABASES / "format-1"
        self.fasta, self.table = write_inputs(directory, GENOMES)
        self.last_fasta = write_inputs(directory, GENOMES[-3:], "last")[0]
        self.corrections = write_inputs(
            directory, [replace(INITIAL_GENOMES[0], lineage=INITIAL_GENOMES[-1].lineage)], "fixes"
        )[1]
        self.restore_initial_state()
        self.state_before = read_state(self.db)
        start_time = time.perf_counter()
        self.run()
        self.seconds = time.perf_counter() - start_time
        self.state_after = read_state(self.db)
        assert self.state_after not in (None, self.state_before)
        self.restore_initial_state()

    def restore_initial_state(self):
        shutil.rmtree(self.db, ignore_errors=True)
        if self.kind != "build":
            shutil.copytree(self.initial_db, self.db)

    def run(self):
        if self.kind == "add":
            add(self.fasta, self.db, taxonomy=self.table)
        elif self.kind == "migrate":
            add(self.last_fasta, self.db)
        elif self.kind == "build-map":
            build_map(self.db)
        elif self.kind == "remove":
            remove([INITIAL_GENOMES[3].id, INITIAL_GENOMES[9].id], self.db)
        elif self.kind == "relabel":
            relabel(self.corrections, self.db)
        else:
            build_db(self.fasta, self.db, taxonomy=self.table, k=6, force=self.kind == "rebuild")

    def check_and_finish(self):
        """Assert that no data was lost and that a rerun completes; return the state found."""
        state = read_state(self.db)
        unmapped_states = [(self.state_after[0], None)] if self.kind == "build" else []
        assert state in (self.state_before, self.state_after, *unmapped_states)
        if state != self.state_after:
            self.run()
            assert read_state(self.db) == self.state_after
            arrays = open_reference(self.db).snapshot.manifest.arrays
            assert len(list((self.db / "arrays").iterdir())) == len(arrays)
            assert not (self.db / "placer.unfinished").exists()
        self.restore_initial_state()
        return state


@pytest.fixture(params=["build", "rebuild", "add", "remove", "relabel", "build-map", "migrate"])
def scenario(request, tmp_path):
    return WriteScenario(request.param, tmp_path)


def test_write_survives_sigkill_at_random_times(scenario):
    rng, kill_count = random.Random(0), 0
    marker = scenario.db.with_name("started")

    def run_once_loaded():
        if CONTEXT.get_start_method() == "spawn":
            build_database(scenario.db.with_name("warm-up"), INITIAL_GENOMES, force=True)
        marker.touch()
        scenario.run()

    while kill_count < 4:
        marker.unlink(missing_ok=True)
        child = start_child(run_once_loaded)
        while child.is_alive() and not marker.exists():
            time.sleep(0.001)
        child.join(rng.uniform(0, 1.5 * scenario.seconds))
        child.kill()
        child.join()
        assert child.exitcode in (0, -KILL_SIGNAL)
        kill_count += child.exitcode != 0
        scenario.check_and_finish()


@pytest.mark.parametrize("scenario", ["build", "add", "migrate"], indirect=True)
def test_write_survives_sigkill_during_commit(scenario):
    """The commit is too short for randomly timed signals to hit it."""

    def kill_at_step(step):
        steps = itertools.count()

        def audit_hook(event, _):
            if event in ("os.rename", "os.remove") and next(steps) == step:
                kill_self()

        sys.addaudithook(audit_hook)
        scenario.run()

    states = set()
    for step in itertools.count(0, 13):
        if run_in_child(lambda step=step: kill_at_step(step)) == 0:
            break
        states.add(scenario.check_and_finish())
    assert states - {scenario.state_after} >= {scenario.state_before} and len(states) > 1


@requires_posix
@pytest.mark.parametrize("limit", [100, 3000])
def test_file_size_limit_leaves_database_unchanged(scenario, limit):
    def run_with_limit():
        import resource

        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
        with pytest.raises(DatabaseError, match="Free some space"):
            scenario.run()

    assert run_in_child(run_with_limit) == 0
    assert scenario.check_and_finish() == scenario.state_before


def test_enospc_from_fsync_leaves_database_unchanged(scenario, monkeypatch):
    def raise_enospc(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(DatabaseError, match="No space left"):
        patch.setattr(os, "fsync", raise_enospc)
        scenario.run()
    assert scenario.check_and_finish() == scenario.state_before


def test_free_space_is_checked_before_computing_distances(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=4 * len(GENOMES) ** 2))
    monkeypatch.setattr(tiles, "compute_dssim", None)
    with pytest.raises(DatabaseError, match="MB free"):
        build_database(tmp_path / "db", GENOMES)


def test_lock_rejects_second_writer_but_not_readers(scenario):
    def read_and_write():
        assert read_state(scenario.db) == scenario.state_before
        with pytest.raises(DatabaseBusyError):
            scenario.run()

    with open_transaction(scenario.db):
        assert run_in_child(read_and_write) == 0
    assert scenario.check_and_finish() == scenario.state_before


def test_concurrent_writers_lose_no_records_and_readers_see_consistent_versions(tmp_path):
    db = build_database(tmp_path / "db", INITIAL_GENOMES).path

    def add_each(genomes):
        for genome in genomes:
            fasta, table = write_inputs(tmp_path, [genome], genome.id)
            while True:
                try:
                    add(fasta, db, taxonomy=table)
                    break
                except DatabaseBusyError:
                    time.sleep(0.02)

    writers = [start_child(partial(add_each, GENOMES[start : start + 4])) for start in (18, 22)]
    while any(writer.is_alive() for writer in writers):
        reference = open_reference(db)
        time.sleep(0.01)
        assert len(reference.ids) == len(reference.matrix) == len(reference.sequences)
    assert [writer.exitcode for writer in writers] == [0, 0]
    assert read_all_genomes(db) == sort_by_id(GENOMES[:26])


@pytest.mark.parametrize("scenario", ["build", "add"], indirect=True)
def test_killed_write_resumes_from_valid_tiles(scenario, monkeypatch, caplog):
    def kill_before_mds():
        map_stage.fit_map = lambda *_: kill_self()
        scenario.run()

    assert abs(run_in_child(kill_before_mds)) == KILL_SIGNAL
    truncated, corrupted, *valid = (scenario.db / "placer.unfinished" / "tiles").iterdir()
    truncated.write_bytes(truncated.read_bytes()[:-3])
    corrupted.write_bytes(bytes([corrupted.read_bytes()[0] ^ 1]) + corrupted.read_bytes()[1:])
    computed, compute_tile = [], tiles._compute_tile
    monkeypatch.setattr(
        tiles, "_compute_tile", lambda *tile: computed.append(1) or compute_tile(*tile)
    )
    with caplog.at_level(logging.INFO, "placer"):
        scenario.run()
    assert len(computed) == 2 and f"Resuming: {len(valid)} of" in caplog.text
    assert read_state(scenario.db) == scenario.state_after


@pytest.mark.parametrize("resume", [build_map, lambda db: build_database(db, GENOMES)])
def test_interrupted_map_leaves_a_queryable_database(tmp_path, monkeypatch, resume):
    db = tmp_path / "db"
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(map_stage, "fit_map", None)
        build_database(db, GENOMES)
    assert "'placer build-map' resumes it" in open_reference(db).map_note
    assert next(place(GENOMES[0], db)).neighbours[0].accession == GENOMES[0].id
    with pytest.raises(DatabaseError, match="already holds a database"):
        build_database(db, INITIAL_GENOMES)
    monkeypatch.setattr(tiles, "compute_dssim", None)
    assert resume(db).map_note is None and len(open_reference(db).mapped) == len(GENOMES)


def test_large_add_commits_before_its_map_and_reuses_distances(tmp_path, monkeypatch):
    scenario = WriteScenario("add", tmp_path)
    monkeypatch.setattr(plan, "MIN_LONG_MAP_PAIRS", 10)
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(map_stage, "fit_map", None)
        scenario.run()
    assert read_state(scenario.db) == (scenario.state_after[0], None)
    monkeypatch.setattr(tiles, "compute_dssim", None)
    scenario.run()
    assert read_state(scenario.db) == scenario.state_after


@requires_posix
@pytest.mark.parametrize("scenario", ["add"], indirect=True)
def test_soft_lock_excludes_writers_without_flock(scenario, monkeypatch):
    def raise_enolck(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.flock", raise_enolck)
    with (
        open_transaction(scenario.db),
        pytest.raises(DatabaseBusyError, match=r"delete .*placer\.busy"),
    ):
        scenario.run()
    assert scenario.check_and_finish() == scenario.state_before


def test_update_keeps_tiles_of_interrupted_replacement(tmp_path, monkeypatch):
    db = build_database(tmp_path / "db", INITIAL_GENOMES).path
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(map_stage, "fit_map", None)
        build_database(db, GENOMES, force=True)
    remove(INITIAL_GENOMES[0].id, db)
    monkeypatch.setattr(tiles, "compute_dssim", None)
    assert build_database(db, GENOMES, force=True).genomes == len(GENOMES)


def test_tiles_of_other_genomes_are_not_reused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(map_stage, "fit_map", None)
        build_database(tmp_path / "db", GENOMES)
    edited = [replace(GENOMES[0], sequence=GENOMES[0].sequence[:2050]), *GENOMES[1:]]
    assert read_state(build_database(tmp_path / "db", edited, force=True).path) == read_state(
        build_database(tmp_path / "b", edited).path
    )
