"""Works out which lines held a job's memory at one moment, and how much of that was new."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from stanch.diagnose.model import ProcessName, SizedLine
from stanch.diagnose.thresholds import peaks
from stanch.recording.events import Place, Reading, Usage
from stanch.recording.recording import Recording

Usages = Mapping[int, Usage]  # The key is the id of the process.


def _sure_sites(usage: Usage) -> Counter[int]:
    sites = usage.sites.items()
    return Counter(
        {site: n - error if error > peaks.NOISY * n else n for site, (n, error) in sites}
    )


def own_sites(recording: Recording, usages: Usages, key: int) -> Counter[int]:
    """Return a process's bytes by site, less what a fork has in common with its parent."""
    sites, process = _sure_sites(usages[key]), recording.processes.get(key)
    if not (process and process.forked):
        return sites
    # A fork whose parent has ended still has what that parent inherited from the oldest process.
    donor = process.parent if process.parent in usages else min(usages)
    if donor is not None and donor != key:
        sites -= _sure_sites(usages[donor])
    # What the parent has freed since the fork is shared among its forks.
    most, total = usages[key].share + usages[key].shared_resident, sites.total()
    if total <= most:
        return sites
    return Counter({site: size * most // total for site, size in sites.items()})


def all_sites(recording: Recording, usages: Usages) -> Counter[int]:
    total: Counter[int] = Counter()
    for key in usages:
        total.update(own_sites(recording, usages, key))
    return total


def place_of(recording: Recording, site: int | None) -> Place | None:
    found = recording.sites.get(site or 0)
    return found.stack[0] if found and found.stack else None


def by_line(recording: Recording, sites: Counter[int]) -> Counter[Place]:
    total: Counter[Place] = Counter()
    for site, size in sites.items():
        if place := place_of(recording, site):
            total[place] += size
    return total


def nearest_reading(recording: Recording, time: float) -> Reading | None:
    readings = (reading for reading in recording.readings if reading.processes)
    return min(readings, key=lambda reading: abs(reading.time - time), default=None)


def name_of(recording: Recording, key: int) -> ProcessName:
    process = recording.processes[key]
    return ProcessName(process.pid, process.name, process.main, recording.start.host, process.rank)


class Composition(NamedTuple):
    recording: Recording
    sizes: Counter[Place]
    rises: Counter[Place]

    @classmethod
    def of(cls, recording: Recording, usages: Usages, usual: Usages) -> "Composition":
        sizes = by_line(recording, all_sites(recording, usages))
        return cls(recording, sizes, sizes - by_line(recording, all_sites(recording, usual)))

    def lines(self, places: list[Place]) -> list[SizedLine]:
        return [
            SizedLine(
                place.file,
                place.line,
                "allocates",
                place.function,
                self.recording.quote(place),
                self.sizes[place],
                self.rises[place],
            )
            for place in list(dict.fromkeys(places))[: peaks.MOST_LINES]
        ]


def heaviest(sizes: Counter[Place], whole: float) -> list[Place]:
    least = peaks.SMALLEST_LINE_SHARE * whole
    return [place for place, size in sizes.most_common(peaks.MOST_LINES) if size >= least]
