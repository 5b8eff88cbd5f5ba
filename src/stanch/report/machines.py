"""What the page says of each machine."""

from stanch.diagnose.model import Machine
from stanch.diagnose.pools import host_forecast
from stanch.units import MB, format_duration, format_rate, format_size

_MOST_ROWS = 12
_WORTH_SAYING = 1.5
_LEAST_CLIMB = 64 * MB
_TELLING_SHARE = 0.2


def _store(machine: Machine) -> str:
    store = machine.object_store
    return (
        f"{format_size(store.held_bytes)} of {format_size(store.capacity_bytes)}" if store else ""
    )


def store_use(machine: Machine) -> str:
    return f"Ray's object store holds {_store(machine)}." if machine.object_store else ""


def why_top_shows_more(machine: Machine) -> str:
    held, summed = host_forecast(machine).held_bytes, machine.summed_rss_bytes
    has_climbed = machine.unheld_rise_bytes > max(_LEAST_CLIMB, _TELLING_SHARE * held)
    is_far_above = summed > max(_WORTH_SAYING * held, held + 512 * MB)
    if summed <= held or not (has_climbed or is_far_above or machine.object_store):
        return ""
    files = min(machine.mapped_file_bytes, summed - held)
    reasons = {
        "mapped files and libraries, which the kernel can drop at any time": files,
        "shared pages, counted again in each process": summed - held - files,
    }
    parts = [
        f"{format_size(size)} is {reason}"
        for reason, size in reasons.items()
        if size > _TELLING_SHARE * (summed - held)
    ]
    shows = "climbed to" if has_climbed else "is"
    return (
        f"In top, summed RSS {shows} {format_size(summed)}, but the job does not hold all that: "
        f"{', and '.join(parts)}."
    )


def _time_left(machine: Machine, is_first: bool) -> str:
    seconds = machine.forecast.seconds_left
    if machine.lost:
        return "lost"
    if machine.forecast.limit_bytes is None:
        return "not in use"
    if seconds is None:
        return "fits" if machine.forecast.fits else "unknown"
    return format_duration(seconds) + (", dies first" if is_first else "")


def _ranks(ranks: list[int]) -> str:
    is_run = len(ranks) > 2 and ranks[-1] - ranks[0] == len(ranks) - 1
    return f"{ranks[0]}-{ranks[-1]}" if is_run else ",".join(map(str, ranks))


def columns(machines: list[Machine]) -> dict[str, list[str]]:
    shown = machines[:_MOST_ROWS]
    table = {
        "machine": [m.name for m in shown],
        "ranks": [_ranks(m.ranks) for m in shown],
        "holds": [format_size(m.forecast.held_bytes) for m in shown],
        "summed RSS": [format_size(m.summed_rss_bytes) for m in shown],
        "object store": [_store(m) for m in shown],
        "grows": [format_rate(m.bytes_per_second) if m.bytes_per_second else "" for m in shown],
        "limit": [format_size(m.forecast.limit_bytes or 0) for m in shown],
        "time left": [_time_left(m, m is machines[0]) for m in shown],
    }
    table = {title: cells for title, cells in table.items() if any(cells)}
    if more := len(machines[_MOST_ROWS:]):
        for title, cells in table.items():
            cells.append(f"{more} more" if title == "machine" else "")
    return table
