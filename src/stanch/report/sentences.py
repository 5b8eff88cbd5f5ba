"""The sentences that the page and the live alarms share."""

from pathlib import Path

from stanch.diagnose.model import Finding, Forecast, Line
from stanch.units import format_duration, format_rate, format_size

_LIMIT_NAMES = {
    "machine": "this machine's",
    "cgroup": "the cgroup's",
    "--limit": "your limit of",
}


def place(line: Line) -> str:
    return f"{Path(line.file).name}:{line.line}"


def rate_and_process(finding: Finding) -> str:
    process = finding.process
    if finding.process_count > 1:
        where = f"{finding.process_count} processes, such as {process.name} (pid {process.pid})"
    elif process.main:
        where = "the main process"
    else:
        where = f"a child process, {process.name} (pid {process.pid})"
    return f"{format_rate(finding.bytes_per_second)} in {where}"


def limit(forecast: Forecast) -> str:
    name = _LIMIT_NAMES.get(forecast.limit_source or "", "")
    return f"{name} {format_size(forecast.limit_bytes or 0)}"


def time_left(forecast: Forecast) -> str:
    if forecast.seconds_left is None:
        return ""
    if forecast.seconds_left == 0:
        return f"It has already reached {limit(forecast)}."
    return f"Out of memory ({limit(forecast)}) in about {format_duration(forecast.seconds_left)}."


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
