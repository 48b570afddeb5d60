"""The cache, on a small package named placer whose kernels compile quickly."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import placer
from placer.native import jit

SOURCES = {
    "__init__.py": "",
    "constants.py": "BASE = 1\n",
    "unrelated.py": "",
    "inner.py": """
from placer.constants import BASE
from placer.native.jit import jit_kernel
@jit_kernel(inline="always")
def scaled(x):
    return 10 * x + BASE
""",
    "outer.py": """
from placer import inner
from placer.native.jit import jit_kernel
@jit_kernel()
def answer(x):
    return inner.scaled(x)
""",
    "other.py": """
from placer.native.jit import jit_kernel
@jit_kernel()
def add(x, y):
    return x + y
@jit_kernel()
def add_constants(x):
    return add(x, 1) + add(x, 2)
""",
}
PROGRAM = """
import logging
logging.basicConfig(level=logging.INFO)
from placer.outer import answer
print(answer(2))
"""
PRECOMPILE = """
import logging
from contextlib import nullcontext
from placer.native.precompile import precompile_on_cache_miss
from placer.outer import answer
logging.basicConfig(level=logging.INFO)
reports = []
def record_progress(stage, done, total):
    reports.append((done, total))
with precompile_on_cache_miss(("job",), 2, lambda: nullcontext(record_progress)):
    answer(2)
"""
USE_OTHER = "from placer.other import add_constants; assert add_constants(1) == 5"
FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"


@pytest.fixture
def package(tmp_path):
    """A package beside which nothing can be cached, even by root."""
    directory = tmp_path / "site" / "placer"
    directory.mkdir(parents=True)
    for name, text in SOURCES.items():
        (directory / name).write_text(text)
    shutil.copytree(
        Path(jit.__file__).parent, directory / "native", ignore=lambda *_: ["__pycache__"]
    )
    (directory / "native" / "__pycache__").touch()
    for name in "errors.py", "parallel.py", "progress.py", "system.py":
        shutil.copy(Path(placer.__file__).with_name(name), directory)
    return directory


def run_kernel(package, home, prelude="", **variables):
    """The kernel's answer, and how often compilation was announced."""
    environment = os.environ | {"HOME": str(home), "XDG_CACHE_HOME": str(home / "cache")}
    environment.pop("NUMBA_CACHE_DIR", None)
    environment |= variables
    command = [sys.executable, "-B", "-c", prelude + PROGRAM]
    process = subprocess.run(
        command, cwd=package.parent, env=environment, capture_output=True, text=True, check=False
    )
    assert process.returncode == 0, process.stderr
    return int(process.stdout), process.stderr.count("Compiling")


def test_a_kernel_is_compiled_again_when_and_only_when_what_it_uses_changes(package, tmp_path):
    assert run_kernel(package, tmp_path) == (21, 1)
    (package / "unrelated.py").write_text("CHANGED = True\n")
    assert run_kernel(package, tmp_path) == (21, 0)
    (package / "constants.py").write_text("BASE = 2\n")
    assert run_kernel(package, tmp_path) == (22, 1)
    (package / "inner.py").write_text(SOURCES["inner.py"].replace("10", "20"))
    assert run_kernel(package, tmp_path) == (42, 1)


def test_damaged_cache_files_are_replaced(package, tmp_path):
    run_kernel(package, tmp_path)
    (index,), (code,) = tmp_path.rglob("*.nbi"), tmp_path.rglob("*.nbc")
    index.write_bytes(b"")
    assert run_kernel(package, tmp_path) == (21, 1)
    intact = code.read_bytes()
    code.write_bytes(intact[:200] + bytes(1000) + intact[1200:])
    assert run_kernel(package, tmp_path) == (21, 1)
    assert run_kernel(package, tmp_path) == (21, 0)


def test_with_nowhere_to_cache_it_still_runs(package, tmp_path):
    (tmp_path / "no home").touch()
    assert run_kernel(package, tmp_path / "no home") == (21, 1)
    assert run_kernel(package, tmp_path, FULL_DISK) == (21, 1)


def test_each_cpu_type_has_its_own_cache_directory(package, tmp_path):
    assert run_kernel(package, tmp_path) == (21, 1)
    assert run_kernel(package, tmp_path, NUMBA_CPU_NAME="generic") == (21, 1)
    assert len({path.parent for path in tmp_path.rglob("*.nbc")}) == 2
    assert run_kernel(package, tmp_path) == (21, 0)


def test_a_new_signature_compiles_when_the_filled_cache_cannot_be_written(package, tmp_path):
    run_kernel(package, tmp_path)
    saved_files = set(tmp_path.rglob("*.nbc"))
    quota = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))"
    assert run_kernel(package, tmp_path, quota) == (21, 0)
    new_signature = f"{quota}; from placer.outer import answer; assert answer(0.5) == 6"
    assert run_kernel(package, tmp_path, new_signature)[0] == 21
    assert set(tmp_path.rglob("*.nbc")) == saved_files


def test_a_kernel_is_compiled_once_for_all_constant_arguments(package, tmp_path):
    prelude = f"""
import logging
from numba.core import event
logging.basicConfig(level=logging.INFO)
with event.install_recorder("numba:compile") as recorder:
    {USE_OTHER}
names = [record.data["dispatcher"].__name__ for _, record in recorder.buffer if record.is_start]
assert names == ["add_constants", "add"], names
"""
    assert run_kernel(package, tmp_path, prelude) == (21, 1)


@pytest.fixture
def recorded_package(package):
    """The package with a job of both its modules, and of two outdated signatures."""
    signatures = {
        "placer.outer:answer": [["int64"]],
        "placer.other:removed": [["int64"]],
        "placer.other:add_constants": [["int64", "int64"], ["int64"]],
    }
    (package / "native" / "signatures.json").write_text(json.dumps({"job": signatures}))
    return package


def test_the_first_cache_miss_compiles_the_whole_job(recorded_package, tmp_path):
    check_progress = "assert (reports[0], reports[-1]) == ((0, 2), (2, 2))"
    assert run_kernel(recorded_package, tmp_path, PRECOMPILE + check_progress) == (21, 1)
    assert run_kernel(recorded_package, tmp_path, PRECOMPILE + USE_OTHER) == (21, 0)


def test_concurrent_first_runs_leave_one_intact_cache(recorded_package, tmp_path):
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(run_kernel, recorded_package, tmp_path, PRECOMPILE) for _ in range(2)]
    assert [run.result()[0] for run in runs] == [21, 21]
    assert run_kernel(recorded_package, tmp_path, USE_OTHER) == (21, 0)


def test_no_workers_start_without_a_writable_cache(recorded_package, tmp_path):
    (tmp_path / "no home").touch()
    prelude = PRECOMPILE + "assert not reports"
    assert run_kernel(recorded_package, tmp_path / "no home", prelude) == (21, 1)
    run_kernel(recorded_package, tmp_path, "import placer.outer; placer.outer.answer(0.5)")
    for path in tmp_path.rglob("*.nb[ic]"):
        path.unlink()
    quota = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))"
    assert run_kernel(recorded_package, tmp_path, quota + prelude) == (21, 1)


def test_an_interrupt_stops_the_workers(recorded_package, tmp_path):
    interrupt = "from placer.native.precompile import interrupted; interrupted.set()"
    check_workers = """
import multiprocessing
for child in multiprocessing.active_children():
    child.join(10)
assert reports == [(0, 2)] and not multiprocessing.active_children()
"""
    assert run_kernel(recorded_package, tmp_path, interrupt + PRECOMPILE + check_workers) == (21, 1)
    assert not any(tmp_path.rglob("*add_constants*"))
