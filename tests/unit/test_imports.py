"""What each part of the package may import."""

import ast
import graphlib
import importlib.util
import re

from interpreters import ROOT

PROBE_MAY_IMPORT = {
    *("__future__", "ast", "collections", "gc", "json", "numbers", "os", "re", "signal", "time"),
    *("contextlib", "dis", "functools", "itertools", "operator", "sys", "types", "typing"),
    *("io", "weakref", "_signal"),
}


def test_the_probe_imports_only_a_little_of_the_standard_library():
    imported = set()
    for path in (ROOT / "src" / "stanch" / "probe").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(), feature_version=(3, 7))):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module)
    assert imported == PROBE_MAY_IMPORT


LAYERS = [
    {"cli", "testing", "__main__"},
    {"treat"},
    {"doctor", "export", "__init__"},
    {"report", "cluster"},
    {"supervise"},
    {"diagnose", "collect"},
    {"recording", "probe"},
    {"outbox", "intents"},
    {"units", "magic"},
    {"errors"},
]


def test_imports_run_one_way():
    depth = {name: number for number, names in enumerate(LAYERS) for name in names}
    depth["__main__"] = -1
    package = ROOT / "src" / "stanch"
    for path in package.rglob("*.py"):
        own = path.relative_to(package).parts[0].removesuffix(".py")
        for other in set(re.findall(r"from stanch\.(\w+)", path.read_text())) - {own}:
            assert depth[other] > depth[own], f"{path} imports {other}"


def test_no_module_imports_itself_by_way_of_others():
    """Imports inside functions count too, since they are what hides such a circle."""
    source = ROOT / "src"
    paths = {
        ".".join(path.relative_to(source).with_suffix("").parts).removesuffix(".__init__"): path
        for path in source.rglob("*.py")
    }
    imports = {name: set() for name in paths}
    for name, path in paths.items():
        package = ".".join(path.parent.relative_to(source).parts)
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                named = (f"{base}.{alias.name}" for alias in node.names)
                imports[name] |= {each if each in paths else base for each in named}
    assert set(graphlib.TopologicalSorter(imports).static_order()) >= set(paths)
