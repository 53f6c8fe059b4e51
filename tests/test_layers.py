"""A module imports only from the packages below its own, and nothing imports TensorFlow."""

import ast
from collections import defaultdict
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

import pbconv

PACKAGE = Path(pbconv.__file__).parent
PACKAGES = [
    "__main__",
    "cli",
    "__init__",
    "api",
    "batch",
    "verify",
    "model",
    "engine",
    "checks",
    "report",
    "data",
    "exporters",
    "analysis",
    "loading",
    "runtime",
    "passes",
    "tuned",
    "decompose",
    "rewrite",
    "infer",
    "ops",
    "kernel",
    "formats",
    "schema",
    "graph",
    "proto",
    "base",
]
DEPTHS = {name: depth for depth, name in enumerate(PACKAGES)}


@cache
def imports():
    """Each module's package and path, with the parts of each name that it imports, anywhere."""
    found = []
    for path in PACKAGE.rglob("*.py"):
        unit = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not getattr(node, "level", 0), f"{path} has a relative import"
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                found += [(unit, path, (prefix + alias.name).split(".")) for alias in node.names]
    return found


def test_imports_lead_down_only():
    wrong = []
    for unit, path, (package, *parts) in imports():
        target = parts[0] if parts and parts[0] in DEPTHS else "__init__"
        assert unit in DEPTHS, f"give {unit} a place in PACKAGES"
        if package == "pbconv" and target != unit and DEPTHS[target] <= DEPTHS[unit]:
            wrong.append(f"{path} imports {target}")
    assert not wrong


def test_no_modules_import_each_other_in_a_cycle():
    """Imports inside functions, and those for the type checker, count too."""
    imported = defaultdict(set)
    for _, path, name in imports():
        ends = [PACKAGE.joinpath(*name[1:end]).with_suffix(".py") for end in (None, -1)]
        if name[0] == "pbconv" and len(name) > 2:
            imported[path].update([end for end in ends if end.exists()][:1])
    assert imported[PACKAGE / "runtime/planner.py"]
    TopologicalSorter(imported).prepare()  # Its error lists the cycle.


def test_each_folder_of_tests_and_cases_is_named_after_a_package():
    root = Path(__file__).parents[1]
    for top, package in ((root / "tests", PACKAGE), (root / "tools/cases", PACKAGE / "ops")):
        for path in top.rglob("*.py"):
            assert (package / path.parent.relative_to(top)).is_dir(), path


def test_outside_packages_keep_to_their_packages():
    users = {}
    for unit, _, name in imports():
        users.setdefault(name[1] if name[:2] == ["pbconv", "proto"] else name[0], set()).add(unit)
    assert not users.keys() & {"tensorflow", "keras", "pickle", "socket", "http"}
    assert users["click"] == {"cli"}
    assert users["subprocess"] == {"report", "verify", "formats"}  # Graphviz, runtimes, jaxlib.
    assert "graph" not in users["proto"] | users["google"]
