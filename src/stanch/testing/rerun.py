"""Runs the current test again under stanch, as far as one call of a check."""

import json
import os
import subprocess
import sys

import pytest

from stanch.testing import RERUN

_PATIENCE_SECONDS = 900  # This allows for the test's own set-up too.


class Reruns:
    """Counts the calls of one test's checks. `word` is the value that a check sent its rerun."""

    def __init__(self, request: pytest.FixtureRequest) -> None:
        self._request = request
        self._calls = 0
        self.is_rerun = RERUN in os.environ
        self._wanted, self.word, _ = json.loads(os.environ.get(RERUN, '[0, "", ""]'))

    def is_its_turn(self) -> bool:
        """Return whether this is the call that the rerun is for. Call it once in each check."""
        self._calls += 1
        return bool(self._calls == self._wanted)

    def run(self, folder: str, word: str) -> subprocess.CompletedProcess[str]:
        config = self._request.config
        # The user's options may matter to the test, but must not touch this run's files.
        options = [f"--basetemp={folder}/temp", f"--override-ini=cache_dir={folder}/cache"]
        options += ["--numprocesses=0"] if config.pluginmanager.hasplugin("xdist") else []
        options += ["--no-cov"] if config.pluginmanager.hasplugin("pytest_cov") else []
        environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_XDIST")}
        environment.pop("STANCH_NOTIFY", None)  # A test that leaks is no reason to wake anyone.
        environment[RERUN] = json.dumps([self._calls, word, self._request.node.nodeid])
        # The rerun must not become the user's latest recording.
        environment["XDG_STATE_HOME"] = folder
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
