"""Accounts for the time in which the job was not watched, which never counts as healthy."""

from stanch.diagnose.death.evidence import find_death
from stanch.recording.events import NOT_STARTED_BY_STANCH, Gap
from stanch.recording.recording import SPACING, Recording
from stanch.units import format_duration

_MOST_TOLD = 3


def _was_cut_off(recording: Recording) -> bool:
    """Return whether the recording of a `stanch run` stops before the job's end."""
    # `attach` and `watch` leave when they are asked to, but `run` stays to the job's end.
    is_attached = any(
        process.earlier_seconds or process.blind == NOT_STARTED_BY_STANCH
        for process in recording.processes.values()
    )
    if is_attached or not recording.is_abandoned or any(g.until is None for g in recording.gaps):
        return False
    death = find_death(recording)
    # Any other death is one that ended stanch along with the job.
    return death is None or death.ending in recording.endings


def gaps_in(recording: Recording) -> list[Gap]:
    reason = "the recording stops there, before the job's end, as when stanch is killed"
    return recording.gaps + [Gap(recording.last_read, None, reason)] * _was_cut_off(recording)


def could_hide_growth(gaps: list[Gap], now: float) -> bool:
    """Return whether any gap is open, or wider than the spacing of the readings of its age."""
    return any(
        gap.until is None or gap.until - gap.time > SPACING * (now - gap.until) for gap in gaps
    )


def unwatched_seconds(gaps: list[Gap], now: float) -> float:
    seconds = counted_to = 0.0
    for gap in sorted(gaps, key=lambda gap: gap.time):
        until = max(counted_to, min(now, now if gap.until is None else gap.until))
        seconds, counted_to = seconds + max(0, until - max(gap.time, counted_to)), until
    return seconds


def _sentence(gap: Gap) -> str:
    since = format_duration(gap.time)
    if gap.until is None:
        return f"Not watched from {since} on: {gap.reason}."
    return f"Not watched for {format_duration(gap.until - gap.time)}, from {since}: {gap.reason}."


def note_on(gaps: list[Gap]) -> list[str]:
    """Return a list with one note on the gaps, or an empty list if there is no gap."""
    sentences = [*map(_sentence, gaps[-_MOST_TOLD:])]
    if earlier := len(gaps[:-_MOST_TOLD]):
        sentences.append(f"Earlier gaps: {earlier}.")
    return [" ".join(sentences)] if gaps else []
