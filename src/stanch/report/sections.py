"""The sections of a report, gravest first: a death, each worry, the buffers, or "all is well"."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from stanch.diagnose.forecast import tightest
from stanch.diagnose.measure.natives import telling
from stanch.diagnose.model import Death, Diagnosis, Finding, Forecast, Line
from stanch.diagnose.pools import VIEWS, findings_in, forecasts_for, is_device
from stanch.report import extremes, sentences
from stanch.report.tones import Tone, buffers_overflow, is_endless, still_to_fill, word_for
from stanch.units import format_duration, format_rate, format_size

_MOST_LINES = 3
_IF_TOO_LARGE = re.compile(r"If (?:it does|they do) not fit, (\w)")


class Row(NamedTuple):
    title: str
    text: str
    is_code: bool = False
    is_evidence: bool = False  # An evidence row supports the answer, and is not part of it.
    link: str | None = None


class Section(NamedTuple):
    tone: Tone
    headline: str
    lines: list[Line]
    rows: list[Row]
    finding: Finding | None = None

    @property
    def word(self) -> str:
        return word_for(self.tone).upper()


def _advice(text: str, tone: Tone) -> str:
    """Adapt a cause's advice to whether the buffer fits, which only the report knows."""
    if tone == "too_large":
        return _IF_TOO_LARGE.sub(lambda match: match[1].upper(), text)
    return _IF_TOO_LARGE.split(text)[0].strip() if tone == "bounded" else text


def _proof(finding: Finding) -> str:
    if finding.verdict != "leak":
        return ""
    if finding.proof and finding.process_count > 1:
        return f"{finding.proof} That is in one of the processes."
    return finding.proof or "None: this is an inference."


def _native(finding: Finding) -> str:
    """Return the native stack as text, or "" if the cause is in Python and it would distract."""
    is_wanted = finding.cause in ("native_leak", "unknown")
    frames = telling(finding.native_stack) if is_wanted else []
    names = (
        f"{f.library}+{f.function}" if f.function.startswith("0x") else f.function for f in frames
    )
    return " < ".join(names)


def _releases(finding: Finding) -> str:
    files = dict.fromkeys(line.file for line in finding.lines[:_MOST_LINES])
    return " ".join(
        f"{file.rpartition('-packages/')[2]} is in {finding.releases[file]}."
        for file in files
        if file in finding.releases
    )


def _of_finding(finding: Finding, tone: Tone, headline: str) -> Section:
    paces = sentences.by_step(finding), sentences.range_of_rate(finding)
    rows = [
        Row("holder", sentences.holder(finding), is_code=True),
        Row("from", _releases(finding), is_evidence=True),
        Row("why", finding.why, is_evidence=tone != "undecided"),
        Row("next" if tone == "undecided" else "fix", _advice(finding.advice, tone)),
        Row("native", _native(finding), is_code=True, is_evidence=True),
        Row("rate", "; ".join(filter(None, paces)), is_evidence=True),
        Row("proof", _proof(finding), is_evidence=True),
        Row("seen", " ".join(finding.evidence), is_evidence=True),
    ]
    for known in finding.known[:1]:  # Only the JSON lists all the known leaks that match.
        text = sentences.joined(known.explanation, _advice(known.remedy, tone))
        fixed = f" (fixed in {known.fixed_in})" if known.fixed_in else ""
        text = f"{known.package} {known.version}{fixed}: {text}"
        rows.append(Row("known", text, is_evidence=True, link=known.link))
    rows = [row for row in rows if row.text]
    return Section(tone, headline, finding.lines[:_MOST_LINES], rows, finding)


def _of_death(death: Death, is_spread: bool) -> Section:
    rows = [
        Row("why", death.why, is_evidence=not death.reason),
        Row("held" if death.reason else "rest", extremes.listed(death.rest), is_evidence=True),
        Row("fix", death.advice),
    ]
    headline = extremes.death_headline(death, is_spread)
    return Section("died", headline, list(death.lines), [row for row in rows if row.text])


def _needs(diagnosis: Diagnosis, forecast: Forecast) -> str:
    to_come = still_to_fill(findings_in(forecast.pool, diagnosis.findings))
    return format_size(forecast.held_bytes + to_come + forecast.spike_bytes)


def _forecast_for(diagnosis: Diagnosis, buffer: Finding) -> Forecast:
    return tightest(forecasts_for(buffer.pool, diagnosis.machines) or [diagnosis.forecast])


def _too_large(diagnosis: Diagnosis, buffer: Finding, time_left: str) -> str:
    forecast, verdict = _forecast_for(diagnosis, buffer), "The buffers will not fit"
    verdict += sentences.on_devices(buffer)
    if not diagnosis.machines[1:] and forecast.pool not in VIEWS:
        verdict += f": with them full, the job needs {_needs(diagnosis, forecast)}"
    return sentences.joined(f"{verdict}.", time_left)


