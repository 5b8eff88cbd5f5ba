"""The sentences that the page and the live alarms share."""

from collections.abc import Sequence

from stanch.diagnose.model import Finding, Forecast, Line, ProcessName
from stanch.diagnose.pools import is_device
from stanch.recording.events import ALLOWED_SHARE, short_place
from stanch.units import KB, format_duration, format_rate, format_size

_LIMIT_NAMES = {
    "machine": "this machine's",
    "cgroup": "the cgroup's",
    "ray": "Ray's kill threshold of",
    "--limit": "your limit of",
    "memory.high": "the cgroup's memory.high of",
    "kubelet": "the kubelet's eviction threshold of",
    "slurm": "Slurm's allocation of",
    "/dev/shm": "/dev/shm's",
    "RLIMIT_AS": "its ulimit -v of",
    "RLIMIT_DATA": "its ulimit -d of",
}
# These can run out while they take next to no memory.
_COUNTED = {"fd_leak": "descriptors", "thread_leak": "threads", "process_leak": "processes"}


def place(line: Line) -> str:
    return short_place(line.file, line.line)


def _some(items: Sequence[object], most: int = 4) -> str:
    return ", ".join(map(str, items[:most])) + (", ..." if items[most:] else "")


def process(name: ProcessName, with_host: bool = False) -> str:
    where = f"{name.name} (pid {name.pid})"
    if name.rank is not None:
        where = f"rank {name.rank}, {where}"
    elif name.main:
        where = "the main process"
    return f"{where} on {name.host}" if with_host else where


def on_devices(finding: Finding) -> str:
    return f" on {_some(finding.pools or [finding.pool])}" if is_device(finding.pool) else ""


def rate_and_process(finding: Finding, with_hosts: bool) -> str:
    first, count = finding.process, finding.process_count
    ranks = f" (ranks {_some(finding.ranks, 8)})" if finding.ranks[1:] else ""
    where = f"{count} processes{ranks}" if count > 1 else process(first)
    if with_hosts:
        where += f" on {_some(finding.hosts)}"
    if count > 1:
        where += f", such as {first.name} (pid {first.pid})"
    if finding.bytes_per_second < KB and finding.cause in _COUNTED:
        return f"of {_COUNTED[finding.cause]} in {where}"
    return f"{format_rate(finding.bytes_per_second)}{on_devices(finding)} in {where}"


def range_of_rate(finding: Finding) -> str:
    """Return the slowest and the fastest rate, if they lie more than a factor of two apart."""
    low, high = finding.rate_range or (0, 0)
    return f"from {format_rate(low)} to {format_rate(high)} over its life" if high > 2 * low else ""


def by_step(finding: Finding) -> str:
    if finding.bytes_per_call and finding.lines:
        return f"{format_size(finding.bytes_per_call)} a call, at {place(finding.lines[0])}"
    if finding.bytes_per_step is None:
        return ""
    size = format_size(finding.bytes_per_step)
    unit = "an epoch" if "epoch" in (finding.step_counter or "").lower() else "a step"
    return f"{size} {unit}, as counted by {finding.step_counter}"


def named_limit(source: str | None, size: int | None) -> str:
    """Return a limit in words. A source that is not in _LIMIT_NAMES is a device."""
    device = (source or "").removesuffix(ALLOWED_SHARE)
    if device != (source or ""):
        return f"its allowed {format_size(size or 0)} of {device}"
    owner = _LIMIT_NAMES.get(device, device and f"{device}'s")
    return f"{owner} {format_size(size or 0)}"


def limit(forecast: Forecast, with_host: bool = False) -> str:
    name = named_limit(forecast.limit_source, forecast.limit_bytes)
    return f"{name.replace('this', 'the')} on {forecast.host}" if with_host else name


def time_left(forecast: Forecast, with_host: bool) -> str:
    if forecast.seconds_left is None:
        return ""
    if forecast.seconds_left == 0:
        return f"It has already reached {limit(forecast, with_host)}."
    left = format_duration(forecast.seconds_left)
    spike = ", at a peak that recurs" if forecast.spike_bytes else ""
    return f"Out of memory ({limit(forecast, with_host)}) in about {left}{spike}."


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
