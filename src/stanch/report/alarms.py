"""The one-line warnings that are given while the job runs."""

from collections.abc import Iterator
from typing import NamedTuple

from stanch.diagnose.model import Death, Diagnosis, Finding
from stanch.diagnose.surge import Surge
from stanch.recording.events import AlarmKind
from stanch.report import extremes, sentences
from stanch.units import format_duration, format_rate


class LiveAlarm(NamedTuple):
    key: object  # so that it is raised only once
    kind: AlarmKind
    text: str
    finding: Finding | None = None  # only those that have one run --on-alarm


def alarms_in(diagnosis: Diagnosis, with_host: bool, from_outside: bool) -> Iterator[LiveAlarm]:
    time_left = sentences.time_left(diagnosis.forecast, with_host)
    buffers_overflow = diagnosis.verdict != "leak" and diagnosis.forecast.fits is False
    for finding in diagnosis.findings:
        where = f" at {sentences.place(finding.lines[0])}" if finding.lines else ""
        held = f", held by {finding.holder}" if finding.holder else ""
        summary = f"{sentences.rate_and_process(finding, with_host)}{where}{held}."
        if finding.verdict == "leak":
            text = sentences.joined(f"LEAK {summary}", time_left, sentences.other_limit(finding))
            yield LiveAlarm((finding.cause, finding.holder or where), "leak", text, finding)
        elif finding.verdict == "bounded" and buffers_overflow:
            text = sentences.joined(f"TOO LARGE: a buffer fills at {summary}", time_left)
            yield LiveAlarm("too large", "too_large", text, finding)
        elif finding.verdict == "undecided" and from_outside:  # it will never know more
            text = sentences.joined(f"GROWING {summary}", sentences.if_it_goes_on(time_left))
            yield LiveAlarm(finding.process.name, "growing", text, finding)


def withdrawal(alarm: LiveAlarm, diagnosis: Diagnosis) -> str:
    """Of a warning of a leak, once the job is steady or bounded."""
    assert alarm.finding
    holder, lines = alarm.finding.holder, alarm.finding.lines
    what = holder or (f"the growth at {sentences.place(lines[0])}" if lines else "the growth")
    if holder and any(finding.holder == holder for finding in diagnosis.findings):
        return f"WITHDRAWN: {what} was called a leak, but it has a ceiling."
    return f"WITHDRAWN: {what} was called a leak, but it has levelled off."


def alarm_of_death(death: Death, with_host: bool) -> LiveAlarm:
    where = f"It was allocating at {sentences.place(death.lines[0])}." if death.lines else ""
    text = sentences.joined(f"DIED {extremes.death_headline(death, with_host)}", where)
    return LiveAlarm((death.cause, death.process.name, where), "death", text)


def alarm_of_surge(surge: Surge, with_host: bool) -> LiveAlarm:
    where = f" at {sentences.place(surge.line)}" if surge.line else ""
    limit = sentences.named_limit(surge.limit.source, surge.limit.size)
    text = (
        f"RUNNING OUT {format_rate(surge.bytes_per_second)} in "
        f"{sentences.process(surge.process, with_host)}{where}. If it goes on: out of memory "
        f"({limit}) in about {format_duration(surge.seconds_left)}. It may yet level off."
    )
    return LiveAlarm(("running out", where), "running_out", text)
