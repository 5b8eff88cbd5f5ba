"""The doctor's loop. The more a step of it costs, the less often that step runs."""

import random
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

from stanch.collect.snapshot.room import Room
from stanch.collect.system import proc
from stanch.collect.system.limits import Limits
from stanch.collect.system.target import WatchTarget
from stanch.collect.system.watchdog import Watchdog
from stanch.collect.tree import ProcessTree
from stanch.collect.watched import WatchedProcess
from stanch.diagnose.diagnosis import Examination, examine
from stanch.diagnose.measure.timeline import Timeline
from stanch.diagnose.model import Diagnosis
from stanch.diagnose.screening import suspects
from stanch.doctor.alarms.standing import Alarms
from stanch.doctor.parts import Parts
from stanch.doctor.snapshots.closer_look import CloserLook
from stanch.doctor.snapshots.inventories import Order, inventories_wanted, without_inventory
from stanch.doctor.snapshots.taking import Snapshots
from stanch.recording.events import Footprint, Gap, Reading
from stanch.recording.writer import Writer
from stanch.report.alarms import alarm_of_death, alarms_in
from stanch.units import MB, Share

_READING_SECONDS = 0.5
_CHECK_SECONDS = 0.2
_DIAGNOSIS_SECONDS = 2
# Reading and diagnosing may each take this share of a core. Early diagnoses are worth more.
_EARLY_SHARE, _LATER_SHARE, _EARLY_SECONDS = 0.02, 0.005, 180
_LONGEST_READING_GAP, _LONGEST_WAIT = 5, 30
_DRIVER_SETTLES_SECONDS = 3  # By this time PyTorch has made a tensor, which the sampler would see.
_READINGS_IN_TIME_LEFT, _SHORTEST_READING_GAP = 6, 0.1
# A reading this late is recorded as a gap, allowing for a busy machine that slows the doctor.
_LATEST_READING_SECONDS, _SLOWEST_WORK = 10, 20


def _rest_for(cost: float, now: float) -> float:
    return cost / (_EARLY_SHARE if now < _EARLY_SECONDS else _LATER_SHARE)


class Treatment(Protocol):
    """Something that the doctor does as the job goes on, beyond watching it."""

    def consider(self, examination: Examination) -> None:
        """Take in each new diagnosis."""

    def do_without_diagnosis(self) -> None:
        """React to a failed diagnosis. This is called instead of `consider`."""

    def act(self, reading: Reading, processes: dict[int, WatchedProcess]) -> None:
        """Act after each reading. The keys of `processes` are their ids in the recording."""


