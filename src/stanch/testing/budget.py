"""`assert_peak_under`, which reruns a suspect step under stanch. Only that run can fail it."""

import contextlib
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import pytest

from stanch.collect.system import proc
from stanch.collect.system.host import LOCAL
from stanch.diagnose.composition import Composition, heaviest
from stanch.errors import StanchError
from stanch.recording.events import PeakReading
from stanch.recording.reader import read_parts
from stanch.recording.recording import Recording
from stanch.report import sentences
from stanch.testing.rerun import Reruns
from stanch.units import format_size, parse_size

_PATIENCE_SECONDS = 120
_READINGS_AWAITED = 2
_BEGAN = "began"  # This file holds the time of the last reading before the step.


def _rise_of_resident_memory(step: Callable[[], object]) -> int:
    """Return the step's peak rise in RSS, which counts mapped files too.

    The result is too high if the kernel's high-water mark cannot be reset.
    """
    with contextlib.suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")
    before = proc.figures(LOCAL, "/proc/self/status")["VmRSS"]
    step()
    status = proc.figures(LOCAL, "/proc/self/status")
    return status.get("VmHWM", 2**62) - before


def _await_readings(folder: Path) -> float:
    """Wait for a few new readings, and return the time of the last one."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    times: set[float] = set()
    while len(times) <= _READINGS_AWAITED and time.monotonic() < deadline:
        with contextlib.suppress(StanchError, IndexError):
            times.add(read_parts(folder / "recording")[0].readings[-1].time)
        time.sleep(0.2)
    return max(times, default=0)


def _excess(recording: Recording, began: float, budget: int) -> str | None:
    before = [reading for reading in recording.readings if reading.time <= began][-1]
    moments = [
        PeakReading(r.time, r.held, r.processes) for r in recording.readings
    ] + recording.peak_readings
    top = max((m for m in moments if m.time >= began), key=lambda moment: moment.held)
    if (rise := top.held - before.held) <= budget:
        return None
    made_of = Composition.of(recording, top.processes, before.processes)
    rows = (
        f"  {format_size(line.risen_bytes):>8}  {sentences.place(line)}  {line.text}"
        for line in made_of.lines(heaviest(made_of.rises, rise))
    )
    told = (
        f"The step takes {format_size(rise)} at its peak, over its budget of {format_size(budget)}."
    )
    return "\n".join([told, "", *rows])


class PeakCheck:
    def __init__(self, reruns: Reruns) -> None:
        self._reruns = reruns

    def __call__(self, size: str | int, step: Callable[[], object]) -> None:
        __tracebackhide__ = True
        budget = parse_size(size) if isinstance(size, str) else size
        if self._reruns.is_its_turn():
            folder = Path(self._reruns.word)
            (folder / _BEGAN).write_text(str(_await_readings(folder)))
            step()
            _await_readings(folder)
            pytest.exit("the step has been repeated", returncode=0)
        elif self._reruns.is_rerun:
            step()  # The rest of the test may depend on what the step does.
        elif _rise_of_resident_memory(step) > budget:
            self._diagnose(budget)

    def _diagnose(self, budget: int) -> None:
        __tracebackhide__ = True
        with tempfile.TemporaryDirectory(prefix="stanch-") as folder:
            done = self._reruns.run(folder, word=folder)
            try:
                began = float(Path(folder, _BEGAN).read_text())
                excess = _excess(read_parts(Path(folder, "recording"))[0], began, budget)
            except (StanchError, OSError, IndexError):
                text = f"The step may be over its budget, and cannot be repeated:\n{done.stdout}"
                warnings.warn(text + done.stderr, stacklevel=3)
                return
        if excess:
            pytest.fail(excess, pytrace=False)
