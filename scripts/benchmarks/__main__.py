"""python -m scripts.benchmarks NAME ..., where NAME is a module here that has ``main(argv)``."""

import os
import pkgutil
import sys
from importlib import import_module

from scripts import benchmarks


def main(argv: list[str]) -> None:
    names = [module.name for module in pkgutil.iter_modules(benchmarks.__path__)]
    requested_name = argv[0].replace("-", "_") if argv else None
    if requested_name in names and hasattr(
        module := import_module(f"{benchmarks.__name__}.{requested_name}"), "main"
    ):
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
        sys.argv[0] = f"python -m scripts.benchmarks {requested_name}"
        module.main(argv[1:])
        return
    print("usage: python -m scripts.benchmarks NAME [--help] ...\n")
    for name in names:
        if not name.startswith("_"):
            module = import_module(f"{benchmarks.__name__}.{name}")
            if hasattr(module, "main"):
                print(f"  {name:<12} {(module.__doc__ or '').splitlines()[0]}")
    sys.exit(0 if argv in (["-h"], ["--help"]) else 2)


if __name__ == "__main__":
    main(sys.argv[1:])
