import contextlib
import fcntl
import json
import os
import queue
import shutil
import signal
import subprocess
import sys
import textwrap
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import msgspec
import pytest
from hypothesis import settings
from interpreters import ROOT, SUPPORTED, find_python

from stanch.collect.host import LOCAL
from stanch.collect.sampler_tables import SamplerTables
from stanch.diagnose.machines import diagnose_job
from stanch.errors import StanchError
from stanch.recording.reader import read_parts
from stanch.supervise.command import SAMPLER

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

PATIENCE_SECONDS = 300
# For Ray, which probes outside addresses. With pids of its own, its daemons end with the test.
OWN_NETWORK = ["unshare", "-rnpf", "--mount-proc", "--kill-child"]
OWN_NETWORK += ["sh", "-c", 'ip link set lo up && "$@"', "sh"]
# A shell starts background commands with it ignored, and the jobs would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def after(commands):
    """Of a shell, in a mount namespace of its own."""
    return ["unshare", "-rm", "sh", "-c", f'{commands} && exec "$@"', "sh"]


def on_host(name):
    return ["unshare", "-ru", "sh", "-c", f'hostname {name} && exec "$@"', "sh"]


def as_init(host="pod", termination_log=None):
    """PID 1 of a container, which may have that file as its /dev/termination-log."""
    steps = [f"hostname {host}"]
    if termination_log:
        steps += ["mkdir -p dev", "mount -t tmpfs none dev", "mkdir dev/shm"]
        files = {"null": "/dev/null", "urandom": "/dev/urandom", "termination-log": termination_log}
        steps += [f"touch dev/{n} && mount --bind {path} dev/{n}" for n, path in files.items()]
        steps.append("mount --rbind dev /dev")
    script = " && ".join([*steps, 'exec "$@"'])
    return ["unshare", "-rupf", "--mount-proc", "--kill-child", "sh", "-c", script, "sh"]


def next_said(run):
    """By `stanch run`, after the line that says where it records."""
    line = run.stderr.readline()
    return run.stderr.readline() if line.startswith("stanch: recording in") else line


def pytest_collection_modifyitems(config, items):
    """Starts each worker on its part of the slow tests, so that the run does not end on one."""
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


class SampledJob:
    """A job with the sampler and no doctor. It prints a word at each stage, and waits."""

    def __init__(self, process, first_word):
        self.process = process
        self.expect(first_word)
        self.tables = SamplerTables.find(LOCAL, process.pid)

    def expect(self, word):
        assert self.process.stdout.readline() == f"{word}\n", self.process.stderr.read()

    def go_on(self):
        print(file=self.process.stdin, flush=True)

    def samples(self):
        return self.tables.samples(self.tables.header())

    def finish(self):
        """Returns the last samples."""
        samples = self.samples()
        self.tables.close()
        assert (self.process.communicate("\n")[1], self.process.returncode) == ("", 0)
        return samples


