"""The one-line warnings that are given while the job runs."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from stanch.diagnose.model import Death, Diagnosis, Finding, Forecast, Line
from stanch.diagnose.running_out import RunningOut
from stanch.recording.events import AlarmKind
from stanch.report import extremes, sentences
from stanch.report.tones import buffers_overflow, is_endless
from stanch.units import format_duration, format_rate, format_size


class LiveAlarm(NamedTuple):
    key: object  # An alarm is raised only once for each key.
    kind: AlarmKind | Literal["withdrawn"]
    text: str
    forecast: Forecast
    finding: Finding | None = None  # Only an alarm that has a finding runs --on-alarm.


def alarms_in(diagnosis: Diagnosis, with_host: bool, from_outside: bool) -> Iterator[LiveAlarm]:
    forecast = diagnosis.forecast
    time_left = sentences.time_left(forecast, with_host)
    overflows = diagnosis.verdict != "leak" and forecast.fits is False
    if any(map(is_endless, diagnosis.findings)):
        overflows &= buffers_overflow(diagnosis, forecast.pool)
    for finding in diagnosis.findings:
        where = f" at {sentences.place(finding.lines[0])}" if finding.lines else ""
        held = f", held by {finding.holder}" if finding.holder else ""
        summary = f"{sentences.rate_and_process(finding, with_host)}{where}{held}."
        if finding.verdict == "leak":
            text = sentences.joined(f"LEAK {summary}", time_left, sentences.other_limit(finding))
            # Its cause may be named anew as evidence comes, which is no second leak.
            yield LiveAlarm(
                finding.holder or where or finding.cause, "leak", text, forecast, finding
            )
        elif finding.bound_bytes is not None and overflows:
            text = sentences.joined(f"TOO LARGE: a buffer fills at {summary}", time_left)
            yield LiveAlarm("too large", "too_large", text, forecast, finding)
        elif finding.verdict == "undecided" and from_outside:
            # From outside, growth is never decided, so this is the only warning that it gets.
            text = sentences.joined(f"GROWING {summary}", sentences.if_it_goes_on(time_left))
            yield LiveAlarm(finding.process.name, "growing", text, forecast, finding)


def is_same_leak(alarm: LiveAlarm, other: LiveAlarm) -> bool:
    """Return whether one leak was told before its holder, or the call that keeps it, was known."""
    first, second = alarm.finding, other.finding
    if not (first and second and alarm.kind == other.kind == "leak"):
        return False
    places = [
        {(at.file, at.line) for at in f.lines if at.role == "allocates"} for f in (first, second)
    ]
    return not (first.holder and second.holder) and bool(places[0] & places[1])


def withdrawal(alarm: LiveAlarm, diagnosis: Diagnosis) -> LiveAlarm:
    """Return the alarm that withdraws a leak warning, once the job is steady or bounded."""
    assert alarm.finding
    holder, lines = alarm.finding.holder, alarm.finding.lines
    what = holder or (f"the growth at {sentences.place(lines[0])}" if lines else "the growth")
    has_ceiling = holder and any(finding.holder == holder for finding in diagnosis.findings)
    but = "it has a ceiling" if has_ceiling else "it has levelled off"
    text = f"WITHDRAWN: {what} was called a leak, but {but}."
    return LiveAlarm(alarm.key, "withdrawn", text, diagnosis.forecast)


def alarm_of_death(death: Death, forecast: Forecast, with_host: bool) -> LiveAlarm:
    where = f"It was allocating at {sentences.place(death.lines[0])}." if death.lines else ""
    text = sentences.joined(f"DIED {extremes.death_headline(death, with_host)}", where)
    return LiveAlarm((death.cause, death.process.name, where), "death", text, forecast)


def alarm_of_running_out(climb: RunningOut, number: int, with_host: bool) -> LiveAlarm:
    where = f" at {sentences.place(climb.line)}" if climb.line else ""
    forecast = climb.forecast
    text = (
        f"RUNNING OUT {format_rate(climb.bytes_per_second)} in "
        f"{sentences.process(climb.process, with_host)}{where}, with "
        f"{format_size(forecast.room_bytes or 0)} left. If it goes on: out of memory "
        f"({sentences.limit(forecast)}) in about {format_duration(max(1, climb.seconds_left))}."
    )
    return LiveAlarm(("running out", number), "running_out", text, forecast)


def alarm_of_crossing(forecast: Forecast, line: Line | None, with_host: bool) -> LiveAlarm:
    """Return the OVER LIMIT alarm. `forecast` is from when the job was seen beyond --limit."""
    most = f" The line that holds most is {sentences.place(line)}." if line else ""
    text = (
        f"OVER LIMIT The job has passed {sentences.limit(forecast, with_host)}, "
        f"at {format_size(forecast.held_bytes)}.{most}"
    )
    return LiveAlarm("over limit", "over_limit", text, forecast)
