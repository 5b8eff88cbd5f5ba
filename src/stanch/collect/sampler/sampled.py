"""Turns one process's samples into live bytes by site."""

import contextlib
import os
from collections import Counter, deque
from typing import Any, NamedTuple

import numpy as np

from stanch.collect.sampler import tables
from stanch.collect.sampler.residency import LARGE, Residency
from stanch.collect.sampler.short_lived import ShortLivedClasses
from stanch.collect.sampler.sites import Author, SiteRegistry, users_lines
from stanch.collect.sampler.tables import AllocatorTotals, Header, SamplerTables, Samples
from stanch.collect.system import proc
from stanch.collect.system.host import Host
from stanch.recording.events import SCATTERED, Place, SiteBytes, Usage

_SMALLEST_SITE = 32 * 1024
_MOST_SITES, _MOST_RUNNING = 256, 64
_EVENTS_COMPARED = 32


class DeviceUse(NamedTuple):
    """One process's memory on one device."""

    usage: Usage
    share_allowed: float = 0  # fraction of the card
    allowed: int = 0


class SampledProcess:
    def __init__(
        self, host: Host, pid: int, own: SamplerTables, registry: SiteRegistry, author: Author
    ) -> None:
        self.tables = own
        self.residency = Residency(host, pid)
        self.new_segments: list[tuple[int, int]] = []  # (hash of the name, site)
        self.readings = 0
        self.devices: dict[str, DeviceUse] = {}  # by the sampler's name for each
        self._newest_ms = 0  # birth of the newest sample at the last reading
        self._born_until = 0  # the same, for the host's samples
        self._host = host
        self._registry = registry
        self._files: set[bytes] = set()  # the user's source files
        self.author = author
        self._cell_runs: list[tuple[int, int]] = []
        self._site_of: dict[int, int] = {}
        self._originals: dict[Place, tuple[bytes, int]] = {}
        self._earlier_site_of: dict[int, int] = {}
        self._frames: dict[int, tuple[Place, bool]] = {}
        self._events_seen = 0
        self._short_lived = ShortLivedClasses()
        self._marked_short_lived = 0
        self._starts: dict[int, deque[int]] = {
            kind: deque(maxlen=_EVENTS_COMPARED)
            for kind in (tables.KIND_THREAD, tables.KIND_PROCESS)
        }

    def place(self, file: bytes, line: int, function: str) -> Place:
        place = self._registry.place(self.author, file, line, function)
        self._originals[place] = file, line
        return place

    def as_the_job_knows(self, place: Place) -> tuple[str, int]:
        """Return the file and the line that the job's code object has for this place."""
        file, line = self._originals.get(place, (os.fsencode(place.file), place.line))
        return os.fsdecode(file), line

    def read_cells(self, header: Header) -> None:
        if runs := self.author.cells.read(self.tables, header):
            self._cell_runs += runs
            # A cell may have a new number. A snapshot under way still needs the old names.
            self._frames, self._earlier_site_of = {}, self._earlier_site_of | self._site_of
            self._site_of = {}

    def take_cell_runs(self) -> list[tuple[int, int]]:
        runs, self._cell_runs = self._cell_runs, []
        return runs

    def edited_sources(self) -> dict[bytes, bytes]:
        """Return the text first seen of each file since edited, by the job's name for it."""
        paths = {
            name: os.path.normpath(os.path.join(self.author.folder, name)) for name in self._files
        }
        texts = {name: self._host.source_if_edited(path) for name, path in paths.items()}
        return {name: text for name, text in texts.items() if text}

    def site_of(self, stack: int) -> int:
        return self._site_of.get(stack) or self._earlier_site_of.get(stack, SCATTERED)

    def stacks_of(self, site: int) -> list[int]:
        return [stack for stack, own in self._site_of.items() if own == site]

    def by_site(self, by_stack: SiteBytes) -> SiteBytes:
        totals: Counter[int] = Counter()
        for stack, size in by_stack.items():
            totals[self.site_of(stack)] += size
        return dict(totals)

    def _frame(self, header: Header, index: int) -> tuple[Place, bool]:
        if index not in self._frames:
            file, line, function, is_user = self.tables.frame(header, index)
            is_user = self.author.installed.is_users(os.fsdecode(file), is_user)
            self._files.update([file] if is_user else [])
            self._frames[index] = (
                self.place(file, line, proc.printable(function)),
                is_user,
            )
        return self._frames[index]

    def _site(self, header: Header, sample: Any) -> int:
        stack = int(sample["stack"])
        if stack not in self._site_of:
            frames = [self._frame(header, i) for i in sample["frames"].tolist() if i]
            places, is_users = users_lines(frames)
            is_hint = bool(sample["flags"] & tables.STACK_HINT)
            if sample["kind"] == tables.KIND_DEVICE:
                purpose = tables.purpose_in(int(sample["flags"]))
                site = self._registry.site_on_device(places, is_users, is_hint, purpose)
            else:
                library = proc.printable(self.tables.text(header, int(sample["library"])))
                site = self._registry.site(places, is_users, library, is_hint)
            self._site_of[stack] = site
        return self._site_of[stack]

    def read_into(self, usage: Usage, header: Header, now: float, has_copy: bool) -> None:
        self.read_cells(header)
        samples = self.tables.samples(header)
        is_on_device = samples["kind"] == tables.KIND_DEVICE
        if header.devices_used:
            self._read_devices(samples[is_on_device], header)
        samples = samples[~is_on_device] if is_on_device.any() else samples
        self._add_up(samples, usage, header, has_copy)
        self.readings += 1
        short_lived = self._short_lived.update(
            now, usage.anonymous + usage.shared_resident, samples
        )
        if short_lived != self._marked_short_lived:
            self._marked_short_lived = short_lived
            with contextlib.suppress(OSError):  # Write access may be denied.
                self.tables.mark_short_lived(short_lived)
        if header.events_seen > self._events_seen:
            self._read_events(header)
        usage.thread_site = _commonest(self._starts[tables.KIND_THREAD])
        usage.process_site = _commonest(self._starts[tables.KIND_PROCESS])

    def _read_devices(self, samples: Samples, header: Header) -> None:
        """Read each device. Sites omit samples under a reading old, which would hide a trend."""
        lasting = samples[samples["born_ms"] <= self._newest_ms]
        self._newest_ms = int(samples["born_ms"].max(initial=self._newest_ms))
        names = {
            proc.printable(self.tables.text(header, text)): text
            for text in np.unique(lasting["library"]).tolist()
        }
        for name, totals in self.tables.devices(header).items():
            own = lasting[lasting["library"] == names.get(name, 0)]
            self.devices[name] = self._use_of(totals, own, header)

    def _use_of(self, totals: AllocatorTotals, samples: Samples, header: Header) -> DeviceUse:
        weights, sizes = samples["weight"].astype(float), samples["size"].astype(float)
        sites = self._by_site(samples, weights, sizes, header)
        usage = Usage(totals.lowest, totals.highest, sites=sites, reserved=totals.reserved)
        return DeviceUse(usage, totals.share_allowed)

    def _add_up(self, samples: Samples, usage: Usage, header: Header, has_copy: bool) -> None:
        weights, sizes = samples["weight"].astype(float), samples["size"].astype(float)
        large = np.flatnonzero(sizes >= LARGE)
        if len(large):
            resident = self.residency.measure(samples[large], header.forked_ms, has_copy)
            weights[large] *= resident / sizes[large]
            sizes[large] = resident

        imported = samples["flags"] & tables.STACK_IMPORT != 0
        usage.imports = int(weights[imported].sum())
        usage.sites = self._by_site(samples, weights, sizes, header)
        fresh = samples["stack"][(samples["born_ms"] > self._born_until) & ~imported]
        self._born_until = int(samples["born_ms"].max(initial=self._born_until))
        usage.running = sorted({*map(self.site_of, np.unique(fresh).tolist())})[-_MOST_RUNNING:]

    def _by_site(
        self, samples: Samples, weights: Samples, sizes: Samples, header: Header
    ) -> dict[int, tuple[int, int]]:
        rows = np.flatnonzero(samples["flags"] & tables.STACK_IMPORT == 0)
        stacks, first, inverse = np.unique(
            samples["stack"][rows], return_index=True, return_inverse=True
        )
        ids = [
            self._site_of.get(stack) or self._site(header, samples[rows[row]])
            for stack, row in zip(stacks.tolist(), first.tolist(), strict=True)
        ]
        site_ids = np.array(ids, int)[inverse]
        live = np.bincount(site_ids, weights[rows], minlength=1)
        spread = (weights * np.maximum(0, weights - sizes))[rows]
        variance = np.bincount(site_ids, spread, minlength=1)
        kept = np.flatnonzero(live >= _SMALLEST_SITE)
        if len(kept) > _MOST_SITES:  # A young leak is small, but its samples are of every age.
            kept = kept[np.argsort(live[kept], kind="stable")]
            spans = _spans(site_ids, samples["born_ms"][rows])[kept]
            longest = kept[np.argsort(spans, kind="stable")]
            kept = np.union1d(kept[-_MOST_SITES:], longest[-_MOST_SITES:])
        sites = {int(s): (int(live[s]), int(variance[s] ** 0.5)) for s in kept}
        live[kept] = variance[kept] = 0
        return sites | {SCATTERED: (int(live.sum()), int(variance.sum() ** 0.5))}

    def _read_events(self, header: Header) -> None:
        for event in self.tables.events(header, self._events_seen):
            if event["flags"] & tables.STACK_IMPORT:
                continue
            site = self._site(header, event)
            if event["kind"] == tables.KIND_SEGMENT:
                self.new_segments.append((int(event["address"]), site))
            elif int(event["kind"]) in self._starts:
                self._starts[int(event["kind"])].append(site)
        self._events_seen = header.events_seen


def _spans(site_ids: Samples, births: Samples) -> Samples:
    """Return the time from each site's oldest sample to its newest."""
    newest = np.zeros(site_ids.max() + 1, births.dtype)
    np.maximum.at(newest, site_ids, births)
    oldest = newest.copy()
    np.minimum.at(oldest, site_ids, births)
    return newest - oldest


def _commonest(sites: deque[int]) -> int | None:
    return Counter(sites).most_common(1)[0][0] if sites else None
