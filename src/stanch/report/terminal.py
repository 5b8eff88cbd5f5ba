"""The diagnosis as a page of text."""

from collections.abc import Iterator
from typing import TextIO

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from stanch.diagnose.model import Diagnosis, Finding, Job
from stanch.report import machines, sentences
from stanch.report.stderr import plain
from stanch.units import format_duration, format_rate, format_size

_COLOURS = {"leak": "red", "undecided": "yellow", "bounded": "cyan", "steady": "green"}
_WIDEST = 100
_WIDTH_IN_A_LOG = 120
_MOST_BUFFERS = 6


def _text(text: str, style: str = "") -> Text:
    return Text(plain(text), style, overflow="fold")


def _headline(verdict: str, *parts: str) -> Text:
    word = Text(verdict.upper(), f"bold {_COLOURS[verdict]}")
    return Text.assemble(word, "  ", _text(sentences.joined(*parts)))


def _details(finding: Finding) -> RenderableType:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True, min_width=6)
    table.add_column(overflow="fold")
    for index, line in enumerate(finding.lines[:3]):
        where = _text(f"{sentences.place(line)}   ", "bold" if index == 0 else "")
        row = Text.assemble(where, _text(line.text), (f"   ({line.role})", "dim"))
        table.add_row("" if index else "where", row)
    if by_step := sentences.by_step(finding):
        table.add_row("rate", _text(by_step))
    if finding.holder:
        table.add_row("holder", _text(sentences.holder(finding)))
    table.add_row("why", _text(finding.why))
    if finding.verdict == "leak":
        table.add_row("proof", _text(finding.proof or "None: this is an inference."))
    if finding.evidence:
        table.add_row("seen", _text(" ".join(finding.evidence)))
    table.add_row("fix" if finding.verdict != "undecided" else "next", _text(finding.advice))
    for known in finding.known[:1]:  # the JSON has all
        text = f"{known.package} {known.version}: {known.explanation} {known.remedy}"
        table.add_row("known", Text("\n").join([_text(text), _text(known.link, "dim")]))
    return Padding(table, (1, 0, 1, 2), expand=False)


def _levels_off(finding: Finding) -> str:
    size = format_size(finding.bound_bytes or 0)
    seconds = format_duration(finding.seconds_until_full or 0)
    return f"{sentences.holder(finding)} levels off at {size} in {seconds}."


def _overall(diagnosis: Diagnosis) -> Text:
    forecast = diagnosis.forecast
    is_spread = len(diagnosis.machines) > 1
    held, limit = format_size(forecast.held_bytes), sentences.limit(forecast)
    if diagnosis.verdict == "undecided":
        return _headline("undecided", diagnosis.notes[0])
    if diagnosis.verdict == "steady":
        floor = format_rate(diagnosis.floor_bytes_per_second)
        holds = "" if is_spread else f"The job holds {held} of {limit}."
        return _headline("steady", f"No lasting growth above {floor}.", holds)
    time_left = sentences.time_left(forecast, is_spread)
    if is_spread:
        fit = "fit on every machine" if forecast.fits else "do not fit"
        return _headline("bounded", f"Not a leak. When full, the buffers {fit}.", time_left)
    to_come = sum((f.bound_bytes or 0) - f.held_bytes for f in diagnosis.findings)
    needs = format_size(forecast.held_bytes + to_come)
    full = f"Not a leak. With its buffers full the job needs {needs}"
    if forecast.fits:
        return _headline("bounded", f"{full}, which fits in {limit}.")
    return _headline("bounded", f"{full}, which does not fit.", time_left)


def _ending(job: Job) -> str:
    ran = format_duration(job.seconds)
    if job.state == "unfinished":
        return f"{job.program} had run for {ran} at the last reading, and had not ended."
    if job.state == "stopped":
        return f"{job.program} was stopped after {ran}, as asked."
    if job.state == "killed":
        return f"{job.program} was killed by {job.signal} after {ran}."
    return f"{job.program} exited with code {job.exit_code} after {ran}."


def _page(diagnosis: Diagnosis) -> Iterator[RenderableType]:
    worries = [finding for finding in diagnosis.findings if finding.verdict != "bounded"]
    buffers = [finding for finding in diagnosis.findings if finding.verdict == "bounded"]
    notes = diagnosis.notes
    is_spread = len(diagnosis.machines) > 1
    time_left = sentences.time_left(diagnosis.forecast, is_spread)
    for finding in worries:
        if time_left and finding.verdict == "undecided":
            time_left = f"If it goes on: {time_left[0].lower()}{time_left[1:]}"
        summary = f"{sentences.rate_and_process(finding, is_spread)}."
        yield _headline(finding.verdict, summary, time_left, sentences.other_limit(finding))
        yield _details(finding)
        time_left = ""
    if not worries:
        yield _overall(diagnosis)
        notes = notes[diagnosis.verdict == "undecided" :]
    if diagnosis.verdict == "bounded":
        yield _details(buffers[0])
    for finding in buffers[:_MOST_BUFFERS]:
        yield _text(f"Not a leak: {_levels_off(finding)}")
    if buffers[_MOST_BUFFERS:]:
        yield _text(f"{len(buffers) - _MOST_BUFFERS} smaller buffers are filling too.")
    if is_spread:
        yield Padding(
            machines.table(diagnosis.machines),
            (int(bool(buffers or not worries)), 0, 1, 2),
            expand=False,
        )
    elif counted_once := machines.counted_once(diagnosis.machines[0]):
        yield _text(counted_once)
    if diagnosis.findings:
        yield _text(f"Unexplained: {diagnosis.unexplained_share:.0%} of growth.")
    if diagnosis.verdict != "leak":
        for alarm in diagnosis.alarms:
            if alarm.text.startswith("LEAK"):
                yield _text(f"Earlier, at {format_duration(alarm.seconds)}: {alarm.text}")
    yield from (_text(f"Note: {note}") for note in notes)
    yield _text(_ending(diagnosis.job), "dim")


def show(diagnosis: Diagnosis, file: TextIO) -> None:
    console = Console(file=file, highlight=False)
    console.width = min(console.width, _WIDEST) if console.is_terminal else _WIDTH_IN_A_LOG
    with console.capture() as page:
        for part in _page(diagnosis):
            console.print(part)
    text = "".join(f"{line.rstrip()}\n" for line in page.get().splitlines())
    file.write(text.encode(console.encoding, "backslashreplace").decode(console.encoding))
    file.flush()
