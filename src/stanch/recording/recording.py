"""A recording in memory, and the thinning that keeps it small."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from stanch.recording import events

# A reading is kept if the next kept one is at least this share of its age away.
_SPACING = 1 / 100
_SNAPSHOTS_KEPT = 4


@dataclass
class Recording:
    start: events.Start
    processes: dict[int, events.Process] = field(default_factory=dict)
    sites: dict[int, events.Site] = field(default_factory=dict)
    source: dict[tuple[str, int], str] = field(default_factory=dict)
    readings: list[events.Reading] = field(default_factory=list)
    snapshots: dict[int, list[events.Snapshot]] = field(default_factory=dict)
    notes: list[events.Note] = field(default_factory=list)
    alarms: list[events.Alarm] = field(default_factory=list)
    pauses: events.Pauses = field(default_factory=events.Pauses)
    healings: dict[tuple[int, str], events.Healing] = field(default_factory=dict)
    restarts: list[events.Restart] = field(default_factory=list)
    end: events.End | None = None

    def add(self, event: events.Event) -> None:
        match event:
            case events.Process():
                self.processes[event.id] = event
            case events.Site():
                self.sites[event.id] = event
            case events.SourceLine():
                self.source[event.file, event.line] = event.text
            case events.Reading():
                self.readings.append(event)
            case events.Snapshot():
                self.snapshots.setdefault(event.process, []).append(event)
            case events.Note():
                self.notes.append(event)
            case events.Alarm():
                self.alarms.append(event)
            case events.Pauses():
                self.pauses = event
            case events.Healing():
                self.healings[event.process, event.cure] = event
            case events.Restart():
                self.restarts.append(event)
            case events.End():
                self.end = event

    def events(self) -> Iterator[events.Event]:
        yield self.start
        yield from self.processes.values()
        yield from self.sites.values()
        yield from (events.SourceLine(*at, text) for at, text in self.source.items())
        yield from self.readings
        for snapshots in self.snapshots.values():
            yield from snapshots
        yield from self.notes
        yield from self.alarms
        if self.pauses.count:
            yield self.pauses
        yield from self.healings.values()
        yield from self.restarts
        if self.end:
            yield self.end

    def until(self, time: float) -> "Recording":
        """As it stood then, while the job still ran."""
        readings = [reading for reading in self.readings if reading.time <= time]
        snapshots = {
            key: [s for s in taken if s.time <= time] for key, taken in self.snapshots.items()
        }
        restarts = [restart for restart in self.restarts if restart.time < time]
        return replace(self, readings=readings, snapshots=snapshots, restarts=restarts, end=None)

    def thin(self) -> None:
        """Space out old readings, so that their number grows with the log of time."""
        now, kept = self.readings[-1].time, [self.readings[0]]
        for reading, following in zip(self.readings[1:], self.readings[2:], strict=False):
            if following.time - kept[-1].time > _SPACING * (now - following.time):
                kept.append(reading)
        self.readings = [*kept, self.readings[-1]]
        seen = {process for reading in self.readings for process in reading.processes}
        self.processes = {key: p for key, p in self.processes.items() if key in seen}
        self.snapshots = {
            process: snapshots[-_SNAPSHOTS_KEPT:]
            for process, snapshots in self.snapshots.items()
            if process in seen
        }
