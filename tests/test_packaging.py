"""stanch as users install it, outside the checkout."""

import ast
import platform
import re
import sys
import zipfile

import pytest
from interpreters import ROOT

from stanch.supervise.command import SAMPLER

LIBRARIES = [
    "sampler/libstanch.so",
    "sampler/libstanch-resuming.so",
    "sampler/libstanch-visitor.so",
    "sampler/liboverlay.so",
    "sampler/tables.json",
    "cluster/sitecustomize/libstanch.preload",
]
PROBE_MAY_IMPORT = {
    *("__future__", "ast", "collections", "gc", "json", "numbers", "os", "re", "signal", "time"),
    *("contextlib", "dis", "functools", "itertools", "operator", "sys", "types", "typing"),
    "weakref",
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


def test_the_sampler_needs_nothing_newer_than_glibc_2_17():
    versions = re.findall(rb"GLIBC_2\.(\d+)", SAMPLER.read_bytes())
    assert max(map(int, versions)) == 17


def committed_copy(workspace):
    """The working tree as a repository, so that uncommitted changes are tested too."""
    listing = ["git", "-C", ROOT, "ls-files", "--cached", "--others", "--exclude-standard"]
    copy = workspace.folder / "source"
    for name in workspace.plain(*listing, check=True).stdout.splitlines():
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            (copy / name).write_bytes((ROOT / name).read_bytes())
    git = ["git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (["init"], ["add", "."], ["commit", "--message", "Copy"]):
        workspace.plain(*git, *words, check=True)
    return copy


def install(workspace, target, folder, *options):
    home = workspace.folder / folder
    workspace.plain(sys.executable, "-m", "venv", "--without-pip", home, check=True)
    pip = [sys.executable, "-m", "pip", "--python", home / "bin" / "python"]
    workspace.plain(*pip, "install", "--no-compile", *options, target, check=True)
    return home


def test_an_install_from_git_builds_the_sampler(workspace):
    home = install(workspace, f"git+file://{committed_copy(workspace)}", "env", "--no-deps")
    [package] = home.glob("lib/*/site-packages/stanch")
    assert [name for name in LIBRARIES if not (package / name).is_file()] == []


@pytest.mark.slow
def test_the_demo_runs_from_a_wheel(workspace):
    copy = committed_copy(workspace)
    workspace.plain(sys.executable, "-m", "build", "--wheel", "-n", copy, check=True)
    [target] = (copy / "dist").glob(f"*-manylinux_2_17_{platform.machine()}.whl")
    with zipfile.ZipFile(target) as wheel:
        for name in LIBRARIES:
            assert f"stanch/{name}" in wheel.namelist()
    # LD_PRELOAD cannot carry a path with a space.
    home = install(workspace, target, "my env")

    done = workspace.plain(home / "bin" / "stanch", "demo")
    assert done.returncode == 0
    assert "of 42 s" in done.stderr
    assert re.search(r"where +cartpole.py:\d+ +self.updates.append", done.stderr), done.stderr
    assert "Not a leak: train() local agent.replay (deque" in done.stderr

    installed = home / "bin" / "stanch"
    workspace.plain(installed, "report", "--html", "page.html", check=True)
    assert "self.updates.append" in (workspace.folder / "page.html").read_text()
    exports = ["--tensorboard", "board", "--prometheus", "job.prom", "--pprof", "growth.pb.gz"]
    workspace.plain(installed, "export", *exports, check=True)
    assert "agent.updates" in (workspace.folder / "job.prom").read_text()
