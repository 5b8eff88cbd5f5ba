"""`--restart`: has the job save and end shortly before its limit, and starts it again."""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from stanch.collect.system import proc
from stanch.collect.system.host import LOCAL
from stanch.collect.watched import WatchedProcess
from stanch.diagnose.diagnosis import Examination
from stanch.diagnose.fit.life import growing
from stanch.diagnose.model import HOST_POOL
from stanch.diagnose.pools import host_forecast, rate_in
from stanch.diagnose.thresholds.growth import Demand
from stanch.doctor.remedies.attempts import RestartPlan, numbered
from stanch.doctor.remedies.progress import Progress
from stanch.doctor.remedies.savers import savers_below
from stanch.errors import StanchError
from stanch.recording.events import Limit, Note, Reading, Restart
from stanch.recording.writer import Writer
from stanch.supervise.supervisor import Supervisor
from stanch.units import MB, format_duration, format_size

# These are shares of the limit. A margin is needed, since saving takes memory too.
_LEAST_MARGIN, _MOST_MARGIN = 0.05, 0.25
_UNDIAGNOSED_GROWTH = Demand(seconds=8, steps=4, rise=8 * MB, share_of_age=0.01)
_SHORTEST_ATTEMPT_SECONDS, _SHORTEST_SHARE_OF_FIRST = 15, 0.1
_MOST_SHORT_IN_A_ROW = 2
_MOST_FRESH_STARTS_IN_A_ROW = 2
_READ_NOTHING = (
    f"The last {_MOST_FRESH_STARTS_IN_A_ROW} attempts read no file that the one before had "
    "written, so they loaded no checkpoint."
)


class _Margin(NamedTuple):
    growth: float = 0  # The job grows by this many bytes while it saves.
    spike: int = 0  # This is the size of a recurring spike, which may well be the job's saving.

    def is_reached(self, limit: Limit) -> bool:
        margin = min(_MOST_MARGIN * limit.size, _LEAST_MARGIN * limit.size + self.growth)
        return limit.size > 0 and limit.room <= margin + min(self.spike, _MOST_MARGIN * limit.size)


