"""Record the argument types of the kernels that each sample job of ``placer compile`` calls.

    python -m scripts.record_signatures

This rewrites placer/native/signatures.json, from which a first run compiles in parallel.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from placer.cli.compile import SAMPLE_JOBS
from placer.native.jit import Kernel, kernels
from placer.native.signatures import SIGNATURES_PATH, Signatures, encode_type, get_qualified_name


def record_signatures() -> dict[str, Signatures]:
    """Run the sample jobs; return the signatures that each was the first in this process to use."""
    recorded: dict[str, Signatures] = {}
    seen_counts: dict[Kernel, int] = {}
    with TemporaryDirectory() as directory:
        for job, run_job in SAMPLE_JOBS.items():
            run_job(Path(directory))
            recorded[job] = {}
            for kernel in sorted(kernels, key=_get_compilation_order):
                signatures = kernel.dispatcher.signatures
                if new_signatures := signatures[seen_counts.get(kernel, 0) :]:
                    encoded = [list(map(encode_type, types)) for types in new_signatures]
                    recorded[job][get_qualified_name(kernel)] = sorted(encoded, key=str)
                seen_counts[kernel] = len(signatures)
    return recorded


def _get_compilation_order(kernel: Kernel) -> tuple[int, str]:
    """Return a sort key that puts long modules first, so that the workers finish together."""
    source = Path(sys.modules[kernel.__module__].__file__ or "").read_text("utf-8")
    return -source.count("\n"), get_qualified_name(kernel)


def format_signatures(recorded: dict[str, Signatures]) -> str:
    """Return ``recorded`` as JSON with one line for each kernel."""
    sections = (
        f' "{job}": {{\n'
        + ",\n".join(f'  "{name}": {json.dumps(value)}' for name, value in signatures.items())
        + "\n }"
        for job, signatures in recorded.items()
    )
    return "{\n" + ",\n".join(sections) + "\n}\n"


if __name__ == "__main__":
    SIGNATURES_PATH.write_text(format_signatures(record_signatures()), "utf-8", newline="\n")
