"""Gathers the evidence that is worth its cost only for a leak: native stacks and a traced run."""

import contextlib
from collections import Counter
from collections.abc import Callable

from stanch.collect.native.stacks import NativeStacker
from stanch.collect.snapshot.pending import TracePlan
from stanch.collect.watched import WatchedProcess
from stanch.diagnose.case import Case, ProcessCase
from stanch.diagnose.thresholds.growth import OF_SIZE
from stanch.recording.events import Event, Place

_MOST_SITES = 8
_LEAST_SHARE = 0.05  # A site must account for this share of its process's growth.
_INSIDE_A_LIBRARY = ("refcount_leak", "native_leak")
# For each native library, these are the types whose buffers it allocates.
_BUFFERS_OF = {
    ("_multiarray",): {"ndarray"},
    ("libc10",): {"Tensor"},
    ("libpython", "python"): {"bytearray", "list", "dict"},
}
_MOST_PROCESSES = 2  # Any further processes are likely to be workers of the same kind.


def _growing_sites(case: Case, process: ProcessCase) -> list[int]:
    gains: Counter[int] = Counter()
    for finding, growth, _ in process.explained:
        gains.update(growth.gains() if growth and finding.verdict != "bounded" else {})
    # A native stack can show a known cache, so it must be there before the verdict.
    for growth in (g for g in process.growths if g.kind == "unowned" and not g.life):
        gains.update(growth.gains() if growth.gains().total() > OF_SIZE.rise else {})
    sites, least = case.lines.sites(gains), _LEAST_SHARE * gains.total()
    return [site.id for site, gain in sites if site.library and gain >= least][:_MOST_SITES]


def _plan_for(case: Case, process: ProcessCase) -> TracePlan | None:
    for finding, growth, _ in process.explained:
        if finding.cause in _INSIDE_A_LIBRARY and growth:
            sites = [site for site, _ in case.lines.sites(growth.gains()) if site.in_user_code]
            lines: list[Place] = list(dict.fromkeys(site.stack[0] for site in sites))
            nodes = process.series.snapshots[-1].nodes
            types = {node.type for node in nodes if node.orphan and node.instances > 1}
            types = types if finding.cause == "refcount_leak" else set()
            for library, kinds in _BUFFERS_OF.items():
                types |= kinds if sites and sites[0].library.startswith(library) else set()
            return TracePlan(sorted(types), lines[:_MOST_SITES]) if lines else None
    return None


class CloserLook:
    def __init__(self, record: Callable[[Event], None], is_near: bool) -> None:
        """`is_near` is true for this machine. Unwinding takes too many reads for a remote one."""
        self._record, self._is_near = record, is_near
        self._stackers: dict[int, NativeStacker] = {}
        self.traced_runs_wanted: dict[int, TracePlan] = {}

    def consider(self, case: Case, processes: dict[int, WatchedProcess], now: float) -> None:
        self._stackers = {key: s for key, s in self._stackers.items() if key in processes}
        self.traced_runs_wanted = {}
        for process in case.processes:
            key, sites = process.info.id, _growing_sites(case, process)
            if (watched := processes.get(key)) is None or watched.sampled is None:
                continue
            if sites and self._is_near and len(self._stackers) < _MOST_PROCESSES:
                self._stackers.setdefault(key, NativeStacker(process.info.pid, watched.sampled))
            if key in self._stackers:
                self._stackers[key].want(sites, now)
            has_room = len(case.timeline.recording.traced_runs) < _MOST_PROCESSES
            if has_room and watched.may_free_in_copy and (plan := _plan_for(case, process)):
                self.traced_runs_wanted[key] = plan

    def gather(self, monotonic: float) -> None:
        for stacker in self._stackers.values():
            with contextlib.suppress(OSError):
                for stacks in stacker.gather(monotonic):
                    self._record(stacks)
