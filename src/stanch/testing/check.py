"""`assert_no_leak`, which reruns a growing step under stanch. Only that run can fail it."""

import io
import tempfile
import time
import warnings
from collections.abc import Callable

import pytest

from stanch import read_report
from stanch.collect.system.limits import Limits
from stanch.errors import StanchError
from stanch.testing.rerun import Reruns
from stanch.testing.screen import growth_a_step
from stanch.units import MB

_SECONDS = 50
_USUAL_GROWTH = 4 * MB  # A step that grows faster than this per second is slowed, to spare memory.
_LONGEST_PAUSE = 1.5  # A verdict needs about thirty steps.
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
    def __init__(self, reruns: Reruns) -> None:
        self._reruns = reruns

    def __call__(self, step: Callable[[], object]) -> None:
        __tracebackhide__ = True
        if self._reruns.is_its_turn():
            _repeat(step, float(self._reruns.word))
            pytest.exit("the step has been repeated", returncode=0)
        elif not self._reruns.is_rerun and (size := growth_a_step(step)) is not None:
            self._diagnose(pause=min(_LONGEST_PAUSE, size / _USUAL_GROWTH))

    def _diagnose(self, pause: float) -> None:
        __tracebackhide__ = True
        from stanch.report.terminal import show

        with tempfile.TemporaryDirectory(prefix="stanch-") as folder:
            done = self._reruns.run(folder, word=str(pause))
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