def _fits(diagnosis: Diagnosis, buffer: Finding) -> str:
    if is_endless(buffer):
        time_left = sentences.time_left(diagnosis.forecast, bool(diagnosis.machines[1:]))
        growth = sentences.rate_and_process(buffer, bool(diagnosis.machines[1:]))
        return sentences.joined(f"Declared intended: {growth}.", time_left)
    size = format_size(buffer.bound_bytes or 0)
    seconds = format_duration(buffer.seconds_until_full or 0)
    levels_off = (
        f"Not a leak: a buffer{sentences.on_devices(buffer)} levels off at {size} in {seconds}."
    )
    if buffer.is_intended:
        levels_off = f"Declared intended: it reaches its {size} in {seconds}."
    if not diagnosis.forecast.fits:  # The job died of something else, or a machine is undecided.
        return levels_off
    if diagnosis.machines[1:]:
        return f"{levels_off} When full, the buffers fit on every machine."
    forecast = _forecast_for(diagnosis, buffer)
    limit, needs = sentences.limit(forecast), _needs(diagnosis, forecast)
    return f"{levels_off} With all buffers full, the job fits in {limit}, at {needs}."


def _without_findings(diagnosis: Diagnosis, time_left: str) -> Section:
    forecast = diagnosis.forecast
    if diagnosis.verdict == "undecided":
        reason = diagnosis.notes[0] if diagnosis.notes else "There is too little evidence."
        return Section("undecided", reason, [], [])
    level = f"No lasting growth above {format_rate(diagnosis.floor_bytes_per_second)}."
    holds = f"The job holds {format_size(forecast.held_bytes)}"
    if time_left:
        return Section("too_large", f"{time_left} {holds}. {level}", [], [])
    holds = "" if diagnosis.machines[1:] else f"{holds} of {sentences.limit(forecast)}."
    return Section("steady", sentences.joined(level, holds), [], [])


def _with_twins(findings: list[Finding]) -> list[tuple[Finding, Finding | None]]:
    """Pair each leak with the same holder's leak in the other kind of memory, if it has one.

    A kept tensor has a part on its device and a part on the host, but is one thing to fix.
    """
    pairs: list[tuple[Finding, Finding | None]] = []
    for finding in findings:
        twins = (
            row
            for row, (first, twin) in enumerate(pairs)
            if finding.verdict == "leak" and finding.holder and not twin
            if first.holder == finding.holder and is_device(first.pool) != is_device(finding.pool)
        )
        if (row := next(twins, None)) is None:
            pairs.append((finding, None))
        else:
            pairs[row] = pairs[row][0], finding
    return pairs


def _sections(diagnosis: Diagnosis) -> Iterator[Section]:
    worries = [finding for finding in diagnosis.findings if finding.verdict != "bounded"]
    buffers = [finding for finding in diagnosis.findings if finding.verdict == "bounded"]
    buffers.sort(key=is_endless)
    is_spread = len(diagnosis.machines) > 1
    time_left = sentences.time_left(diagnosis.forecast, is_spread)
    if diagnosis.death:
        yield _of_death(diagnosis.death, is_spread)
        goes_on = diagnosis.job.state == "unfinished" and not diagnosis.death.process.main
        time_left = time_left if goes_on else ""
    for finding, twin in _with_twins(worries):
        if finding.verdict == "undecided" or finding.is_paused:
            time_left = sentences.if_it_goes_on(time_left)
        summary = (
            f"{sentences.rate_and_process(finding, is_spread)}{', now paused' * finding.is_paused}."
        )
        headline = sentences.joined(summary, time_left, sentences.other_limit(finding))
        section = _of_finding(finding, finding.verdict, headline)
        if twin:
            where = sentences.on_devices(twin) or " on the host"
            text = f"It leaks {format_rate(twin.bytes_per_second)}{where} too."
            section.rows.insert(1, Row("also", text, is_evidence=True))
        yield section
        time_left = ""
    if not worries and not diagnosis.death and diagnosis.verdict != "bounded":
        yield _without_findings(diagnosis, time_left)
        time_left = time_left if diagnosis.verdict == "undecided" else ""
    if buffers and buffers_overflow(diagnosis, buffers[0].pool):
        yield _of_finding(buffers[0], "too_large", _too_large(diagnosis, buffers[0], time_left))
    elif diagnosis.verdict == "bounded" and not worries:
        yield _of_finding(buffers[0], "bounded", _fits(diagnosis, buffers[0]))


def sections_of(diagnosis: Diagnosis) -> list[Section]:
    first, *others = _sections(diagnosis)
    if diagnosis.finish and not diagnosis.death:
        first.rows.insert(0, Row("finish", extremes.finish(diagnosis.finish)))
    return [first, *others]
