"""The page of `stanch compare`."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from stanch.diagnose.changes import Changes
from stanch.diagnose.chart_data import label_of
from stanch.diagnose.model import HOST_POOL, Death, Finding, Peak
from stanch.diagnose.peaks import is_spike
from stanch.report import sentences
from stanch.report.stderr import plain
from stanch.units import format_rate, format_size

_OUTCOMES = {
    "worse": ("red", "A leak came or grew faster, or the buffers now do not fit."),
    "undecided": ("yellow", "A run has too little evidence to tell. Let it run longer."),
    "better": ("green", "A leak went or the buffers now fit, and nothing got worse."),
    "same": ("cyan", "No leak came or went."),
}


def _amount(finding: Finding | None) -> str:
    if finding is None:
        return "-"
    if finding.bound_bytes is not None:
        return f"fills to {format_size(finding.bound_bytes)}"
    by_step = f"\n{format_size(finding.bytes_per_step)} a step" if finding.bytes_per_step else ""
    return format_rate(finding.bytes_per_second) + by_step


def _extreme(peak: Peak | None, death: Death | None, pool: str) -> str:
    if death and death.pool == pool:
        return f"{format_size(death.held_bytes)}\ndied of memory"
    return format_size(peak.held_bytes) if peak else "-"


def _highest(peaks: list[Peak | None]) -> Peak | None:
    return max(filter(None, peaks), key=lambda peak: peak.held_bytes, default=None)


def _made(higher: Peak | None) -> str:
    if higher is None:
        return ""
    line = max(higher.lines, key=lambda line: line.risen_bytes, default=None)
    if not line or not is_spike(higher.held_bytes, higher.usual_bytes):
        return ""
    return plain(f"{sentences.place(line)}  {line.text}")


def _add_peaks(
    table: Table, changes: Changes, pool: str, before: Peak | None, after: Peak | None
) -> None:
    table.add_row(
        "peak" if pool == HOST_POOL else Text(plain(f"peak on {pool}")),
        _extreme(before, changes.death_before, pool),
        _extreme(after, changes.death_after, pool),
        Text(_made(_highest([after, before]))),
    )


def page(changes: Changes) -> Iterator[RenderableType]:
    colour, meaning = _OUTCOMES[changes.outcome]
    verdicts = f"Before: {changes.before}. After: {changes.after}."
    yield Text.assemble((changes.outcome.upper(), f"bold {colour}"), f"  {meaning} {verdicts}")
    table = Table("", "before", "after", "", box=None, pad_edge=False)
    table.columns[-1].overflow = "fold"
    for change in changes.changes:
        finding = change.after or change.before
        assert finding is not None
        where = [sentences.place(line) for line in finding.lines[:1] if finding.holder]
        what = plain(", ".join([label_of(finding) + sentences.on_devices(finding), *where]))
        table.add_row(change.kind, _amount(change.before), _amount(change.after), Text(what))
    if changes.peak_before or changes.peak_after:
        _add_peaks(table, changes, HOST_POOL, changes.peak_before, changes.peak_after)
    devices = changes.devices_before, changes.devices_after
    for pool in sorted({device.pool for own in devices for device in own}):
        before, after = (_highest([d.peak for d in own if d.pool == pool]) for own in devices)
        _add_peaks(table, changes, pool, before, after)
    if table.rows:
        yield Padding(table, (1, 0, 0, 2), expand=False)
