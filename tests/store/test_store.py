import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from placer.builder.open_database import open_reference
from placer.errors import (
    DatabaseDamagedError,
    DatabaseError,
    DatabaseMissingError,
    DatabaseTooNewError,
)
from placer.sequence.collection import Sequences, concatenate_in_memory
from placer.sequence.records import RANKS, Genome, Taxon
from placer.store import columns, snapshot
from placer.store.transaction import open_transaction
from placer.workflows.update import add, relabel, remove
from tests.store.synthetic import build_database, simulate_genomes, write_inputs

GENOMES = simulate_genomes()


@pytest.fixture
def db(tmp_path):
    return build_database(tmp_path / "db", GENOMES[1:]).path


def load_all_arrays(reference):
    return dict(reference.snapshot)


def flip_bit(path, offset):
    content = path.read_bytes()
    with path.open("r+b") as file:
        file.seek(offset % len(content))
        file.write(bytes([content[offset] ^ 1]))


def test_files_are_plain_npy_and_arrays_are_read_only_ndarrays(db):
    reference = open_reference(db)
    for name, array in load_all_arrays(reference).items():
        (path,) = (db / "arrays").glob(f"{name}.{'?' * 16}.npy")
        np.testing.assert_array_equal(np.load(path, allow_pickle=False), array)
        assert type(array) is np.ndarray and array.flags.aligned and not array.flags.writeable


texts = st.text(st.characters(exclude_categories=()))
taxa = st.builds(Taxon, st.sampled_from([None, *RANKS]), st.sampled_from(["Morus", "é", "b"]))


@given(texts, texts, st.none() | st.integers(1), st.lists(st.tuples(texts, texts)).map(tuple))
def test_metadata_round_trip(id, organism, taxid, extra):
    metadata = columns.encode_metadata(Genome(id, b"", organism, taxid=taxid, extra=extra))
    decoders = (
        columns.decode_id,
        columns.decode_organism,
        columns.decode_taxid,
        columns.decode_extra_columns,
    )
    assert [decode(metadata) for decode in decoders] == [id, organism, taxid, extra]


@given(st.lists(st.lists(taxa, max_size=4).map(tuple)))
def test_lineage_round_trip(lineages):
    arrays = columns.pack_lineages(lineages, np.arange(len(lineages)))
    stored = columns.LazyColumn(arrays["leaves"], columns.LineageTable(arrays).get_lineage)
    assert stored[::-1] == tuple(lineages[::-1])
    assert list(stored) == lineages


@given(st.lists(st.lists(st.binary(min_size=1, max_size=4), max_size=2)), st.randoms())
def test_merge_strings_matches_list_after_any_updates(additions, random):
    expected = [bytes([n]) * 3 for n in range(60)]
    stored = Sequences.from_bytes(expected)
    for added in additions:
        combined = expected + added
        indices = np.array(random.sample(range(len(combined)), len(combined) - random.randrange(2)))
        stored = columns.merge_strings(
            stored, Sequences.from_bytes(added), indices, concatenate_in_memory, compact=False
        )
        expected = [combined[index] for index in indices]
        assert list(stored) == expected
        assert len(stored.bases) + len(stored.appended_bases) <= 1.2 * stored.lengths.sum()


def test_unstaged_temporary_array_deletes_its_file_when_collected(tmp_path):
    with open_transaction(tmp_path) as transaction:
        array = transaction.write_temporary_array([np.arange(3), np.arange(2)], np.uint64)
        assert array.tolist() == [0, 1, 2, 0, 1] and list(tmp_path.glob("*/draft/*"))
        del array
        assert not list(tmp_path.glob("*/draft/*"))


def test_sorted_ids_support_index_and_membership(db):
    ids = open_reference(db).ids
    assert [ids.index(id) for id in ids] == list(range(len(ids)))
    assert not any(id in ids for id in ("", "aaa.1", "baa", "zzz", None))
    with pytest.raises(ValueError, match="zzz"):
        ids.index("zzz")


@pytest.mark.parametrize("min_mmap_bytes", [1, 1 << 30])
def test_corrupt_array_raises_on_access(db, monkeypatch, min_mmap_bytes):
    monkeypatch.setattr(snapshot, "_MIN_MMAP_BYTES", min_mmap_bytes)
    load_all_arrays(open_reference(db))
    for path in (db / "arrays").iterdir():
        for offset in (12, -1):  # in the header, and in the values
            flip_bit(path, offset)
            with pytest.raises(DatabaseDamagedError, match=path.name):
                open_reference(db).snapshot[path.name.rsplit(".", 2)[0]]
            flip_bit(path, offset)


def test_a_large_file_is_hashed_once_for_each_copy(tmp_path, monkeypatch):
    monkeypatch.setattr(snapshot, "_MIN_MMAP_BYTES", 1)
    db = build_database(tmp_path / "db", GENOMES).path
    hashed, checksum = [], snapshot.xxh3_64_hexdigest
    monkeypatch.setattr(snapshot, "xxh3_64_hexdigest", lambda b: hashed.append(1) or checksum(b))
    files = len(load_all_arrays(open_reference(db)))
    assert not hashed
    copy = shutil.copytree(db, tmp_path / "copy")
    for _ in range(2):
        load_all_arrays(open_reference(copy))
        assert len(hashed) == files
    open_reference(copy).snapshot.verify_checksums()
    assert len(hashed) == 2 * files


