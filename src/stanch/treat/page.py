"""Lays out the result of `stanch fix` for the terminal."""

import shlex
from collections.abc import Iterator

from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from stanch.diagnose.chart_data import label_of
from stanch.report import sentences, terminal
from stanch.report.stderr import plain
from stanch.treat.model import Figures, Fix, Trial
from stanch.units import format_rate, format_size

_STATUS_COLOURS = {"proved": "green", "partial": "yellow", "rejected": "red"}
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def _row(title: str, figures: Figures) -> list[str]:
    under, pace = "under " * figures.is_upper_bound, figures.iterations_per_second
    return [
        title,
        f"{under}{format_size(figures.bytes_per_iteration)} an iteration",
        f"{under}{format_rate(figures.bytes_per_second)}",
        f"{pace:,.{0 if pace >= 100 else 1}f} iterations a second",
    ]


def _trial(trial: Trial, before: Figures) -> Iterator[RenderableType]:
    word = (trial.status.upper(), f"bold {_STATUS_COLOURS[trial.status]}")
    yield Text.assemble(word, "  ", plain(" ".join(patch.summary for patch in trial.patches)))
    yield from [Text()] * bool(trial.diff)
    for line in trial.diff.split("\n")[:-1]:
        text = "  " + plain(line.removesuffix("\r").expandtabs(4))
        yield Text(text, _DIFF_STYLES.get(line[:1], ""), no_wrap=True, overflow="ignore")
    if trial.after:
        table = Table.grid(padding=(0, 3))
        table.add_row(*_row("before", before))
        table.add_row(*_row("after", trial.after))
        yield Padding(table, (1, 0, 0, 2), expand=False)
    effects = " ".join(dict.fromkeys(patch.effect for patch in trial.patches if patch.effect))
    grounds = " ".join(dict.fromkeys(patch.grounds for patch in trial.patches))
    results = f"It may change results: {effects}" if effects else f"It keeps the results. {grounds}"
    lines = [trial.reason, trial.comparison, results if effects or trial.status == "proved" else ""]
    yield Padding(
        Text("\n".join(plain(line) for line in lines if line)), (1, 0, 1, 2), expand=False
    )


def _closing(fix: Fix) -> str:
    if fix.outcome == "no_leak":
        return "Nothing leaks, so there is nothing to patch."
    if fix.outcome == "undecided":
        return f"Cannot tell. {fix.reason}"
    if fix.outcome == "not_proved":
        how = " To have an edit of yours proved: git diff | stanch fix --patch - COMMAND"
        return "No patch was proved, and no file was changed." + how * bool(fix.advice)
    if fix.is_applied:
        return "Your files have this edit already."
    if fix.written:
        return f"Written to {', '.join(fix.written)}."
    if release := fix.trials[-1].release:
        return f"Nothing was installed for the job. To do so: pip install {shlex.quote(release)}"
    flags = "--apply" + " --allow-behaviour-change" * (not fix.trials[-1].keeps_results)
    return f"No file was changed. Make the edit above, or run again with {flags}."


def page(fix: Fix) -> Iterator[RenderableType]:
    yield from terminal.page(fix.diagnosis)
    yield Text()
    if fix.iteration and fix.before:
        where = f"{sentences.place(fix.iteration)}   {fix.iteration.text}"
        yield Text(plain(f"An iteration is one run of {where}") + "\n")
        for trial in fix.trials:
            yield from _trial(trial, fix.before)
    for advice in fix.advice:
        finding = advice.finding
        yield Text.assemble(("BY HAND", "bold yellow"), "  ", plain(label_of(finding)))
        steps = [
            advice.why_no_patch,
            *advice.edit.split("\n"),
            *(k.remedy for k in finding.known[:1]),
        ]
        yield Padding(Text("\n".join(map(plain, steps))), (1, 0, 1, 2), expand=False)
    yield Text(plain(_closing(fix)), "bold")
