"""A step that grows is run again under stanch, which alone may fail the test."""

import io
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable

import pytest

from stanch import read_report
from stanch.collect.limits import Limits
from stanch.errors import StanchError
from stanch.testing.plugin import RERUN
from stanch.testing.screen import growth_a_step
from stanch.units import MB

_SECONDS = 50
_PATIENCE_SECONDS = 900  # for the test's own set-up too
_USUAL_GROWTH = 4 * MB  # a second; a faster step is slowed, to spare the machine
_LONGEST_PAUSE = 1.5  # a verdict needs some thirty steps
_SHORTEST_SLEEP = 0.01
_SHARE_OF_ROOM = 0.5


def _repeat(step: Callable[[], object], pause: float) -> None:
    limits = Limits(None)
    least_room = (1 - _SHARE_OF_ROOM) * limits.real().room
    started, steps, next_check = time.monotonic(), 0, 0.0
    while (elapsed := time.monotonic() - started) < _SECONDS:
        if elapsed >= next_check:
            next_check = elapsed + 0.1
            if limits.real().room < least_room:
                return
        if (ahead := steps * pause - elapsed) > _SHORTEST_SLEEP:
            time.sleep(ahead)
        step()
        steps += 1


class LeakCheck:
    def __init__(self, request: pytest.FixtureRequest) -> None:
        self._request = request
        self._calls = 0

    def __call__(self, step: Callable[[], object]) -> None:
        __tracebackhide__ = True
        self._calls += 1
        if RERUN in os.environ:
            call, pause, _ = os.environ[RERUN].split(" ", 2)
            if int(call) == self._calls:
                _repeat(step, float(pause))
                pytest.exit("the step has been repeated", returncode=0)
        elif (size := growth_a_step(step)) is not None:
            self._diagnose(pause=min(_LONGEST_PAUSE, size / _USUAL_GROWTH))

    def _rerun(self, folder: str, pause: float) -> subprocess.CompletedProcess[str]:
        config = self._request.config
        # The user's options may matter to the test, but must not touch this run's files.
        options = [f"--basetemp={folder}/temp", f"--override-ini=cache_dir={folder}/cache"]
        options += ["--numprocesses=0"] if config.pluginmanager.hasplugin("xdist") else []
        options += ["--no-cov"] if config.pluginmanager.hasplugin("pytest_cov") else []
        environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_XDIST")}
        environment[RERUN] = f"{self._calls} {pause} {self._request.node.nodeid}"
        environment["XDG_STATE_HOME"] = folder  # so that it is not the user's latest recording
        stanch = [sys.executable, "-m", "stanch", "run", "--out", f"{folder}/recording"]
        stanch += ["--for", str(_PATIENCE_SECONDS)]
        return subprocess.run(
            [*stanch, sys.executable, "-m", "pytest", *config.invocation_params.args, *options],
            cwd=config.invocation_params.dir,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )

    def _diagnose(self, pause: float) -> None:
        __tracebackhide__ = True
        from stanch.report.terminal import show

        with tempfile.TemporaryDirectory(prefix="stanch-") as folder:
            done = self._rerun(folder, pause)
            try:
                diagnosis = read_report(f"{folder}/recording")
            except StanchError:
                warnings.warn(f"The step grows, and stanch failed:\n{done.stderr}", stacklevel=3)
                return
        page = io.StringIO()
        show(diagnosis, page)
        if diagnosis.verdict == "leak":
            pytest.fail(f"The step leaks.\n\n{page.getvalue()}", pytrace=False)
        if done.returncode:
            warnings.warn(f"The step grows, and cannot be repeated:\n{done.stdout}", stacklevel=3)
        elif diagnosis.verdict == "undecided":
            warnings.warn(f"The step grows.\n\n{page.getvalue()}", stacklevel=3)