class Restarter:
    """The Treatment behind `--restart`.

    The doctor's thread asks the job to end, and the main thread starts it again.
    """

    def __init__(
        self,
        supervisor: Supervisor,
        environment: dict[bytes, bytes],
        plan: RestartPlan,
        writer: Writer,
        say: Callable[[str], None],
    ) -> None:
        self._supervisor = supervisor
        self._environment = environment
        self._plan = plan
        self._writer = writer
        self._say = say
        self._lock = threading.Lock()
        self._margins: dict[str, _Margin] = {}  # This has each pool that is heading for its limit.
        self._lives: list[float] = []
        self._began = 0.0
        self._saving: list[int] | None = None  # the pids that were signalled
        self._progress = Progress(time.time() - (time.monotonic() - supervisor.started))
        self._fresh_starts = 0  # This many attempts in a row loaded nothing, before this one.
        self._has_warned = False
        self._is_over = False

    def consider(self, examination: Examination) -> None:
        # A job looks steady while it saves, which must not cost its next attempt the margin.
        is_earlier = self._writer.recording.readings[-1].time <= self._began
        if self._saving is not None or is_earlier:
            return
        for pool, own in examination.by_pool().items():
            diagnosis, timeline = own.diagnosis, own.case.timeline
            forecast = host_forecast(diagnosis.machines[0])
            if forecast.seconds_left is not None and diagnosis.findings:
                growth = rate_in(HOST_POOL, diagnosis.findings) * self._plan.wait
                self._margins[pool] = _Margin(growth, forecast.spike_bytes)
            elif diagnosis.verdict != "undecided":
                self._margins.pop(pool, None)
            elif growing(timeline.times, timeline.held, _UNDIAGNOSED_GROWTH):
                self._margins.setdefault(pool, _Margin())

    def do_without_diagnosis(self) -> None:
        """Judge growth by the readings alone, using none of the code that may have failed."""
        readings = [r for r in self._writer.recording.readings if r.time > self._began]
        held, third = [reading.held for reading in readings], len(readings) // 3
        is_long = third and readings[-1].time - self._began >= _UNDIAGNOSED_GROWTH.seconds
        if is_long and not self._margins.get(HOST_POOL, _Margin()).growth:
            # Warm-up lifts the second third above the first, but not the last above the second.
            lows = min(held[:third]), min(held[third:-third]), min(held[-third:])
            self._margins.pop(HOST_POOL, None)
            if min(b - a for a, b in pairwise(lows)) >= _UNDIAGNOSED_GROWTH.rise / 2:
                self._margins[HOST_POOL] = _Margin()

    def act(self, reading: Reading, processes: dict[int, WatchedProcess]) -> None:
        with self._lock:
            if self._is_over or reading.time <= self._began:
                return
            pids = [watched.process.pid for watched in processes.values()]
            self._progress.look_at(pids, reading.time, is_saving=bool(self._saving))
            if self._saving is None and (limit := self._limit_near()):
                self._ask(reading, limit, processes)
            elif self._saving and not any(proc.is_running(LOCAL, pid) for pid in self._saving):
                self._saving = []
                self._supervisor.end_after(0)  # The savers have ended, so end their launchers.

    def _limit_near(self) -> Limit | None:
        for pool in self._writer.recording.pools():
            margin, limit = self._margins.get(pool.device or HOST_POOL), pool.readings[-1].limit
            if margin is not None and margin.is_reached(limit):
                return limit
        return None

    def _comes_too_fast(self, life: float) -> bool:
        lives = [*self._lives, life]
        shortest = max(_SHORTEST_ATTEMPT_SECONDS, _SHORTEST_SHARE_OF_FIRST * lives[0])
        latest = lives[-_MOST_SHORT_IN_A_ROW:]
        return len(latest) == _MOST_SHORT_IN_A_ROW and max(latest) < shortest

    def _ask(self, reading: Reading, limit: Limit, processes: dict[int, WatchedProcess]) -> None:
        plan, life = self._plan, reading.time - self._began
        savers = savers_below(self._supervisor.pid, processes, plan.signal)
        fresh_starts = self._fresh_starts + 1 if self._progress.has_read_nothing else 0
        is_stuck = fresh_starts == _MOST_FRESH_STARTS_IN_A_ROW
        if self._supervisor.was_cancelled:
            self._give_up("the job was told to end.")
        elif not savers.pids:  # The job may still be starting, and set its handler later.
            if not self._has_warned:
                self._note(f"No restart while nothing in the job handles {plan.signal.name}.")
            self._has_warned = True
        elif self._comes_too_fast(life):
            self._give_up(
                f"{_MOST_SHORT_IN_A_ROW} attempts in a row came near the limit too fast, the last "
                f"in {format_duration(life)}. What it saves may nearly fill the limit."
            )
        elif is_stuck and not self._progress.may_save_elsewhere:
            self._give_up(f"it makes no progress. {_READ_NOTHING}")
        else:
            if is_stuck:
                self._note(f"{_READ_NOTHING} Unless the job saves over the network, it is stuck.")
            self._fresh_starts = fresh_starts
            self._lives.append(life)
            self._saving = savers.pids
            self._say(
                f"{format_size(limit.room)} left of {format_size(limit.size)}. "
                f"Sending {plan.signal.name}; the job has {format_duration(plan.wait)} to save."
            )
            self._supervisor.end_after(plan.wait)
            for pids, number in ((savers.shells, signal.SIGSTOP), (savers.pids, plan.signal)):
                for pid in pids:
                    with contextlib.suppress(ProcessLookupError, PermissionError):
                        os.kill(pid, number)

    def _give_up(self, reason: str) -> None:
        self._is_over = True
        self._note(f"No more restarts: {reason}")

    def _note(self, text: str) -> None:
        self._writer.add(Note(time.monotonic() - self._supervisor.started, text))
        self._say(text)

    def start_again(self) -> bool:
        """Start another attempt if one is due, once the job has ended. Return whether one began."""
        with self._lock:
            if self._saving is None or self._supervisor.timed_out:
                self._is_over = True
                return False
            self._saving = []
        self._supervisor.end_stragglers()
        with self._lock:
            if self._supervisor.was_cancelled:
                self._give_up("the job was told to end.")
                return False
            attempt = len(self._lives) + 1
            self._say(f"starting attempt {attempt}.")
            try:
                self._supervisor.start(
                    self._progress.watching(numbered(self._environment, attempt))
                )
            except StanchError as error:
                self._give_up(f"{error}.")
                return False
            self._writer.add(Restart(self._began + self._lives[-1]))
            self._began, self._saving = time.monotonic() - self._supervisor.started, None
        return True
