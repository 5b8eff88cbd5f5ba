"""Runs the real `stanch` command, or a sampled job, in a folder of a test's own."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import msgspec
import pytest
from interpreters import ROOT

from stanch.collect.sampler.tables import SamplerTables
from stanch.collect.system.host import LOCAL
from stanch.diagnose.machines import diagnose_job
from stanch.errors import StanchError
from stanch.recording.reader import read_parts
from stanch.supervise.command import SAMPLER

PATIENCE_SECONDS = 300
# A job that ends by itself waits for every forced snapshot, and TensorFlow's has had 80 of them.
SNAPSHOTS_IN_A_WHOLE_JOB, SECONDS_A_SNAPSHOT = 80, 10


def next_said(run):
    """Return the next line of `stanch run`, skipping the one that says where it records."""
    line = run.stderr.readline()
    return run.stderr.readline() if line.startswith("stanch: recording in") else line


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
        """End the job, and return its last samples."""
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
        for name in ("STANCH_NOTIFY", "PYTEST_ADDOPTS"):
            self.env.pop(name, None)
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
        """Return the command for a run that takes `count` snapshots, back to back."""
        script = ROOT / "tests" / "safety" / "stress" / "forcing.py"
        return [sys.executable, script, str(count), "run", "--out", "rec", *job]

    def forced(self, count, *job):
        """Return what the job prints under `count` forced snapshots, or with 0, until it ends."""
        run = self.spawn(self.forcing(count, *job))
        seconds = PATIENCE_SECONDS + SECONDS_A_SNAPSHOT * (count or SNAPSHOTS_IN_A_WHOLE_JOB)
        output, errors = run.communicate(timeout=seconds)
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
