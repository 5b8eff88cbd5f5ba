"""Gathers the native stacks of one process's long-lived samples, at the requested sites."""

import bisect
import contextlib
from collections import Counter
from collections.abc import Iterator
from typing import Any

from stanch.collect.native.elf import Library, libraries_in
from stanch.collect.native.symbols import name_of_function
from stanch.collect.native.unwind import Registers, Unwinder
from stanch.collect.sampler.sampled import SampledProcess
from stanch.collect.system import proc
from stanch.collect.system.host import LOCAL
from stanch.collect.system.packages import versions_behind
from stanch.recording.events import NativeFrame, NativeStack, NativeStacks

_LASTING_SECONDS = 1.5  # Most temporaries are freed by then, and so are never unwound.
_ENOUGH_A_SITE, _LONGEST_SECONDS = 40, 120
_MOST_STACKS, _MOST_FRAMES = 6, 24
_INTERPRETER = "_PyEval_EvalFrame"
Frames = tuple[NativeFrame, ...]


class NativeStacker:
    def __init__(self, pid: int, sampled: SampledProcess) -> None:
        self._pid, self._sampled = pid, sampled
        self._root = f"/proc/{pid}/root"
        self._unwinder = Unwinder(sampled.tables.read, self._library_at)
        self._libraries: list[Library] = []
        self._begun: dict[int, float] = {}  # by site
        self._wanted: list[int] = []
        self._taken: Counter[int] = Counter()
        self._lasting: dict[tuple[int, int], tuple[int, int, Frames]] = {}  # by address and birth
        self._paths: dict[int, set[str]] = {}  # libraries on the stacks, by site

    def _library_at(self, address: int) -> Library | None:
        for is_fresh in (False, True):
            if is_fresh:
                mappings = proc.mappings(LOCAL, self._pid, containing=" /")
                self._libraries = libraries_in(mappings, self._sampled.tables.read)
            index = bisect.bisect(self._libraries, address, key=lambda library: library.start)
            if index and any(a <= address < b for a, b in self._libraries[index - 1].code):
                return self._libraries[index - 1]
        return None

    def want(self, sites: list[int], now: float) -> None:
        """Request captures at these sites until each has enough, so that the cost is brief."""
        wanted = [
            stack
            for site in sites
            if self._taken[site] < _ENOUGH_A_SITE
            and now < self._begun.setdefault(site, now) + _LONGEST_SECONDS
            for stack in self._sampled.stacks_of(site)
        ]
        if wanted != self._wanted:
            self._wanted = wanted
            with contextlib.suppress(OSError):
                self._sampled.tables.want_stacks(wanted)

    def _frames(self, capture: Any, stack: bytes, paths: set[str]) -> Iterator[NativeFrame]:
        """Yield the frames from the caller of malloc out to the interpreter."""
        registers = Registers(*(int(capture[name]) for name in Registers._fields))
        for address in self._unwinder.functions(registers, stack):
            library = self._library_at(address)
            if library and "libstanch" not in library.name:
                offset = address - library.base
                name = name_of_function(self._root + library.path, offset) or f"{offset:#x}"
                if name.startswith(_INTERPRETER):
                    return
                paths.add(library.path)
                yield NativeFrame(name, library.name)

    def gather(self, monotonic: float) -> Iterator[NativeStacks]:
        """Yield the stacks of each site with new captures. Raise OSError if the process ended."""
        tables, changed = self._sampled.tables, set()
        if not self._wanted or not (header := tables.header()).captures:
            return
        live = set(tables.samples(header)[["address", "born_ms"]].tolist())
        oldest = 1000 * (monotonic - _LASTING_SECONDS)
        for capture, stack in tables.take_captures(header, born_before_ms=oldest):
            key, site = (
                (capture["address"], capture["born_ms"]),
                self._sampled.site_of(capture["stack"]),
            )
            if key in live and site:
                frames = tuple(self._frames(capture, stack, self._paths.setdefault(site, set())))
                self._lasting[key] = site, int(capture["weight"]), frames[:_MOST_FRAMES]
                changed.add(site)
        self._lasting = {key: found for key, found in self._lasting.items() if key in live}
        self._taken = Counter(site for site, _, _ in self._lasting.values())
        for site in changed:
            weights: Counter[Frames] = Counter()
            for own, weight, frames in self._lasting.values():
                weights[frames] += weight if own == site and frames else 0
            stacks = [NativeStack(list(f), n) for f, n in (+weights).most_common(_MOST_STACKS)]
            yield NativeStacks(site, stacks, versions_behind(self._root, self._paths[site]))
