"""Chooses the source lines of a finding, most useful first."""

import math
from collections import Counter
from collections.abc import Iterable

from stanch.diagnose.measure.growth import Growth
from stanch.diagnose.model import Line, Role
from stanch.diagnose.thresholds import reporting
from stanch.diagnose.thresholds.growth import OWN_SITES, TELLING_SHARE
from stanch.recording.events import Place, Site
from stanch.recording.packages import is_of_framework
from stanch.recording.recording import Recording


class Lines:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self.host = recording.start.host

    def text(self, place: Place | Line) -> str:
        return self._recording.source.get((place.file, place.line), "")

    def at(self, places: Iterable[Place], role: Role) -> list[Line]:
        return [Line(p.file, p.line, role, p.function, self._recording.quote(p)) for p in places]

    def sites(self, gains: Counter[int]) -> list[tuple[Site, int]]:
        known = self._recording.sites
        return [(known[site], gain) for site, gain in gains.most_common() if site in known]

    def of(self, growth: Growth) -> list[Line]:
        """Return the line that keeps a growth, and those that allocate it."""
        gains, node = growth.gains(), growth.holder.node if growth.holder else None
        keeps = node.keeps if node else []
        if node and not keeps:
            keeps = [place for place in node.library_keeps if not is_of_framework(place.file)]
        keeping = self.keeping(keeps, gains)
        return distinct(keeping, self.allocating(self._without_callers(keeping, gains)))

    def stack(self, site: int | None, role: Role) -> list[Line]:
        found = self._recording.sites.get(site or 0)
        return self.at(found.stack[:2] if found else [], role)

    def allocating(self, gains: Counter[int]) -> list[Line]:
        """Return the lines that allocate most, and then the caller of the first."""
        sites = [(site, gain) for site, gain in self.sites(gains) if site.stack]
        sites = [(s, g) for s, g in sites if s.in_user_code] or sites
        sites = [(s, g) for s, g in sites if not s.native_thread] or sites
        by_line: Counter[Place] = Counter()
        for site, gain in sites:
            by_line[site.stack[0]] += gain
        least = reporting.SMALLEST_SHARE * by_line.total()
        largest = by_line.most_common(reporting.MOST_LINES - 1)
        heavy = [place for place, gain in largest if gain >= least]
        heavy = heavy or [place for place, _ in by_line.most_common(1)]
        callers = next((site.stack[1:2] for site, _ in sites if site.stack[0] == heavy[0]), [])
        callers = [place for place in callers if place.function != "<module>"]
        return self.at(heavy, "allocates") + self.at(callers, "causes")

    def _without_callers(self, keeping: list[Line], gains: Counter[int]) -> Counter[int]:
        """Drop the small objects of a keeping line's callers, if that line makes its own items.

        Python hands dead tuples, floats and dicts out again, and a sample keeps the stack of their
        first use. So what a function makes can seem to come from the line that calls it.
        """
        keeps = {Place(line.file, line.line, line.function) for line in keeping}
        sites = [(site, gain) for site, gain in self.sites(gains) if site.stack]
        own = [(site, gain) for site, gain in sites if site.stack[0] in keeps]
        if sum(gain for _, gain in own) < TELLING_SHARE * gains.total():
            return gains
        callers = {place for site, _ in own for place in site.stack[1:]} - keeps
        doubtful = {site.id for site, _ in sites if site.stack[0] in callers and not site.library}
        return Counter({site: gain for site, gain in gains.items() if site not in doubtful})

    def keeping(self, places: list[Place], gains: Counter[int]) -> list[Line]:
        """Return the line that stores into a holder nearest to the allocations."""
        largest = self.sites(gains)[:OWN_SITES]
        frames = [place for site, _ in largest for place in site.stack]

        def distance(place: Place) -> float:
            same = [f for f in frames if (f.file, f.function) == (place.file, place.function)]
            return min((abs(frame.line - place.line) for frame in same), default=math.inf)

        return self.at(sorted(places, key=distance)[:1], "keeps")

    def keeping_unsampled(self, places: list[Place]) -> list[Line]:
        """Return the storing lines of a holder with no samples, preferring those seen to run."""
        seen = {place for site in self._recording.sites.values() for place in site.stack}
        return self.at(([place for place in places if place in seen] or places)[:2], "keeps")


def distinct(*groups: list[Line]) -> list[Line]:
    lines: dict[tuple[str, int], Line] = {}
    for group in groups:
        for line in group:
            lines.setdefault((line.file, line.line), line)
    return list(lines.values())[: reporting.MOST_LINES]
