"""Asks a process for one snapshot, and waits for the probe's reply."""

import contextlib
import errno
import functools
import os
import signal
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from stanch.collect.sampler import layout
from stanch.collect.sampler.sampled import SampledProcess
from stanch.collect.snapshot.channels import CopysFiles, DoctorsFiles
from stanch.collect.snapshot.guard import Guard
from stanch.collect.snapshot.pace import Pace
from stanch.collect.snapshot.preparation import PinnedError, Preparation
from stanch.collect.snapshot.reply import Found, Reply
from stanch.collect.snapshot.room import TOO_LARGE, Room
from stanch.collect.snapshot.scatter import Scatter
from stanch.collect.system import proc
from stanch.collect.system.host import LOCAL
from stanch.collect.system.target import WatchTarget
from stanch.collect.watched import WatchedProcess
from stanch.recording.events import Place, Snapshot, TracedRun
from stanch.units import KB

_PROBE = Path(__file__).parents[2] / "probe"
_PATIENCE_SECONDS = 5
_SECONDS_ALLOWED = 60
_SECONDS_ALLOWED_A_GB = 30
_STUCK_SECONDS = 6  # The probe gives up on a Python lock sooner than this.
_TRIES_TO_BE_SMALL = 3
_SOME_GARBAGE = 200_000
# Memory that is older than the sampler is weighed in grains of about equal size.
_FINEST_GRAIN, _MOST_GRAINS = 16 * KB, 6000
_BUSY, _CRASHED, _WRITES_DATA = 70, 72, 74  # These exit codes are from sampler/sampler.h.
_FAILURES = {
    71: "the copy could not be sandboxed",
    _CRASHED: "the copy crashed",
    73: "the probe could not start: the copy lacks memory, or a function of Python's",
    _WRITES_DATA: "it would have needed a copy of the job's arrays",
    -signal.SIGKILL: "the copy ran out of time or memory",
}
_PINNED = "it may have pages pinned for a device, which this kernel does not copy safely"
_FILES_LIMITED = "the limit on a file's size (ulimit -f) is too low for the probe"


class TracePlan(NamedTuple):
    types: list[str]  # types of the leaking objects, if any
    lines: list[Place]  # allocating lines, the heaviest first


class SnapshotError(Exception):
    """A snapshot failed. An empty message means that the job was busy, so ask again soon."""

    def __init__(self, reason: str, remedy: str = "") -> None:
        super().__init__(reason)
        self.remedy = remedy


@functools.cache
def _probe_sources() -> dict[str, str]:
    return {
        ".".join(path.relative_to(_PROBE).with_suffix("").parts): path.read_text()
        for path in _PROBE.rglob("*.py")
    }


def _sizes_in(snapshots: list[Snapshot]) -> dict[int, tuple[int, int, int]]:
    """Return each node's length, graph nodes and bytes in all pools, so the probe sees growth."""
    nodes = snapshots[0].nodes if snapshots else []
    totals: Counter[int] = Counter()
    for node in (node for snapshot in snapshots for node in snapshot.nodes):
        totals[node.key] += sum(node.sites.values()) + node.untouched
    for node in reversed(nodes):
        if node.parent is not None:
            totals[node.parent] += totals[node.key]
    return {n.key: ((n.length or 0) + (n.filled or 0), n.graph_nodes, totals[n.key]) for n in nodes}


