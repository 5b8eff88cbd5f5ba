"""A recording in memory, and the thinning that keeps it small."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from stanch.recording import events
from stanch.recording.events import Snapshot

# Thinning leaves readings about this share of their age apart.
SPACING = 1 / 100
_SNAPSHOTS_KEPT = 4
_LATEST_PEAKS_KEPT, _PEAKS_A_DOUBLING = 12, 4
_ENDINGS_KEPT = 100
_CELL_RUNS_KEPT = 2000


@dataclass
class Recording:
    start: events.Start
    processes: dict[int, events.Process] = field(default_factory=dict)
    cell_runs: list[events.CellRun] = field(default_factory=list)
    sites: dict[int, events.Site] = field(default_factory=dict)
    native_stacks: dict[int, events.NativeStacks] = field(default_factory=dict)  # by site
    traced_runs: dict[int, events.TracedRun] = field(default_factory=dict)
    source: dict[tuple[str, int], str] = field(default_factory=dict)
    releases: dict[str, str] = field(default_factory=dict)  # by file
    readings: list[events.Reading] = field(default_factory=list)
    peak_readings: list[events.PeakReading] = field(default_factory=list)
    requests: dict[tuple[int, events.Outcome], events.Request] = field(default_factory=dict)
    endings: list[events.Ending] = field(default_factory=list)
    snapshots: dict[int, list[events.Snapshot]] = field(default_factory=dict)
    inventories: dict[int, list[events.Inventory]] = field(default_factory=dict)
    intents: dict[str, events.Intent] = field(default_factory=dict)
    notes: list[events.Note] = field(default_factory=list)
    gaps: list[events.Gap] = field(default_factory=list)
    alarms: list[events.Alarm] = field(default_factory=list)
    pauses: events.Pauses = field(default_factory=events.Pauses)
    footprint: events.Footprint | None = None
    healings: dict[tuple[int, str], events.Healing] = field(default_factory=dict)
    restarts: list[events.Restart] = field(default_factory=list)
    end: events.End | None = None
    is_abandoned: bool = False  # An abandoned recording has no End event, and nothing writes to it.
    # Each of these holds only the events of its device.
    devices: dict[str, "Recording"] = field(default_factory=dict)
    device: str | None = None  # This is set only in a recording that `on` returns.
    quotes_source: bool = True  # If False, reports omit source text, but the diagnosis reads it.

    @property
    def last_read(self) -> float:
        return self.readings[-1].time if self.readings else 0

    def abandon(self) -> None:
        """Record that nothing writes to this recording any more."""
        self.is_abandoned = bool(self.readings) and not self.end and not self.start.ray_node

    def quote(self, place: events.Place) -> str:
        """Return the source text of that line for a report, or "" if source must not be quoted."""
        return self.source.get((place.file, place.line), "") if self.quotes_source else ""

    def add(self, event: events.Event) -> None:
        match event:
            case events.Process():
                self.processes[event.id] = event
            case events.CellRun():
                self.cell_runs.append(event)
            case events.Site():
                self.sites[event.id] = event
            case events.NativeStacks():
                self.native_stacks[event.site] = event
            case events.TracedRun():
                self.traced_runs[event.process] = event
            case events.SourceLine():
                self.source[event.file, event.line] = event.text
                self.releases[event.file] = event.release
            case events.Reading():
                self.readings.append(event)
            case events.PeakReading():
                self.peak_readings.append(event)
            case events.Request():
                self.requests[event.process, event.outcome] = event
            case events.Ending():
                self.endings.append(event)
            case events.Snapshot():
                self.snapshots.setdefault(event.process, []).append(event)
            case events.Inventory():
                self.inventories.setdefault(event.process, []).append(event)
            case events.Intent():
                self.intents[event.holder] = event
            case events.Note():
                self.notes.append(event)
            case events.Gap():
                self.gaps.append(event)
            case events.Alarm():
                self.alarms.append(event)
            case events.Pauses():
                self.pauses = event
            case events.Footprint():
                self.footprint = event
            case events.Healing():
                self.healings[event.process, event.cure] = event
            case events.Restart():
                self.restarts.append(event)
            case events.End():
                self.end = event
            case events.OnDevice():
                self.devices.setdefault(event.pool, Recording(self.start)).add(event.event)

    def on(self, device: str) -> "Recording":
        """Return a recording of one device's memory, as if that were all the memory the job has."""
        own = self.devices[device]
        last_but_one = self.readings[-2:][0].time if self.readings else 0
        is_left = bool(own.readings) and own.readings[-1].time < last_but_one
        return replace(
            own,
            start=self.start,
            processes=self.processes,
            cell_runs=self.cell_runs,
            sites=self.sites,
            source=self.source,
            quotes_source=self.quotes_source,
            releases=self.releases,
            endings=self.endings,
            intents=self.intents,
            gaps=self.gaps,
            alarms=self.alarms,
            restarts=self.restarts,
            end=self.end or (events.End(own.readings[-1].time, None) if is_left else None),
            device=device,
        )

    def pools(self) -> list["Recording"]:
        """Return the recordings of the host and of each device that is in use."""
        devices = map(self.on, self.devices)
        return [self, *(own for own in devices if own.readings and own.end is self.end)]

    def _measurements(self) -> Iterator[events.Measurement]:
        yield from self.readings
        yield from self.peak_readings
        yield from self.requests.values()
        for snapshots in self.snapshots.values():
            yield from snapshots
        for inventories in self.inventories.values():
            yield from inventories

    def events(self) -> Iterator[events.Event]:
        yield self.start
        yield from self.processes.values()
        yield from self.cell_runs
        yield from self.sites.values()
        yield from self.native_stacks.values()
        yield from self.traced_runs.values()
        for (file, line), text in self.source.items():
            yield events.SourceLine(file, line, text, self.releases.get(file, ""))
        yield from self._measurements()
        for pool, own in self.devices.items():
            yield from (events.OnDevice(pool, event) for event in own._measurements())
        yield from self.endings
        yield from self.intents.values()
        yield from self.notes
        yield from self.gaps
        yield from self.alarms
        if self.pauses.count:
            yield self.pauses
        if self.footprint:
            yield self.footprint
        yield from self.healings.values()
        yield from self.restarts
        if self.end:
            yield self.end

    def until(self, time: float) -> "Recording":
        """Return the recording as it stood at that time, while the job still ran."""
        readings = [reading for reading in self.readings if reading.time <= time]
        snapshots = {
            key: [s for s in taken if s.time <= time] for key, taken in self.snapshots.items()
        }
        inventories = {
            key: early
            for key, taken in self.inventories.items()
            if (early := [inventory for inventory in taken if inventory.time <= time])
        }
        restarts = [restart for restart in self.restarts if restart.time < time]
        return replace(
            self,
            readings=readings,
            cell_runs=[run for run in self.cell_runs if run.time <= time],
            peak_readings=[peak for peak in self.peak_readings if peak.time <= time],
            requests={key: r for key, r in self.requests.items() if r.time <= time},
            endings=[ending for ending in self.endings if ending.time <= time],
            snapshots=snapshots,
            traced_runs={key: r for key, r in self.traced_runs.items() if r.time <= time},
            inventories=inventories,
            gaps=[gap for gap in self.gaps if gap.time < time],
            restarts=restarts,
            end=None,
            is_abandoned=False,
            devices={
                pool: cut for pool, own in self.devices.items() if (cut := own.until(time)).readings
            },
        )

    def _thin_readings(self) -> None:
        """Drop readings so that their number grows with the log of time. The highest is kept."""
        now, kept = self.readings[-1].time, [self.readings[0]]
        highest = max(self.readings, key=lambda reading: reading.held)
        for reading, following in zip(self.readings[1:], self.readings[2:], strict=False):
            is_due = following.time - kept[-1].time > SPACING * (now - following.time)
            if is_due or reading is highest:
                kept.append(reading)
        self.readings = [*kept, self.readings[-1]]

    def _thin_peak_readings(self) -> None:
        """Keep the latest peaks, and of the older ones the highest in each of ever longer spans."""
        now, highest = self.readings[-1].time, {}
        for peak in sorted(self.peak_readings[:-_LATEST_PEAKS_KEPT], key=lambda s: s.held):
            highest[int(_PEAKS_A_DOUBLING * math.log2(1 + abs(now - peak.time)))] = peak
        earlier = sorted(highest.values(), key=lambda peak: peak.time)
        self.peak_readings = earlier + self.peak_readings[-_LATEST_PEAKS_KEPT:]

    def _thin_endings(self) -> None:
        """Limit the number of endings, keeping killed processes before those that only failed."""
        by_weight = sorted(self.endings, key=lambda ending: (ending.exit_code or -1) < 0)
        self.endings = sorted(by_weight[-_ENDINGS_KEPT:], key=lambda ending: ending.time)

    def _thinned(self, snapshots: list[Snapshot]) -> list[Snapshot]:
        """Keep the latest snapshots, and those behind the last leak alarm, as a leak may pause."""
        called = max((alarm.time for alarm in self.alarms if alarm.kind == "leak"), default=0)
        then = [snapshot for snapshot in snapshots if snapshot.time <= called][-_SNAPSHOTS_KEPT:]
        return then + [each for each in snapshots[-_SNAPSHOTS_KEPT:] if each.time > called]

    def thin(self) -> None:
        self._thin_readings()
        self._thin_peak_readings()
        self._thin_endings()
        seen = {key for reading in self.readings for key in reading.processes}
        seen |= {key for peak in self.peak_readings for key in peak.processes}
        seen |= {ending.process for ending in self.endings}
        for own in self.devices.values():
            if len(own.readings) > 1:
                own.thin()
            seen |= {key for moment in own.readings for key in moment.processes}
            seen |= {key for moment in own.peak_readings for key in moment.processes}
        self.processes = {key: p for key, p in self.processes.items() if key in seen}
        self.requests = {key: r for key, r in self.requests.items() if r.process in seen}
        self.cell_runs = [run for run in self.cell_runs if run.process in seen][-_CELL_RUNS_KEPT:]
        self.snapshots = {
            process: self._thinned(snapshots)
            for process, snapshots in self.snapshots.items()
            if process in seen
        }
        self.inventories = {
            process: inventories[-_SNAPSHOTS_KEPT:]
            for process, inventories in self.inventories.items()
            if process in seen
        }
