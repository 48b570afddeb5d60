import os
import signal
import socket
import subprocess
import sys

import numpy as np
import pytest

from placer.builder.open_database import open_reference
from placer.errors import NetworkError
from placer.maps import tiles, workers
from placer.maps.cgr import compute_cgr
from placer.maps.dssim import compute_dssim
from placer.maps.tiles import PROGRESS_STAGE, compute_distance_matrix
from tests.store.synthetic import build_database, simulate_genomes

GENOMES = simulate_genomes(5, 5, 6)


@pytest.mark.parametrize("count, threads", [(1, 1), (16, 2), (17, 1), (150, 3)])
def test_tiles_make_the_same_matrix_as_one_call(count, threads):
    images = np.stack([compute_cgr(genome.sequence, 5) for genome in GENOMES[:count]])
    reports = []
    matrix = compute_distance_matrix(images, threads=threads, progress=lambda *r: reports.append(r))
    assert np.array_equal(matrix, compute_dssim(images, images))
    assert reports == sorted(reports) and reports[-1][1] == reports[-1][2]


def test_a_cluster_that_loses_a_worker_builds_the_same_database(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    local = build_database(tmp_path / "local", GENOMES)
    monkeypatch.setattr(tiles, "compute_dssim", None)  # so only the workers can compute
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=tmp_path,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        worker_pids = list(client.run(os.getpid).values())

        def kill_midway(stage, done, total):
            if stage == PROGRESS_STAGE and total / 3 < done < total and len(worker_pids) == 2:
                os.kill(worker_pids.pop(), signal.SIGKILL)

        address = cluster.scheduler_address
        remote = build_database(
            tmp_path / "remote", GENOMES, scheduler=address, progress=kill_midway
        )
    assert len(worker_pids) == 1
    assert remote.version == local.version
    assert np.array_equal(open_reference(remote.path).matrix, open_reference(local.path).matrix)


def test_an_absent_scheduler_is_a_clear_error(tmp_path, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(workers, "CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        with pytest.raises(NetworkError, match="Cannot reach a Dask scheduler"):
            build_database(
                tmp_path / "db",
                GENOMES[:3],
                scheduler=f"127.0.0.1:{unlistening_socket.getsockname()[1]}",
            )


def test_a_worker_of_another_release_is_refused():
    with pytest.raises(NetworkError, match="on every worker"):
        tiles._compute_tile(np.zeros((1, 16), np.uint64), None, "0.0.0")


def test_a_scheduler_without_placer_is_a_clear_error(tmp_path):
    pytest.importorskip("distributed")
    program = """
import sys
sys.modules["placer"] = None
from distributed import LocalCluster
with LocalCluster(
    n_workers=1, processes=False, protocol="tcp://", host="127.0.0.1", dashboard_address=None,
    scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
) as cluster:
    print(cluster.scheduler_address, flush=True)
    sys.stdin.read()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", program], text=True, **pipes) as cluster:
        address = cluster.stdout.readline().strip()
        with pytest.raises(NetworkError, match="on the scheduler and on every worker"):
            build_database(tmp_path / "db", GENOMES[:3], scheduler=address)
