"""Sums up what stanch itself did to the job, over the parts of a recording."""

from stanch.diagnose.model import Footprint, Healed, Pauses
from stanch.recording.recording import Recording


def summed_pauses(recordings: list[Recording]) -> Pauses:
    parts = [recording.pauses for recording in recordings]
    return Pauses(
        count=sum(part.count for part in parts),
        seconds=sum(part.seconds for part in parts),
        longest_seconds=max(part.longest for part in parts),
    )


def largest_footprint(recordings: list[Recording]) -> Footprint | None:
    parts = [recording.footprint for recording in recordings if recording.footprint]
    return Footprint(max(p.doctor for p in parts), max(p.copy for p in parts)) if parts else None


def summed_cures(recordings: list[Recording]) -> list[Healed]:
    totals: dict[str, Healed] = {}
    for healing in (h for recording in recordings for h in recording.healings.values()):
        total = totals.setdefault(healing.cure, Healed(healing.cure, 0, 0, 0))
        total.times += healing.times
        total.saved_bytes += healing.saved
        total.paused_seconds += healing.paused
    return list(totals.values())
