"""`--heal`: repeats in the job what gave memory back in a snapshot of it."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass

from stanch.collect.sampler.tables import SamplerTables
from stanch.collect.watched import WatchedProcess
from stanch.diagnose.diagnosis import Examination
from stanch.recording.events import Cure, Healing, Note, Reading
from stanch.recording.writer import Writer

_CURES: dict[str, Cure] = {"cyclic_garbage": "collect", "fragmentation": "trim"}
_WORDS = {"collect": "collecting cycles", "trim": "trimming the heap"}
_SHORTEST_GAP = 3
_GAP_IN_PAUSES = 100
_PATIENCE_SECONDS = 60


@dataclass
class _Course:
    """One cure, repeated in one process."""

    rate: float  # This is the leak's rate before the cure.
    due: float = 0
    last_done: float | None = None
    times: int = 0
    saved: float = 0
    paused: float = 0


@dataclass
class _Order:
    """A cure that the sampler was asked for, and has not yet carried out."""

    cure: Cure
    given: float
    done_before: int
    is_overdue: bool = False


class Healer:
    """The Treatment behind `--heal`. Each process has at most one order at a time."""

    def __init__(self, writer: Writer, say: Callable[[str], None]) -> None:
        self._writer = writer
        self._say = say
        self._courses: dict[tuple[int, Cure], _Course] = {}
        self._orders: dict[int, _Order] = {}

    def consider(self, examination: Examination) -> None:
        for process in (p for pool in examination.by_pool().values() for p in pool.case.processes):
            for finding in process.findings:
                cure = _CURES.get(finding.cause)
                if cure and finding.verdict == "leak" and finding.proof:
                    course = _Course(finding.bytes_per_second)
                    self._courses.setdefault((process.info.id, cure), course)
                    self._say(f"healing {process.info.name} by {_WORDS[cure]} now and then.")

    def do_without_diagnosis(self) -> None:
        """Do nothing: the cures that were proved go on, and no new one begins."""

    def act(self, reading: Reading, processes: dict[int, WatchedProcess]) -> None:
        self._courses = {key: c for key, c in self._courses.items() if key[0] in processes}
        self._orders = {key: order for key, order in self._orders.items() if key in processes}
        for (process, cure), course in self._courses.items():
            if sampled := processes[process].sampled:
                # If the process has ended, the next reading will find that out.
                with contextlib.suppress(OSError):
                    self._apply_cure(processes[process], sampled.tables, cure, course, reading.time)

    def _apply_cure(
        self,
        watched: WatchedProcess,
        tables: SamplerTables,
        cure: Cure,
        course: _Course,
        now: float,
    ) -> None:
        process = watched.process.id
        order = self._orders.get(process)
        if order is None and now >= course.due:
            self._orders[process] = _Order(cure, now, tables.header().cures_done)
            tables.order(cure)
        if order is None or order.cure != cure:
            return
        header = tables.header()
        if header.cures_done > order.done_before:
            del self._orders[process]
            self._count(course, header.cure_freed, header.cure_ns / 1e9, now)
            self._writer.add(Healing(process, cure, course.times, int(course.saved), course.paused))
        elif now > order.given + _PATIENCE_SECONDS and not order.is_overdue:
            order.is_overdue = True
            text = f"Healing {watched.process.name} had to wait: its main thread ran no Python."
            self._writer.add(Note(now, text))
            self._say(text)

    @staticmethod
    def _count(course: _Course, freed: float, pause: float, now: float) -> None:
        if course.last_done is not None:  # Pages that the job uses again are not a saving.
            freed = min(freed, course.rate * (now - course.last_done))
        course.times += 1
        course.saved += freed
        course.paused += pause
        course.last_done, course.due = now, now + max(_SHORTEST_GAP, _GAP_IN_PAUSES * pause)
