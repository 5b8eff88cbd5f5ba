"""Asks a process for one snapshot, and turns the probe's reply into an event."""

import contextlib
import errno
import functools
import os
import signal
from pathlib import Path
from typing import Any

import msgspec

from stanch.collect import layout, proc
from stanch.collect.sampled import SampledProcess
from stanch.collect.target import WatchTarget
from stanch.collect.watched import WatchedProcess
from stanch.recording.events import Garbage, HolderNode, Inventory, Place, Proof, Snapshot

_PROBE = Path(__file__).parent.parent / "probe"
_PATIENCE_SECONDS = 5
_SECONDS_ALLOWED = 60
_SECONDS_ALLOWED_A_GB = 30
_STUCK_SECONDS = 6  # the probe gives up on a Python lock sooner
_SOME_GARBAGE = 200_000
_BUSY = 70  # the exit codes of sampler/sampler.h
_FAILURES = {
    71: "the copy could not be sandboxed",
    72: "the copy crashed",
    73: "the probe could not start: the copy lacks memory, or a function of Python's",
    -signal.SIGKILL: "the copy ran out of time or memory",
}
_FILES_LIMITED = "the limit on a file's size (ulimit -f) is too low for the probe"


class SnapshotError(Exception):
    """With no message, the job was merely busy and is worth asking again soon."""


@functools.cache
def _probe_sources() -> dict[str, str]:
    return {
        ".".join(path.relative_to(_PROBE).with_suffix("").parts): path.read_text()
        for path in _PROBE.rglob("*.py")
    }


def _sizes_in(snapshot: Snapshot | None) -> dict[int, tuple[int, int]]:
    """Length and bytes by node, so that the probe can tell what grew."""
    nodes = snapshot.nodes if snapshot else []
    totals = {node.key: sum(node.sites.values()) + node.untouched for node in nodes}
    for node in reversed(nodes):
        if node.parent is not None:
            totals[node.parent] += totals[node.key]
    return {
        n.key: ((n.length or 0) + (n.filled or 0) + n.graph_nodes, totals[n.key]) for n in nodes
    }