class PendingSnapshot:
    """One snapshot in progress. Call `poll` until it has a result, and then `close`."""

    def __init__(
        self,
        target: WatchTarget,
        watched: WatchedProcess,
        previous: list[Snapshot],
        now: float,
        size: int,
        packages: list[str],
        room: Room,
        plan: TracePlan | None = None,
    ) -> None:
        """`previous` is the last snapshot, for the host and then for each device."""
        assert watched.sampled is not None
        self.watched = watched
        self.plan = plan
        self.patience = _PATIENCE_SECONDS  # The job has this long to answer each request.
        self.inherited = 0
        self.pause = 0.0  # seconds that the job stood still to be copied
        self.held = self.longest_hold = 0.0  # seconds that it then waited, to keep the copy small
        self.guard: Guard | None = None
        self.copy_pid: int | None = None
        self._target, self._room = target, room
        self._awaited_since = now
        self._host = host = target.host
        self._sampled: SampledProcess = watched.sampled
        self._cloned = now
        self._ticks, self._last_progress = 0, now
        self._exit_code: int | None = None
        self._readings_at_clone: int | None = None
        self._is_counting = watched.needs_counting
        is_attached = target.approach == "attached"
        request = {
            "grain": max(_FINEST_GRAIN, size // _MOST_GRAINS) if is_attached else 0,
            "previous": _sizes_in(previous),
            "earlier": [
                (node.key, (node.parent, node.label, node.type), node.address)
                for snapshot in previous[:1]
                for node in snapshot.nodes
            ],
            "name_garbage": sum(sum(s.garbage.sites.values()) for s in previous) > _SOME_GARBAGE,
            "may_count": self._is_counting,
            "may_free": watched.may_free_in_copy,
            "budget": room.for_a_release(size),
            "packages": packages,
            "installed": (watched.installed.packages, watched.installed.script),
            "age": now - watched.process.started + (watched.process.earlier_seconds or 0),
            "edited": self._sampled.edited_sources(),
            "files": proc.read_positions(host, watched.process.pid) if previous else {},
            "layout": layout.for_probe(),
            "resident": self._sampled.residency.by_address(),
        }
        if plan:
            lines = [self._sampled.as_the_job_knows(place) for place in plan.lines]
            request["traced_run"] = {"types": plan.types, "lines": lines}
        sources = _probe_sources()
        script = f"{sources['boot']}\nboot({sources!a}, {request!a}, globals())\n"
        try:
            self._files = (
                CopysFiles(watched.process.pid, script.encode())
                if is_attached
                else DoctorsFiles(host, script.encode())
            )
        except OSError as error:
            if error.errno != errno.EFBIG:
                raise
            raise SnapshotError(_FILES_LIMITED) from None
        self._seconds = _SECONDS_ALLOWED + _SECONDS_ALLOWED_A_GB * size // 2**30
        self._silence = "it made no Python object while it was asked"
        self._preparation = Preparation(host, watched, room)

    def _ask_when_ready(self, now: float) -> None:
        paths = self._files.request_path, self._files.reply_path
        try:
            is_ready = self._preparation.advance()
            # Time spent on the doctor's own work does not count towards the job's timeout.
            since = now if is_ready or self._preparation.is_at_work else self._awaited_since
            self._awaited_since = since + self._target.now() - now
            if is_ready:
                # The guard comes first, since the job may be copied the moment that it is asked.
                self.guard = self._new_guard()
                self._sampled.tables.ask(*paths, self._seconds, bool(self.plan))
        except PinnedError:
            raise SnapshotError(_PINNED) from None
        except OSError as error:  # If the process has ended, `poll` finds that out.
            if error.errno == errno.ENOSYS:
                self._silence = "this kernel has no way to write a request into it"

    def _new_guard(self) -> Guard:
        """Make the guard. A traced run gets no pacing: it is long, and writes as the job does."""
        pace = size = None
        if self._host is LOCAL and not self.plan:
            pid, survey, scatter = self.watched.process.pid, self._preparation.survey, None
            # Some jobs cannot be paced, as with `gc.collect()` at each step, but need an answer.
            may_be_small = self.watched.copies_too_large < _TRIES_TO_BE_SMALL
            if survey and self._preparation.is_of_objects and may_be_small:
                size, scatter = self.watched.anonymous, Scatter(pid, survey.of_objects)
            pace = Pace(pid, self._sampled.tables, self._preparation.to_inherit, scatter)
        return Guard(self._host, self._room, self.find_copy, self._files.end, pace, size)

    def find_copy(self) -> int | None:
        """Return the copy's pid once it exists, or -errno."""
        if self.copy_pid is None and self._preparation.bound and self.watched.sampled:
            with contextlib.suppress(OSError):
                header = self._sampled.tables.header()
                if copy := header.copy_pid:
                    self.inherited = header.inherited
                    self.pause = header.pause_ns / 1e9 * (copy != -errno.E2BIG)
                    self.copy_pid = self._files.pid_of(copy) if copy > 0 else copy
        return self.copy_pid

    @property
    def cpu_seconds(self) -> float:
        survey = self._preparation.survey
        return self._ticks / os.sysconf("SC_CLK_TCK") + (survey.cpu_seconds if survey else 0)

    def poll(self, now: float) -> list[Found] | TracedRun | None:
        """Return the result, or None while the work goes on."""
        if self.guard is None and self.watched.sampled:
            self._ask_when_ready(now)
        copy = self.find_copy()
        if copy is None:
            if now > self._awaited_since + self.patience or not self.watched.sampled:
                raise SnapshotError(self._silence)
            with contextlib.suppress(OSError):
                self._sampled.tables.request_check()
            self._cloned = now
            return None
        if copy == -errno.ECHILD:
            raise SnapshotError("it adopts orphans, so it would see the copy")
        if copy == -errno.E2BIG and (bound := self._preparation.bound):
            raise SnapshotError(bound.objection, bound.remedy_for(bound.lack_for(self.inherited)))
        if copy < 0:
            raise SnapshotError(f"it could not be copied: {os.strerror(-copy)}")
        self._files.serve(copy)
        if self.guard:
            self.guard.poll()
        if self._readings_at_clone is None:
            self._readings_at_clone = self._sampled.readings
        if copy not in self._target.exits and self._is_at_work(copy, now):
            return None
        # The reply names stacks, which the doctor learns at its next reading.
        is_known = self._sampled.readings > self._readings_at_clone or not self.watched.sampled
        return self.result() if is_known else None

    def _is_at_work(self, copy: int, now: float) -> bool:
        """Return whether the copy progresses. A destructor may wait on a thread that it lacks."""
        found = proc.identities(self._host, [copy]).get(copy)
        if found is None or found.state == "Z":
            self._exit_code = found.exit_code if found else self._code_if_reaped()
            return False
        if found.cpu_ticks > self._ticks + 1 or found.state in "RD":
            self._ticks, self._last_progress = found.cpu_ticks, now
        return now < self._last_progress + _STUCK_SECONDS

    def _code_if_reaped(self) -> int | None:
        """Return the copy's exit code if the job reaped it, as an attached sampler does."""
        with contextlib.suppress(OSError):
            if self.watched.sampled and (status := self._sampled.tables.header().copy_status) >= 0:
                return os.waitstatus_to_exitcode(status)
        return None

    def _offer_unfilled(self, blocks: list[tuple[int, int]]) -> None:
        """Make samples of old arrays that are still being written, so that they get a series."""
        with contextlib.suppress(OSError):
            mappings = proc.mappings(self._host, self.watched.process.pid, containing=" rw-p ")
            private = [(m.start, m.end) for m in mappings if not m.inode]
            blocks = [b for b in blocks if any(start <= b[0] < end for start, end in private)]
            self._sampled.tables.offer_old_blocks(blocks)

    def result(self) -> list[Found] | TracedRun:
        """Return what the probe has sent so far, the host's part first."""
        data = self._files.read()
        reply = Reply(data, self._sampled, self._target.started)
        if self.plan and reply.has_traced_run:
            return reply.traced_run(self.watched.process, self._cloned, self.plan.lines[0])
        if not reply.has_holders:
            raise self._failure(reply, len(data))
        # After a large copy, a small one is tried once more, as the job may have changed.
        was_large = self.watched.copies_too_large >= _TRIES_TO_BE_SMALL
        self.watched.copies_too_large = _TRIES_TO_BE_SMALL - 1 if was_large else 0
        if reply.unfilled and self.watched.sampled:
            self._offer_unfilled(reply.unfilled)
        self.watched.counted = reply.device_uses(self._is_counting, self.watched.counted)
        known = {"process": self.watched.process.id, "time": self._cloned, "pause": self.pause}
        return reply.by_device(known, self._is_counting)

    @property
    def _code(self) -> int:
        return self._target.exits.get(self.copy_pid or 0, self._exit_code or _BUSY)

    @property
    def why_cut_short(self) -> str:
        """Return why the copy was ended, if that was for lack of memory."""
        if self.guard and self.guard.crossed:
            return self.guard.crossed.objection
        return _FAILURES[_WRITES_DATA] if self._code == _WRITES_DATA else ""

    def _failure(self, reply: Reply, size: int) -> SnapshotError:
        code, watched = self._code, self.watched
        if self.guard and (bound := self.guard.crossed):
            watched.copies_too_large += bound.objection == TOO_LARGE
            return SnapshotError(bound.objection, bound.remedy_for(self.guard.most_taken))
        if size == watched.largest_file:
            return SnapshotError(_FILES_LIMITED)
        if code == _CRASHED and (watched.devices or watched.needs_counting):
            watched.may_free_in_copy = False  # Freeing its garbage may have called the driver.
        return SnapshotError(
            reply.complaint or ("" if code == _BUSY else _FAILURES.get(code, "the copy died"))
        )

    def close(self) -> None:
        self._preparation.close()
        if self.guard:
            self.guard.close()
        if self.watched.sampled:
            with contextlib.suppress(OSError):
                self._sampled.tables.withdraw()
                if self.pause:
                    header = self._sampled.tables.header()
                    self.held, self.longest_hold = (
                        header.held_ns / 1e9,
                        header.longest_hold_ns / 1e9,
                    )
        copy = self.find_copy() or 0
        self._files.close(copy)
        self._target.exits.pop(copy, None)
