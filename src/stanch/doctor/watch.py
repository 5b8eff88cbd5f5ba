"""The doctor's loop. Each part is paced by what it costs."""

import random
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

from stanch.collect.limits import Limits
from stanch.collect.machine import Machine
from stanch.collect.member import Member
from stanch.collect.tree import ProcessTree
from stanch.diagnose.diagnosis import Examination, examine
from stanch.diagnose.model import Diagnosis
from stanch.diagnose.suspicion import suspects
from stanch.diagnose.timeline import Timeline
from stanch.doctor.snapshots import Snapshots
from stanch.recording.events import Alarm, Reading
from stanch.recording.writer import Writer
from stanch.report.alarms import LiveAlarm, alarms_in

_READING_SECONDS = 0.5
_CHECK_SECONDS = 0.2
_THINKING_SECONDS = 2
# Of a core, for reading and again for thinking. The first diagnosis is worth more.
_EARLY_SHARE, _LATER_SHARE, _EARLY_SECONDS = 0.02, 0.005, 180
_LONGEST_READING_GAP, _LONGEST_WAIT = 5, 30


def _rest_for(cost: float, now: float) -> float:
    return cost / (_EARLY_SHARE if now < _EARLY_SECONDS else _LATER_SHARE)


class Treatment(Protocol):
    """Something that the user has allowed the doctor to do to the job."""

    def consider(self, examination: Examination) -> None:
        """Called with each new diagnosis."""

    def act(self, reading: Reading, members: dict[int, Member]) -> None:
        """Called after each reading. The members are by process id."""


class Watch:
    def __init__(
        self,
        machine: Machine,
        writer: Writer,
        limit: int | None,
        announce: Callable[[LiveAlarm], None],
        crowding: Callable[[], float] = lambda: 1,
        treatments: Sequence[Treatment] = (),
    ) -> None:
        in_cgroup = machine.main_pid if machine.is_from_outside else "self"
        limits = Limits(limit, Path(f"/proc/{in_cgroup}"), machine.host, Path("/proc/self"))
        self._machine = machine
        self._writer = writer
        self._announce = announce
        self._crowding = crowding
        self._treatments = treatments
        self._tree = ProcessTree(machine, limits, writer.add)
        self._snapshots = Snapshots(machine, limits, writer)
        self._suspects: list[int] = []
        self._undecided: set[int] = set()  # pids
        self._raised: set[object] = set()
        self._next_thought = 0.0
        self.latest: Diagnosis | None = None

    def pids(self) -> list[int]:
        return list(self._tree.members)

    def heed_raylet(self, pid: int) -> None:
        """One outside the job, which kills workers when this machine fills."""
        self._tree.outside_raylet = pid

    def run(self, ended: threading.Event) -> None:
        host = self._machine.host
        try:
            while not ended.is_set():
                cost = host.cost()
                with host.round():
                    reading = self._read()
                cost = host.cost() - cost - self._tree.cost_of_shares
                if reading.time >= self._next_thought:
                    self._think(reading.time)
                self._ask_for_snapshot(reading)
                for treatment in self._treatments:
                    treatment.act(reading, self._members())
                # An even beat could keep meeting the same phase of a saw-tooth.
                wait = min(_rest_for(cost, reading.time), _LONGEST_READING_GAP)
                wait = max(_READING_SECONDS, wait * self._crowding())
                self._rest(ended, wait * random.uniform(0.7, 1.3))
        finally:
            self._snapshots.close()
            self._tree.close()

    def _rest(self, ended: threading.Event, seconds: float) -> None:
        """While a copy lives, keep checking that it does not crowd the job."""
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            if ended.wait(min(left, _CHECK_SECONDS) if self._snapshots.pending else left):
                return
            self._snapshots.poll(self._machine.now())

    def _read(self) -> Reading:
        now = self._machine.now()
        self._tree.discover(now, self._snapshots.copies)
        pending = self._snapshots.pending
        reading = self._tree.read(now, pending.member.process.pid if pending else None)
        self._writer.add(reading)
        return reading

    def _think(self, now: float) -> None:
        cost, recording = time.thread_time(), self._writer.recording
        self._suspects = suspects(Timeline(recording))
        examination = examine(recording)
        self.latest = diagnosis = examination.diagnosis
        for treatment in self._treatments:
            treatment.consider(examination)
        self._undecided = {f.process.pid for f in diagnosis.findings if f.verdict == "undecided"}
        with_host = bool(recording.start.ray_node)
        for alarm in alarms_in(diagnosis, with_host, self._machine.is_from_outside):
            if alarm.key not in self._raised:
                self._raised.add(alarm.key)
                self._writer.add(Alarm(now, alarm.text))
                self._announce(alarm)
        wait = _rest_for(time.thread_time() - cost, now)
        self._next_thought = now + max(
            _THINKING_SECONDS, min(_LONGEST_WAIT, wait) * self._crowding()
        )

    def _members(self) -> dict[int, Member]:
        return {member.process.id: member for member in self._tree.members.values()}

    def _ask_for_snapshot(self, reading: Reading) -> None:
        members = self._members()
        # With many workers, finish the diagnosis of one before starting on the next.
        for key in sorted(self._suspects, key=lambda k: self._snapshots.taken(k) not in (1, 2)):
            member = members.get(key)
            if member and key in reading.processes:
                needed = member.process.pid in self._undecided
                if self._snapshots.is_due(key, reading.time, needed):
                    self._snapshots.ask(member, reading.processes[key], reading.time)