class Workspace:
    """A folder in which to run the real `stanch` command."""

    command = str(Path(sys.executable).parent / "stanch")

    def __init__(self, folder):
        self.folder = folder
        self.env = os.environ | {"XDG_STATE_HOME": str(folder / "state"), "OMP_NUM_THREADS": "1"}
        self.env.pop("STANCH_NOTIFY", None)
        self.started = []

    def write(self, name, source):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(textwrap.dedent(source).lstrip("\n"))
        return path

    def job(self, name, saved_as=None):
        source = (ROOT / "tests" / "jobs" / name).read_text()
        return self.write(saved_as or name, source).name

    def line_of(self, name, text):
        lines = (self.folder / name).read_text().splitlines()
        [number] = [number for number, line in enumerate(lines, 1) if text in line]
        return number

    def plain(self, *words, **options):
        options = {"env": self.env, "capture_output": True, "text": True, **options}
        return subprocess.run(words, cwd=self.folder, timeout=PATIENCE_SECONDS, **options)

    def stanch(self, *words, **options):
        return self.plain(self.command, *words, **options)

    def run(self, *words, **options):
        return self.stanch("run", "--out", "rec", *words, **options)

    def forcing(self, count, *job):
        """The command for a run with so many snapshots, back to back."""
        script = ROOT / "tests" / "stress" / "forcing.py"
        return [sys.executable, script, str(count), "run", "--out", "rec", *job]

    def forced(self, count, *job):
        """Returns what the job printed."""
        run = self.spawn(self.forcing(count, *job))
        output, errors = run.communicate(timeout=PATIENCE_SECONDS + 10 * count)
        assert run.returncode == 0 and "internal error" not in errors, errors
        return output

    def spawn(self, command, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        options = {**pipes, "text": True, "start_new_session": True, "env": self.env, **options}
        self.started.append(subprocess.Popen(command, cwd=self.folder, **options))
        return self.started[-1]

    def start(self, *words, within=(), **options):
        return self.spawn([*within, self.command, "run", "--out", "rec", *words], **options)

    def sampled(self, *command, until, **env):
        env = self.env | {"LD_PRELOAD": str(SAMPLER)} | env
        return SampledJob(self.spawn(command, env=env), until)

    def report(self):
        done = self.stanch("report", "rec", "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def _when(self, read, condition, pause):
        deadline = time.monotonic() + PATIENCE_SECONDS
        latest = None
        while time.monotonic() < deadline:
            with contextlib.suppress(StanchError):
                latest = read(read_parts(self.folder / "rec"))
                if condition(latest):
                    return latest
            if self.started[-1].poll() is not None:
                pytest.fail(f"the job ended early: {self.started[-1].communicate()}")
            time.sleep(pause)
        pytest.fail(f"it never happened: {getattr(latest, 'notes', latest)}")

    def recording_when(self, condition):
        return self._when(lambda parts: parts[0], condition, pause=0.5)

    def report_when(self, condition):
        return self._when(
            lambda parts: msgspec.to_builtins(diagnose_job(parts), enc_hook=float),
            condition,
            pause=2,
        )

    def close(self):
        while self.started:
            process = self.started.pop()
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            with process:
                pass


@pytest.fixture
def workspace(tmp_path):
    space = Workspace(tmp_path)
    yield space
    space.close()


class Receiver(ThreadingHTTPServer):
    """Of webhooks. `answers` has its next statuses, where None is no answer at all."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            status = self.server.answers.pop(0) if self.server.answers else 200
            self.server.bodies.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            if status is None:
                self.rfile.read()
            else:
                self.send_response(status)
                self.send_header("Location", "/elsewhere")
                self.end_headers()

        def log_message(self, *_):
            pass

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answers, self.bodies = [], queue.Queue()

    def next(self):
        return self.bodies.get(timeout=PATIENCE_SECONDS)

    def so_far(self):
        return [self.next() for _ in range(self.bodies.qsize())]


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


@pytest.fixture(
    params=[
        pytest.param(version, marks=pytest.mark.long if index % 2 else ())
        for index, version in enumerate(SUPPORTED)
    ]
)
def every_other_python(request):
    """For tests that wait half a minute. `make test-long` runs the versions in between."""
    return find_python(request.param) or pytest.skip(f"no Python {request.param} was found")


@pytest.fixture
def framework_python():
    python = ROOT / ".venv-jobs" / "bin" / "python"
    assert python.exists(), "run the tests with `make test`, which installs the frameworks"
    return str(python)


@pytest.fixture(scope="session")
def recordings(tmp_path_factory, worker_id):
    """Of tests/jobs/marked_up.py, made once for all workers: `leaky`, `moved` and `fixed`."""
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
    """Finds a program that is the real consumer of some output. `.ci/run` installs them all."""

    def find(name):
        path = f"{ROOT}/.tools/usr/bin:{os.environ['PATH']}"
        return shutil.which(name, path=path) or pytest.skip(f"{name} is not installed")

    return find
