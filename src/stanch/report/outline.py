"""What a report says, and in which order. The terminal, HTML and Markdown only lay it out."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

from stanch.diagnose.model import Death, Diagnosis, Finding, Job, Line, Pauses, Verdict
from stanch.diagnose.pools import VIEWS, findings_in
from stanch.report import extremes, machines, sentences
from stanch.units import format_duration, format_rate, format_size

_MOST_BUFFERS = 6
_CURES = {"collect": "Collecting cycles", "trim": "Trimming the heap"}


class Row(NamedTuple):
    title: str
    text: str
    is_code: bool = False
    link: str | None = None


class Section(NamedTuple):
    verdict: Verdict | Literal["died"]
    headline: str
    lines: list[Line]
    rows: list[Row]


class Outline(NamedTuple):
    sections: list[Section]
    buffers: list[str]
    machines: dict[str, list[str]]  # columns of a table; none for one machine
    holders: dict[str, list[str]]  # of another; none for a small job, or one that leaks
    remarks: list[str]
    ending: str


def _rows(finding: Finding) -> list[Row]:
    is_leak = finding.verdict == "leak"
    rows = [
        Row("rate", sentences.by_step(finding)),
        Row("holder", sentences.holder(finding), is_code=True),
        Row("why", finding.why),
        Row("proof", finding.proof or "None: this is an inference." if is_leak else ""),
        Row("seen", " ".join(finding.evidence)),
        Row("next" if finding.verdict == "undecided" else "fix", finding.advice),
    ]
    for known in finding.known[:1]:  # the JSON has all
        text = f"{known.package} {known.version}: {known.explanation} {known.remedy}"
        rows.append(Row("known", text, link=known.link))
    return [row for row in rows if row.text]


def _levels_off(finding: Finding) -> str:
    size = format_size(finding.bound_bytes or 0)
    seconds = format_duration(finding.seconds_until_full or 0)
    return f"Not a leak: {sentences.holder(finding)} levels off at {size} in {seconds}."


def _overall(diagnosis: Diagnosis) -> str:
    forecast, is_spread = diagnosis.forecast, len(diagnosis.machines) > 1
    held, limit = format_size(forecast.held_bytes), sentences.limit(forecast)
    if diagnosis.verdict == "undecided":
        return diagnosis.notes[0] if diagnosis.notes else "There is too little evidence."
    if diagnosis.verdict == "steady":
        floor = format_rate(diagnosis.floor_bytes_per_second)
        holds = "" if is_spread else f"The job holds {held} of {limit}."
        time_left = sentences.time_left(forecast, is_spread) if forecast.spike_bytes else ""
        return sentences.joined(f"No lasting growth above {floor}.", holds, time_left)
    time_left = sentences.time_left(forecast, is_spread)
    if is_spread:
        fit = "fit on every machine" if forecast.fits else "do not fit"
        return sentences.joined(f"Not a leak. When full, the buffers {fit}.", time_left)
    if forecast.pool in VIEWS:
        return f"Not a leak, but it does not fit. {time_left}"
    buffers = findings_in(forecast.pool, diagnosis.findings)
    to_come = sum((f.bound_bytes or 0) - f.held_bytes for f in buffers)
    needs = format_size(forecast.held_bytes + to_come + forecast.spike_bytes)
    fit = f"which fits in {limit}." if forecast.fits else f"which does not fit. {time_left}"
    return f"Not a leak. With its buffers full the job needs {needs}, {fit}"


def _death(death: Death, is_spread: bool) -> Section:
    rows = [
        Row("why", death.why),
        Row("rest", extremes.the_rest(death)),
        Row("fix", death.advice),
    ]
    headline = extremes.death_headline(death, is_spread)
    return Section("died", headline, list(death.lines), [row for row in rows if row.text])


def _sections(diagnosis: Diagnosis) -> Iterator[Section]:
    worries = [finding for finding in diagnosis.findings if finding.verdict != "bounded"]
    is_spread = len(diagnosis.machines) > 1
    time_left = sentences.time_left(diagnosis.forecast, is_spread)
    if diagnosis.death:
        yield _death(diagnosis.death, is_spread)
        time_left = time_left if diagnosis.job.state == "unfinished" else ""
    for finding in worries:
        if finding.verdict == "undecided":
            time_left = sentences.if_it_goes_on(time_left)
        summary = f"{sentences.rate_and_process(finding, is_spread)}."
        headline = sentences.joined(summary, time_left, sentences.other_limit(finding))
        yield Section(finding.verdict, headline, finding.lines[:3], _rows(finding))
        time_left = ""
    if diagnosis.verdict == "bounded" and not worries:
        largest = diagnosis.findings[0]
        yield Section("bounded", _overall(diagnosis), largest.lines[:3], _rows(largest))
    elif not worries and not diagnosis.death:
        yield Section(diagnosis.verdict, _overall(diagnosis), [], [])


def _remarks(diagnosis: Diagnosis) -> Iterator[str]:
    if diagnosis.finish and not diagnosis.death:
        yield extremes.finish(diagnosis.finish)
    if (peak := diagnosis.peak) and not (
        diagnosis.death and diagnosis.death.held_bytes == peak.held_bytes
    ):
        yield extremes.peak(peak, len(diagnosis.machines) > 1)
    if len(diagnosis.machines) == 1:
        yield machines.counted_once(diagnosis.machines[0])
    if diagnosis.findings:
        yield f"Unexplained: {diagnosis.unexplained_share:.0%} of growth."
    for alarm in diagnosis.alarms if diagnosis.verdict != "leak" else ():
        if alarm.kind == "leak":
            yield f"Earlier, at {format_duration(alarm.seconds)}: {alarm.text}"
    for healed in diagnosis.healed:
        times = "once" if healed.times == 1 else f"{healed.times:,} times"
        yield (
            f"Healed: {_CURES[healed.cure]} {times} saved {format_size(healed.saved_bytes)}, "
            f"and paused the job for {healed.paused_seconds:.2f} s in all."
        )
    has_worries = any(finding.verdict != "bounded" for finding in diagnosis.findings)
    is_headline = diagnosis.verdict == "undecided" and not has_worries
    yield from (f"Note: {note}" for note in diagnosis.notes[is_headline:])


def _ending(job: Job) -> str:
    ran = format_duration(job.seconds)
    if job.attempts > 1:
        ran += f", over {job.attempts} attempts"
    if job.state == "unfinished":
        return f"{job.program} had been watched for {ran} at the last reading, and had not ended."
    if job.state == "stopped":
        return f"{job.program} was stopped after {ran}, as asked."
    if job.state == "killed":
        return f"{job.program} was killed by {job.signal} after {ran}."
    if job.exit_code is None:
        return f"{job.program} ended after it had been watched for {ran}."
    return f"{job.program} exited with code {job.exit_code} after {ran}."


def _longest_pause(pauses: Pauses) -> str:
    milliseconds = math.ceil(pauses.longest_seconds * 1000)
    return f"Its longest pause for a snapshot was {milliseconds:,} ms." if pauses.count else ""


def outline_of(diagnosis: Diagnosis) -> Outline:
    buffers = [_levels_off(f) for f in diagnosis.findings if f.verdict == "bounded"]
    if more := len(buffers[_MOST_BUFFERS:]):
        buffers[_MOST_BUFFERS:] = [f"{more} smaller buffers are filling too."]
    return Outline(
        sections=list(_sections(diagnosis)),
        buffers=buffers,
        machines=machines.columns(diagnosis.machines) if diagnosis.machines[1:] else {},
        holders=extremes.holders(diagnosis),
        remarks=list(filter(None, _remarks(diagnosis))),
        ending=sentences.joined(_ending(diagnosis.job), _longest_pause(diagnosis.pauses)),
    )