def test_silent_corruption_is_detected_before_compaction(tmp_path, monkeypatch):
    monkeypatch.setattr(snapshot, "_MIN_MMAP_BYTES", 1)
    db = build_database(tmp_path / "db", GENOMES).path
    flip_bit(next((db / "arrays").glob("sequences.main.*")), -5)
    open_reference(db).snapshot.mark_verified(["sequences.main"])
    with pytest.raises(DatabaseDamagedError):
        remove([genome.id for genome in GENOMES[:9]], db)


def test_corrupt_manifest_raises(db):
    path, expected = db / "manifest.json", open_reference(db).snapshot.manifest
    for offset in range(0, path.stat().st_size, 7):
        flip_bit(path, offset)
        try:
            actual = open_reference(db).snapshot.manifest
        except DatabaseError:
            pass
        else:  # the seventeenth digit of a float may not change its value
            assert actual == expected
        flip_bit(path, offset)


def test_truncated_or_missing_file_raises_on_open(db):
    for path in [db / "manifest.json", *(db / "arrays").iterdir()]:
        content = path.read_bytes()
        for size in (0, len(content) - 2):
            path.write_bytes(content[:size])
            with pytest.raises(DatabaseDamagedError, match=path.name):
                open_reference(db)
        path.unlink()
        with pytest.raises(DatabaseError):
            open_reference(db)
        path.write_bytes(content)


@pytest.mark.parametrize("array_name", ["matrix", "images", "sequences.main"])
def test_update_rejects_corrupt_database(db, tmp_path, array_name):
    fasta, table = write_inputs(tmp_path, GENOMES)
    manifest = (db / "manifest.json").read_bytes()
    flip_bit(next((db / "arrays").glob(f"{array_name}.*")), -5)
    for update in (lambda: add(fasta, db), lambda: remove("baa.1", db), lambda: relabel(table, db)):
        with pytest.raises(DatabaseDamagedError):
            update()
    assert (db / "manifest.json").read_bytes() == manifest


def test_forced_rebuild_repairs_corruption(db):
    flip_bit(next((db / "arrays").glob("matrix.*")), -5)
    (db / "manifest.json").write_text("{")
    build_database(db, GENOMES[1:], force=True)
    assert load_all_arrays(open_reference(db))


def test_newer_format_version_raises(db):
    manifest = json.loads((db / "manifest.json").read_text())
    (db / "manifest.json").write_text(json.dumps(manifest | {"format_version": 3}))
    with pytest.raises(DatabaseTooNewError, match="upgrade"):
        open_reference(db)


def test_directory_without_database_raises(tmp_path, monkeypatch):
    (tmp_path / "manifest.json").write_text('{"name": "a web app"}')
    for path in (tmp_path, tmp_path / "absent", tmp_path / "manifest.json"):
        with pytest.raises(DatabaseMissingError):
            open_reference(path)
    monkeypatch.setenv("PLACER_DB", str(tmp_path / "absent"))
    with pytest.raises(DatabaseMissingError):
        open_reference()
    with pytest.raises(DatabaseMissingError):
        remove("x")
    assert not (tmp_path / "absent").exists()


def test_a_moved_read_only_copy_works_and_is_not_written_to(db, tmp_path):
    expected = load_all_arrays(open_reference(db))
    copy = shutil.copytree(db, tmp_path / "elsewhere é")
    shutil.rmtree(db)
    (copy / "placer.lock").unlink(missing_ok=True)
    paths = [copy, *copy.rglob("*")]
    for path in paths:
        path.chmod(0o555)
    times = [path.stat().st_mtime_ns for path in paths]
    np.testing.assert_equal(load_all_arrays(open_reference(copy)), expected)
    assert [path.stat().st_mtime_ns for path in paths] == times


def test_an_open_reference_outlives_later_writes(db, monkeypatch):
    monkeypatch.setattr(snapshot, "_MIN_MMAP_BYTES", 1)
    expected = {name: array.copy() for name, array in load_all_arrays(open_reference(db)).items()}
    untouched = open_reference(db)
    remove("baa.1", db)
    np.testing.assert_equal(load_all_arrays(untouched), expected)


def test_commit_during_open_yields_new_version(db, monkeypatch):
    read_manifest = snapshot.read_manifest

    def read_manifest_then_commit(directory):
        manifest = read_manifest(directory)
        monkeypatch.setattr(snapshot, "read_manifest", read_manifest)
        remove("baa.1", db)
        return manifest

    monkeypatch.setattr(snapshot, "read_manifest", read_manifest_then_commit)
    reference = open_reference(db)
    assert len(reference) == len(reference.matrix) == len(GENOMES) - 2
