"""The words for a death, a peak, the largest holders, and whether the job will finish."""

from collections.abc import Iterator

from stanch.diagnose.model import (
    HOST_POOL,
    Death,
    Diagnosis,
    Finish,
    Line,
    MemoryShare,
    Peak,
    SizedLine,
)
from stanch.diagnose.peaks import is_spike
from stanch.diagnose.pools import host_forecast
from stanch.diagnose.thresholds.peaks import LARGE_JOB
from stanch.report import sentences
from stanch.units import format_duration, format_size

_TELLING_SHARE = 0.2  # A line that added less than this share of a spike does not explain it.
_WORTH_A_TABLE = LARGE_JOB // 4  # A device gets a table of holders from this size up.
_SAME_SIZE = 1.05
_DEATHS = {
    "out_of_memory": "was killed, out of memory",
    "allocation_failed": "failed to get memory",
    "shared_memory_full": "ran out of shared memory",
    "gpu_out_of_memory": "ran out of GPU memory",
}


def death_headline(death: Death, with_host: bool) -> str:
    who = sentences.process(death.process, with_host)
    who = who[0].upper() + who[1:] if who.startswith(("the main", "rank ")) else who
    limit = sentences.named_limit(death.limit_source, death.limit_bytes)
    limit = f" ({limit})" if death.limit_bytes else ""
    when, held = format_duration(death.seconds), format_size(death.held_bytes)
    if death.pool != HOST_POOL:
        held += " of it" if limit else f" on {death.pool}"
    return f"{who} {_DEATHS[death.cause]}{limit} at {when}, when the job held {held}."


def died_at_the_peak(diagnosis: Diagnosis) -> bool:
    death, peak = diagnosis.death, diagnosis.peak
    is_on_host = death and death.pool == HOST_POOL
    return bool(death and is_on_host and peak and peak.held_bytes <= _SAME_SIZE * death.held_bytes)


def part_of(line: Line) -> str:
    return format_size(line.bytes) if isinstance(line, SizedLine) and line.bytes else line.role


def _name(holding: MemoryShare) -> str:
    where = f"made at {sentences.place(holding.line)}" if holding.line else ""
    name = ": ".join(filter(None, (holding.what, holding.holder))) or where
    return name + (f", in {holding.process_count} processes" if holding.process_count > 1 else "")


def listed(shares: list[MemoryShare]) -> str:
    return "; ".join(f"{format_size(each.bytes)} {_name(each)}" for each in shares)


def holders(diagnosis: Diagnosis, is_asked_for: bool = False) -> dict[str, list[str]]:
    """Return the columns of the table of largest holders.

    Unless it is asked for, there is none beside a leak or a death, where it would distract.
    """
    held = max(host_forecast(machine).held_bytes for machine in diagnosis.machines)
    is_wanted = is_asked_for or diagnosis.job.earlier_seconds or diagnosis.kernels
    fullest = max(diagnosis.devices, key=lambda device: device.held_bytes, default=None)
    fullest = fullest if fullest and fullest.held_bytes >= _WORTH_A_TABLE else None
    pools = [(fullest.pool, fullest.holders)] if fullest else []
    pools += [(HOST_POOL, diagnosis.holders)] if held >= LARGE_JOB or is_wanted else []
    found = [each for _, own in pools for each in own]
    is_beside = diagnosis.death or (diagnosis.verdict == "leak" and not diagnosis.kernels)
    if not found or (is_beside and not is_asked_for):
        return {}
    columns = {
        **({"on": [pool for pool, own in pools for _ in own]} if fullest else {}),
        "holds": [format_size(each.bytes) for each in found],
        "share": [f"{each.share:.0%}" for each in found],
        "what": [_name(each) for each in found],
        "line": [
            sentences.place(each.line) if each.line and (each.what or each.holder) else ""
            for each in found
        ],
    }
    return {title: cells for title, cells in columns.items() if any(cells)}


def remedies(diagnosis: Diagnosis) -> Iterator[str]:
    """Yield advice on the memory that a notebook keeps unasked, once for each kind."""
    death = diagnosis.death
    pools = [death.rest] if death else [diagnosis.holders, *(d.holders for d in diagnosis.devices)]
    by_kind: dict[str | None, list[MemoryShare]] = {}
    for each in (each for pool in pools for each in pool if each.advice):
        by_kind.setdefault(each.what, []).append(each)
    for what, own in by_kind.items():
        yield f"{format_size(sum(each.bytes for each in own))} is in {what}. {own[0].advice}"


def peak(found: Peak, with_host: bool, title: str = "Peak") -> str:
    host = f" on {found.process.host}" if with_host and found.process else ""
    text = f"{title}: {format_size(found.held_bytes)}{host} at {format_duration(found.seconds)}"
    if not is_spike(found.held_bytes, found.usual_bytes):
        parts = [f"{format_size(at.bytes)} of it from {sentences.place(at)}" for at in found.lines]
        return f"{', '.join([text, *parts[:1]])}."
    text += f", up from {format_size(found.usual_bytes)}."
    line = max(found.lines, key=lambda line: line.risen_bytes, default=None)
    if not line or line.risen_bytes < _TELLING_SHARE * (found.held_bytes - found.usual_bytes):
        return text
    text += f" {sentences.place(line)} added {format_size(line.risen_bytes)}"
    if found.every_seconds:
        text += f", as it does every {format_duration(found.every_seconds)} or so"
    return f"{text}: {line.text}" if line.text else f"{text}."


def finish(found: Finish) -> str:
    word, _, place = found.counter.partition(" (")
    loop = f"Its loop ({place}" if place else "It"
    at = f"{loop} is at {word} {found.done + 1:,} of {found.total:,}."
    dies = f"at {word} {found.dies_at or 0:,}"
    if word == "clock":  # The clock's readings would mean nothing to the user.
        at, dies = f"{loop} runs until a set time.", "before then"
    on = "" if found.pool == HOST_POOL else f" on {found.pool}"
    if found.fits:
        spare, left = format_size(found.spare_bytes or 0), format_duration(found.seconds_left)
        return f"{at} It will finish in about {left}, with {spare} to spare{on}."
    needs = format_size(found.needs_bytes)
    return f"{at} It needs about {needs}{on} to finish, and dies {dies}."