class PendingSnapshot:
    """From the request to the reply. Call `poll` until it has a result, then `close`."""

    def __init__(
        self,
        target: WatchTarget,
        watched: WatchedProcess,
        previous: Snapshot | None,
        now: float,
        size: int,
        packages: list[str],
    ) -> None:
        assert watched.sampled is not None
        self.watched = watched
        self.asked = now
        self.size = size
        self.copy_pid: int | None = None
        self._target = target
        self._host = host = target.host
        self._sampled: SampledProcess = watched.sampled
        self._cloned, self._pause = now, 0.0
        self._ticks, self._last_progress = 0, now
        self._readings_at_clone: int | None = None
        request = {
            "previous": _sizes_in(previous),
            "name_garbage": bool(previous and sum(previous.garbage.sites.values()) > _SOME_GARBAGE),
            "packages": packages,
            "installed": tuple(watched.installed),
            "edited": self._sampled.edited_sources(),
            "layout": layout.for_probe(),
            "resident": self._sampled.residency.by_address(),
        }
        sources = _probe_sources()
        script = f"{sources['boot']}\nboot({sources!a}, {request!a}, globals())\n"
        try:
            self._request, request_path = host.memory_file(script.encode())
        except OSError as error:
            if error.errno != errno.EFBIG:
                raise
            raise SnapshotError(_FILES_LIMITED) from None
        self._reply, self._reply_path = host.memory_file(None)
        seconds = _SECONDS_ALLOWED + _SECONDS_ALLOWED_A_GB * size // 2**30
        self._silence = "it made no Python object while it was asked"
        try:
            self._sampled.tables.ask(request_path, self._reply_path, seconds)
        except OSError as error:  # if it has ended, `poll` finds that out
            if error.errno == errno.ENOSYS:
                self._silence = "this kernel has no way to write a request into it"

    def find_copy(self) -> int | None:
        """Return the copy's pid once it exists, or -errno."""
        if self.copy_pid is None and self.watched.sampled:
            with contextlib.suppress(OSError):
                header = self._sampled.tables.header()
                self.copy_pid = header.copy_pid or None
        return self.copy_pid

    def pause(self) -> float:
        """How long the job stood still to be copied."""
        if not self._pause and self.copy_pid and self.watched.sampled:
            with contextlib.suppress(OSError):
                self._pause = self._sampled.tables.header().pause_ns / 1e9
        return self._pause

    def poll(self, now: float) -> tuple[Snapshot, Inventory] | None:
        """Return None while the work goes on."""
        copy = self.find_copy()
        if copy is None:
            if now > self.asked + _PATIENCE_SECONDS or not self.watched.sampled:
                raise SnapshotError(self._silence)
            with contextlib.suppress(OSError):
                self._sampled.tables.hurry()
            self._cloned = now
            return None
        if copy == -errno.ECHILD:
            raise SnapshotError("it adopts orphans, so it would see the copy")
        if copy < 0:
            raise SnapshotError(f"it could not be copied: {os.strerror(-copy)}")
        if self._readings_at_clone is None:
            self._readings_at_clone = self._sampled.readings
        if copy not in self._target.exits and self._is_at_work(copy, now):
            return None
        # The reply names stacks, which the doctor learns at its next reading.
        is_known = self._sampled.readings > self._readings_at_clone or not self.watched.sampled
        return self.result() if is_known else None

    def _is_at_work(self, copy: int, now: float) -> bool:
        """A native destructor may wait for ever on a thread that the copy lacks."""
        found = proc.identities(self._host, [copy]).get(copy)
        if found is None or found.state == "Z":
            return False
        if found.cpu_ticks > self._ticks + 1 or found.state in "RD":
            self._ticks, self._last_progress = found.cpu_ticks, now
        return now < self._last_progress + _STUCK_SECONDS

    def result(self) -> tuple[Snapshot, Inventory]:
        """What the probe has sent so far."""
        reply: dict[str, Any] = {"proofs": []}
        data = self._host.read(self._reply_path)
        for line in data.split(b"\n")[:-1]:
            with contextlib.suppress(msgspec.DecodeError):
                message = msgspec.json.decode(line, type=dict[str, Any])
                reply["proofs"] += message.pop("proofs", [])
                reply.update(message)
        if "nodes" not in reply:
            code = self._target.exits.get(self.copy_pid or 0, _BUSY)
            if len(data) == self.watched.largest_file:
                raise SnapshotError(_FILES_LIMITED)
            if "not_started" in reply:
                raise SnapshotError(f"the probe could not start: {reply['not_started']}")
            if "failure" in reply:
                raise SnapshotError(f"the probe failed with {reply['failure']}")
            raise SnapshotError("" if code == _BUSY else _FAILURES.get(code, "the copy died"))
        reply.update(process=self.watched.process.id, time=self._cloned, pause=self.pause())
        snapshot = self._translated(msgspec.convert(reply, Snapshot, str_keys=True))
        inventory = msgspec.convert(reply, Inventory, str_keys=True)
        inventory.unowned, inventory.free = (
            snapshot.unowned,
            snapshot.heap.free if snapshot.heap else 0,
        )
        for held in inventory.held:
            held.sites = self._sampled.by_site(held.sites)
        return snapshot, inventory

    def _translated(self, snapshot: Snapshot) -> Snapshot:
        """From the process's own stacks, paths and clock to those of the recording."""
        sampled = self._sampled

        def placed(place: Place) -> Place:
            return sampled.place(os.fsencode(place.file), place.line, place.function)

        snapshot.unowned = sampled.by_site(snapshot.unowned)
        snapshot.sampling_artifacts = sampled.by_site(snapshot.sampling_artifacts)
        parts: list[Garbage | Proof | HolderNode] = [
            snapshot.garbage,
            *snapshot.proofs,
            *snapshot.nodes,
        ]
        for part in parts:
            part.sites = sampled.by_site(part.sites)
        for proof in snapshot.proofs:
            proof.orphans = {key: sampled.by_site(s) for key, s in proof.orphans.items()}
        for node in snapshot.nodes:
            node.oldest = node.oldest and node.oldest - self._target.started
            node.keeps = [placed(place) for place in node.keeps]
            node.episode_end = node.episode_end and placed(node.episode_end)
            node.unread_guard = node.unread_guard and placed(node.unread_guard)
            if node.episode:
                node.episode.environment = [placed(p) for p in node.episode.environment]
            for guard in node.guards:
                guard.place = guard.place and placed(guard.place)
        for counter in snapshot.counters:
            counter.place = counter.place and placed(counter.place)
        return snapshot

    def close(self) -> None:
        if self.watched.sampled:
            with contextlib.suppress(OSError):
                self._sampled.tables.withdraw()
        copy = self.find_copy() or 0
        if copy > 0:
            self._host.end_copy(copy, self._reply)
        self._target.exits.pop(copy, None)
        self._host.close(self._request)
        self._host.close(self._reply)