class Watch:
    """Records one machine's processes, and diagnoses them as it goes."""

    def __init__(
        self,
        target: WatchTarget,
        writer: Writer,
        limit: int | Share | None,
        parts: Parts,
        crowding: Callable[[], float] = lambda: 1,
        treatments: Sequence[Treatment] = (),
    ) -> None:
        in_cgroup = "self" if target.approach == "started" else target.main_pid
        limits = Limits(limit, Path(f"/proc/{in_cgroup}"), target.host, Path("/proc/self"))
        self._target = target
        self._limits = limits
        self._writer = writer
        self._parts = parts
        self._crowding = crowding
        self._treatments = treatments
        self._tree = ProcessTree(target, limits, writer.add)
        environment = proc.environment(target.host, in_cgroup or "self")
        # A size may be a watchdog's limit on summed RSS. A share is only the user's own margin.
        size = None if isinstance(limit, Share) else limit
        self._watchdog = Watchdog(target.host, size, limits.lowest_of_cgroups(), environment)
        self._snapshots = Snapshots(target, limits, Room(limits, self._watchdog, size), writer)
        self._closer_look = CloserLook(writer.add, is_near=target.main_pid is not None)
        self._suspects: list[int] = []
        self._order: Order | None = None
        self._undecided: set[int] = set()  # pids
        self._alarms = Alarms(writer, parts)
        self._diagnosed = self._next_diagnosis = 0.0
        self._measured = self._cpu_then = self._wait = 0.0
        self.latest: Diagnosis | None = None
        # This is true once `latest` has the holders of every kind of process in an attached job.
        self.has_all_inventories = False

    def pids(self) -> list[int]:
        return list(self._tree.processes)

    def order_inventory(self) -> threading.Event:
        """Ask for the main process's inventory. The event is set when it is taken or given up."""
        self._order = Order(self._target.now())
        return self._order.done

    def set_outside_raylet(self, pid: int) -> None:
        """Take account of a raylet outside the job, which kills workers when this machine fills."""
        self._tree.outside_raylet = pid

    def run(self, ended: threading.Event) -> None:
        host = self._target.host
        try:
            while not ended.is_set():
                cost = host.cost()
                with host.round():
                    reading = self._read()
                cost = host.cost() - cost - self._tree.cost_of_shares
                if self._check_room(reading.time) or reading.time >= self._next_diagnosis:
                    self._diagnose(reading.time)
                for treatment in self._treatments:
                    treatment.act(reading, self._processes())
                self._ask_for_snapshot(reading)
                # The wait is random, or it could keep meeting one phase of a saw-tooth.
                wait = min(_rest_for(cost, reading.time), _LONGEST_READING_GAP)
                wait = max(_READING_SECONDS, wait * self._crowding())
                hurried = self._alarms.seconds_left / _READINGS_IN_TIME_LEFT
                wait = min(wait, max(_SHORTEST_READING_GAP, hurried))
                self._wait = wait * random.uniform(0.7, 1.3)
                self._rest(ended, self._wait)
            self._take_last_look()
        finally:
            self._parts.verdicts.pop(id(self._writer), None)
            self._snapshots.close()
            self._tree.close()

    def _rest(self, ended: threading.Event, seconds: float) -> None:
        """Wait for the next reading, polling any snapshot and the black box meanwhile."""
        until, is_near = time.monotonic() + seconds, self._target.main_pid is not None
        while (left := until - time.monotonic()) > 0:
            if ended.wait(
                min(left, _CHECK_SECONDS) if is_near or self._snapshots.pending else left
            ):
                return
            self._snapshots.poll(self._target.now())
            if is_near:
                self._tree.listen()
                if self._tree.peaks.needs_early_reading():
                    return

    def _note_gap(self, now: float) -> None:
        since, cpu = self._measured, time.process_time()
        expected = self._wait + _SLOWEST_WORK * (cpu - self._cpu_then)
        self._measured, self._cpu_then = now, cpu
        if now - since > expected + _LATEST_READING_SECONDS:
            self._writer.add(Gap(since, now, "stanch was stopped or held up"))
            self._next_diagnosis = now

    def _measure(self) -> Reading:
        now = self._target.now()
        self._note_gap(now)
        self._limits.allowance = self._watchdog.allowance
        self._tree.discover(now, self._snapshots.copies)
        pending = self._snapshots.pending
        return self._tree.read(now, pending.watched.process.pid if pending else None)

    def _follow_between(self, reading: Reading) -> None:
        last = self._writer.recording.endings[-1:]
        self._tree.peaks.follow(reading, self._tree.processes)
        if self._writer.recording.endings[-1:] != last:
            self._next_diagnosis = min(self._next_diagnosis, self._diagnosed + _DIAGNOSIS_SECONDS)

    def _read(self) -> Reading:
        reading = self._measure()
        self._writer.add(reading)
        self._watchdog.follow(reading, self._tree.processes)
        self._follow_between(reading)
        self._snapshots.follow(reading)
        self._note_footprint()
        return reading

    def _note_footprint(self) -> None:
        own = proc.figures(self._target.host, "/proc/self/status")
        taken = Footprint(own.get("VmHWM", own["VmRSS"]), self._snapshots.most_taken)
        known = self._writer.recording.footprint
        if known is None or taken.doctor > known.doctor + MB or taken.copy > known.copy:
            self._writer.add(taken)

    def _take_last_look(self) -> None:
        """Record how the job ended. The reading is dropped, since it would show the job's exit."""
        self._follow_between(self._measure())
        self._note_footprint()

    def _diagnose(self, now: float) -> None:
        """Run the diagnosis. If it fails, recording and treatments go on, and it is tried again."""
        cost, self._diagnosed = time.thread_time(), now
        try:
            self._suspects = self._find_suspects(now)
            self._act_on(examine(self._writer.recording), now)
        except Exception as error:
            self._parts.report_failed_diagnosis(error)
            self.latest, self._undecided = None, set()
            for treatment in self._treatments:
                treatment.do_without_diagnosis()
        self._parts.verdicts[id(self._writer)] = self.latest.verdict if self.latest else "undecided"
        wait = min(_LONGEST_WAIT, _rest_for(time.thread_time() - cost, now))
        self._next_diagnosis = now + max(_DIAGNOSIS_SECONDS, wait * self._crowding())

    def _find_suspects(self, now: float) -> list[int]:
        """Return the processes that should get snapshots.

        These are the ones that grow, and the ones on a device that only snapshots can measure.
        """
        growing = [
            key for pool in self._writer.recording.pools() for key in suspects(Timeline(pool))
        ]
        unseen = [
            watched.process.id
            for watched in self._tree.processes.values()
            if watched.needs_counting
            and now > (watched.on_card_since or 0) + _DRIVER_SETTLES_SECONDS
        ]
        return list(dict.fromkeys([*growing, *unseen]))

    def _act_on(self, examination: Examination, now: float) -> None:
        self.latest = diagnosis = examination.diagnosis
        self.has_all_inventories = bool(diagnosis.holders) and not without_inventory(
            self._writer.recording
        )
        paused = (p.info.id for p in examination.case.processes if p.has_unseen_pause)
        self._suspects += [key for key in paused if key not in self._suspects]
        self._closer_look.consider(examination.case, self._processes(), now)
        self._closer_look.gather(self._target.started + now)
        for treatment in self._treatments:
            treatment.consider(examination)
        self._undecided = {f.process.pid for f in diagnosis.findings if f.verdict == "undecided"}
        # Few snapshots may be brought forward, so none is spent before it can show more.
        self._undecided -= {p.info.pid for p in examination.case.processes if p.is_as_last_seen}
        with_host = bool(self._writer.recording.start.ray_node)
        for alarm in alarms_in(diagnosis, with_host, self._target.approach == "outside"):
            self._alarms.raise_once(alarm, now)
        self._alarms.withdraw_if_healthy(diagnosis, now)
        # The main process's death needs no alarm, since the whole report follows it.
        if diagnosis.death and diagnosis.death.process.pid != self._target.main_pid:
            alarm = alarm_of_death(diagnosis.death, diagnosis.forecast, with_host)
            self._alarms.raise_once(alarm, now)

    def _check_room(self, now: float) -> bool:
        """Return whether the limit is so near that the diagnosis must be fresh."""
        try:
            return self._alarms.check_room(self.latest.findings if self.latest else [], now)
        except Exception as error:
            self._parts.report_failed_diagnosis(error)
            return False

    def _processes(self) -> dict[int, WatchedProcess]:
        return {watched.process.id: watched for watched in self._tree.processes.values()}

    def _ask_for_snapshot(self, reading: Reading) -> None:
        processes, recording = self._processes(), self._writer.recording
        self._follow_order(reading)
        # An inventory finds old arrays that are filling, so it must come before any comparison.
        unweighed = [key for key in self._suspects if key not in recording.inventories]
        for key in without_inventory(recording) + unweighed * (self._target.approach == "attached"):
            self._ask_for_inventory(processes.get(key), reading)
        for key, plan in self._closer_look.traced_runs_wanted.items():
            is_there = key in processes and key in reading.processes
            if (
                is_there
                and key not in recording.traced_runs
                and self._snapshots.is_traced_run_due(key, reading.time)
            ):
                self._snapshots.ask(processes[key], reading.processes[key], reading.time, plan=plan)
        there = [key for key in self._suspects if key in processes and key in reading.processes]
        needed = {key for key in there if processes[key].process.pid in self._undecided}
        # With many workers, finish the diagnosis of one before starting on the next.
        there.sort(key=lambda key: (key not in needed, self._snapshots.taken(key) not in (1, 2)))
        for key in there:
            if self._snapshots.is_due(key, reading.time, needed):
                self._snapshots.ask(processes[key], reading.processes[key], reading.time)
        if self._snapshots.pending or self.latest is None:
            return
        for key in inventories_wanted(recording, self.latest):
            if key not in self._suspects:
                self._ask_for_inventory(processes.get(key), reading)

    def _follow_order(self, reading: Reading) -> None:
        order, main = self._order, self._tree.processes.get(self._target.main_pid or 0)
        if order is None or order.done.is_set() or self._snapshots.pending:
            return
        if main is None or order.is_over(self._writer.recording, main.process.id):
            order.done.set()
        elif not main.is_being_entered:
            order.tries += 1
            self._ask_for_inventory(main, reading, is_ordered=True)

    def _ask_for_inventory(
        self, watched: WatchedProcess | None, reading: Reading, is_ordered: bool = False
    ) -> None:
        if watched is None or not watched.sampled or watched.process.id not in reading.processes:
            return
        key = watched.process.id
        if is_ordered or self._snapshots.is_inventory_due(key, reading.time):
            self._snapshots.ask(watched, reading.processes[key], reading.time, only_inventory=True)
