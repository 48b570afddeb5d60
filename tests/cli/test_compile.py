"""``placer compile`` reaches the kernels of every command, and their signatures are recorded."""

import json
import subprocess
import sys
from pathlib import Path

import placer
from placer.native.signatures import SIGNATURES_PATH

PROGRAM = """
import json
from placer.native.jit import kernels
from placer.native.signatures import decode_type, encode_type
from scripts.record_signatures import record_signatures

recorded = record_signatures()
for kernel in kernels:
    for signature in kernel.dispatcher.signatures:
        assert tuple(decode_type(encode_type(item)) for item in signature) == signature
print(json.dumps(recorded))
"""


def test_the_command_reports_success():
    command = [sys.executable, "-m", "placer", "compile"]
    process = subprocess.run(command, capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "The compiled code is cached.\n")


def test_the_recorded_signatures_are_current_and_cover_every_package():
    package_directory = Path(placer.__file__).parent
    process = subprocess.run(
        [sys.executable, "-c", PROGRAM],
        cwd=package_directory.parent,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    recorded = json.loads(process.stdout)
    assert recorded == json.loads(SIGNATURES_PATH.read_bytes()), (
        "Run 'python -m scripts.record_signatures'."
    )
    expected = {
        path.parent.name
        for path in package_directory.rglob("*.py")
        if "@jit_kernel" in path.read_text("utf-8")
    }
    assert {name.split(".")[1] for job in recorded.values() for name in job} == expected
