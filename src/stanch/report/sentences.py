"""The sentences that the page and the live alarms share."""

from collections.abc import Sequence
from pathlib import Path

from stanch.diagnose.model import Finding, Forecast, Line
from stanch.units import format_duration, format_rate, format_size

_LIMIT_NAMES = {
    "machine": "this machine's",
    "cgroup": "the cgroup's",
    "ray": "Ray's kill threshold of",
    "--limit": "your limit of",
}


def place(line: Line) -> str:
    return f"{Path(line.file).name}:{line.line}"


def _some(items: Sequence[object], most: int = 4) -> str:
    return ", ".join(map(str, items[:most])) + (", ..." if items[most:] else "")


def rate_and_process(finding: Finding, with_hosts: bool) -> str:
    process, count = finding.process, finding.process_count
    if count > 1:
        ranks = f" (ranks {_some(finding.ranks, 8)})" if finding.ranks[1:] else ""
        where = f"{count} processes{ranks}"
    elif process.rank is not None:
        where = f"rank {process.rank}, {process.name} (pid {process.pid})"
    elif process.main:
        where = "the main process"
    else:
        where = f"{process.name} (pid {process.pid})"
    if with_hosts:
        where += f" on {_some(finding.hosts)}"
    if count > 1:
        where += f", such as {process.name} (pid {process.pid})"
    return f"{format_rate(finding.bytes_per_second)} in {where}"


def by_step(finding: Finding) -> str:
    if finding.bytes_per_step is None:
        return ""
    size = format_size(finding.bytes_per_step)
    return f"{size} a step, as counted by {finding.step_counter}"


def limit(forecast: Forecast, with_host: bool = False) -> str:
    name = _LIMIT_NAMES.get(forecast.limit_source or "", "")
    if with_host:
        name = name.replace("this", "the")
    host = f" on {forecast.host}" if with_host else ""
    return f"{name} {format_size(forecast.limit_bytes or 0)}{host}"


def time_left(forecast: Forecast, with_host: bool) -> str:
    if forecast.seconds_left is None:
        return ""
    if forecast.seconds_left == 0:
        return f"It has already reached {limit(forecast, with_host)}."
    left = format_duration(forecast.seconds_left)
    return f"Out of memory ({limit(forecast, with_host)}) in about {left}."


def if_it_goes_on(sentence: str) -> str:
    return sentence and f"If it goes on: {sentence[0].lower()}{sentence[1:]}"


def other_limit(finding: Finding) -> str:
    if (end := finding.exhausts) is None:
        return ""
    left = format_duration(end.seconds_left)
    return f"Out of {end.resource} ({end.limit:,}) in about {left}."


def holder(finding: Finding) -> str:
    detail = f" ({finding.holder_detail})" if finding.holder_detail else ""
    return f"{finding.holder}{detail}" if finding.holder else ""


def joined(*sentences: str) -> str:
    return " ".join(filter(None, sentences))
