"""Works out whether the job's loop will end before its memory does, and what would make it fit."""

import math

from stanch.diagnose.forecast import growth_within
from stanch.diagnose.model import HOST_POOL, Finding, Finish, Forecast, Machine
from stanch.diagnose.pools import findings_in, host_forecast
from stanch.diagnose.thresholds import peaks
from stanch.recording.events import Inventory, Progress
from stanch.recording.recording import Recording
from stanch.units import format_size


def _is_same_loop(first: Progress, second: Progress) -> bool:
    return (first.name, first.total) == (second.name, second.total) and first.total is not None


def _positions(first: list[Progress], last: list[Progress]) -> tuple[float, float] | None:
    """Return the outermost loop's first and last position in passes. An inner loop refines them."""
    before, after = first[0].done, last[0].done
    if after - before < peaks.FEWEST_PASSES and first[1:] and last[1:]:
        total = last[1].total
        if total and _is_same_loop(first[1], last[1]):
            return before + first[1].done / total, after + last[1].done / total
    return (before, after) if after - before >= peaks.FEWEST_PASSES_ALONE else None


def _pace(inventories: list[Inventory]) -> tuple[Progress, float, float, float] | None:
    """Return the outermost loop, when it was last seen, its position, and its passes a second."""
    last = inventories[-1]
    alike = [i for i in inventories if i.progress[:1] and last.progress]
    alike = [i for i in alike if _is_same_loop(i.progress[0], last.progress[0])]
    counts = [inventory.progress[0].done for inventory in alike]
    # A count that falls belongs to a loop that starts afresh inside some other loop.
    if len(alike) < 2 or counts != sorted(counts):
        return None
    positions = _positions(alike[0].progress, last.progress)
    if positions is None or positions[1] <= positions[0]:
        return None
    pace = (positions[1] - positions[0]) / (last.time - alike[0].time)
    return last.progress[0], last.time, positions[1], pace


def finish_of(
    recording: Recording, now: float, machine: Machine, findings: list[Finding]
) -> Finish | None:
    host = host_forecast(machine)
    leaders = [p for p in recording.processes.values() if p.main or p.rank is not None]
    paces = (
        _pace(recording.inventories[p.id]) for p in leaders[::-1] if p.id in recording.inventories
    )
    found = next(filter(None, paces), None)
    is_decided = findings and all(finding.verdict != "undecided" for finding in findings)
    if found is None or not is_decided or host.room_bytes is None:
        return None
    loop, then, position, pace = found
    total, done = loop.total or 0, position + pace * (now - then)
    if done >= total:
        return None
    seconds, left = (total - done) / pace, machine.forecast.seconds_left
    growth = growth_within(seconds, findings_in(HOST_POOL, findings)) + host.spike_bytes
    fits = left is None or left >= seconds
    return Finish(
        counter=loop.name,
        done=math.floor(done),
        total=math.ceil(total),
        seconds_left=round(seconds),
        needs_bytes=int(host.held_bytes + growth),
        fits=fits,
        spare_bytes=max(0, int(host.room_bytes - growth)) if fits else None,
        dies_at=None if fits or left is None else math.floor(done + pace * left) + 1,
    )


def _rounded_down(count: float) -> int:
    unit = 10 ** max(0, math.floor(math.log10(max(1, count))) - 1)
    return int(count // unit * unit)


def size_to_fit(forecast: Forecast, findings: list[Finding]) -> None:
    """If the buffers will not fit, advise a size for each that would. They all shrink alike."""
    buffers = [f for f in findings_in(forecast.pool, findings) if f.bound_bytes is not None]
    if not buffers or forecast.room_bytes is None or forecast.limit_bytes is None:
        return
    room = min(forecast.room_bytes, forecast.limit_bytes - forecast.held_bytes)
    room += sum(buffer.held_bytes for buffer in buffers) - forecast.spike_bytes
    whole = sum(buffer.bound_bytes or 0 for buffer in buffers)
    share = (room - peaks.SHARE_KEPT_FREE * forecast.limit_bytes) / max(1, whole)
    for buffer in buffers if whole > room else ():
        advice = "The rest of the job leaves no room for it."
        if share > 0 and buffer.capacity:
            buffer.capacity_that_fits = fitting = _rounded_down(share * buffer.capacity)
            advice = f"A capacity of {fitting:,} would fit, in place of {buffer.capacity:,}."
        elif share > 0:
            size = format_size(share * (buffer.bound_bytes or 0))
            advice = f"At {math.floor(100 * share)}% of its size, {size}, it would fit."
        if narrower := buffer.narrower:
            advice += (
                f" Storing {narrower.dtype} as {narrower.to} would save "
                f"{format_size(narrower.saved_bytes)}."
            )
        # With no line to change, the advice names the setting.
        buffer.advice = advice if buffer.lines else f"{advice} {buffer.advice}"
