"""The public names exist, and imports run in one direction, without cycles."""

import ast
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

import placer

PACKAGE_ORDER = [
    *(
        "native",
        "sequence",
        "io",
        "taxonomy",
        "ncbi",
        "align",
        "phylogeny",
        "maps",
        "search",
        "models",
    ),
    *("genes", "reads", "classify", "store", "builder", "workflows", "report", "web", "cli"),
]


def read_import_graph(package_directory):
    """Return the modules that each module imports, including late and type-checking imports."""
    paths = {}
    for path in package_directory.rglob("*.py"):
        module = ".".join(path.relative_to(package_directory.parent).with_suffix("").parts)
        paths[module.removesuffix(".__init__")] = path
    graph = {module: set() for module in paths}
    for module, path in paths.items():
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                graph[module] |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{module} has a relative import"
                names = {f"{node.module}.{alias.name}" for alias in node.names}
                graph[module] |= {name if name in paths else node.module for name in names}
    return {module: imported & paths.keys() for module, imported in graph.items()}


def get_package_index(module):
    """Return the index in PACKAGE_ORDER of the package of `module`; -1 for a top-level module."""
    package = module.removeprefix("placer.").partition(".")[0]
    is_package = (Path(placer.__file__).parent / package).is_dir()
    return PACKAGE_ORDER.index(package) if is_package else -1


def test_every_public_name_exists():
    assert all(callable(getattr(placer, name)) for name in placer.__all__)


def test_imports_follow_the_package_order_and_form_no_cycle():
    graph = read_import_graph(Path(placer.__file__).parent)
    del graph["placer.__main__"]
    forward_imports = [
        (module, imported)
        for module in graph
        for imported in graph[module]
        if get_package_index(imported) > get_package_index(module)
    ]
    assert forward_imports == []
    assert set(TopologicalSorter(graph).static_order()) == set(graph)


def test_a_cycle_through_a_late_import_is_detected(tmp_path):
    (tmp_path / "demo").mkdir()
    (tmp_path / "demo" / "a.py").write_text("from demo.b import load")
    (tmp_path / "demo" / "b.py").write_text("def load():\n    from demo import a")
    with pytest.raises(CycleError):
        TopologicalSorter(read_import_graph(tmp_path / "demo")).prepare()
