import contextlib
import fcntl
import os
import shutil
import signal
import sys
import threading

import pytest
from hypothesis import settings
from interpreters import ROOT, SUPPORTED, find_python
from receivers import Receiver
from workspaces import Workspace

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A shell starts background commands with SIGINT ignored, and the jobs would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(config, items):
    """Start each worker on its share of the slow tests, so that the run does not end on one."""
    workers = getattr(config, "workerinput", {}).get("workercount", 1)
    slow = [item for item in items if item.get_closest_marker("slow")]
    rest = [item for item in items if not item.get_closest_marker("slow")]
    # The cases of one test stay with one worker: side by side, they would starve each other.
    names = list(dict.fromkeys(item.originalname for item in slow))
    ordered = []
    for worker in range(workers):
        # xdist's worksteal gives each worker one stretch of this length.
        share = (len(items) - len(ordered)) // (workers - worker)
        first = [item for item in slow if item.originalname in names[worker::workers]]
        others = max(0, share - len(first))
        ordered += first + rest[:others]
        del rest[:others]
    items[:] = ordered + rest


@pytest.fixture
def workspace(tmp_path):
    space = Workspace(tmp_path)
    yield space
    space.close()


@pytest.fixture
def receiver(workspace):
    workspace.env["no_proxy"] = "127.0.0.1"
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(params=SUPPORTED)
def any_python(request):
    return find_python(request.param) or pytest.skip(f"no Python {request.param} was found")


@pytest.fixture
def framework_python():
    python = ROOT / ".venv-jobs" / "bin" / "python"
    assert python.exists(), "run the tests with `make test`, which installs the frameworks"
    return str(python)


@pytest.fixture(scope="session")
def recordings(tmp_path_factory, worker_id):
    """Record tests/jobs/marked_up.py as `leaky`, `moved` and `fixed`, once for all workers."""
    base = tmp_path_factory.getbasetemp()
    home = (base if worker_id == "master" else base.parent) / "home" / "somebody"
    home.mkdir(parents=True, exist_ok=True)
    with open(home / "lock", "w") as lock, contextlib.closing(Workspace(home)) as space:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (home / "done").exists():
            source = (ROOT / "tests" / "jobs" / "marked_up.py").read_text()
            source = source.replace("HOME", str(home)).replace("ESCAPE", "\x1b[2J")
            runs = []
            for name, edit in (("leaky", ""), ("moved", "\n\n\n"), ("fixed", "")):
                script = home / f"{name} <img src=x onerror=alert(1)>[red].py"
                script.write_text(edit + source)
                options = ["--out", name, "--limit", "2G", "--for", "70"]
                runs.append(
                    space.spawn([space.command, "run", *options, sys.executable, script, name])
                )
            for run in runs:
                run.communicate()
            (home / "done").touch()
    return home


@pytest.fixture
def tool():
    """Give a function that finds an outside program, or skips. `.ci/run` installs them all."""

    def find(name):
        path = f"{ROOT}/.tools/usr/bin:{os.environ['PATH']}"
        return shutil.which(name, path=path) or pytest.skip(f"{name} is not installed")

    return find
