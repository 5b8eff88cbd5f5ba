"""Sizes, durations and signals, as users type and read them. MB is 2^20 bytes."""

import re
import signal

from stanch.errors import StanchError

KB, MB, GB, TB = 2**10, 2**20, 2**30, 2**40
_NUMBER = r"(\d+\.?\d*|\.\d+)"
_SIZE = re.compile(rf"{_NUMBER}\s*(?:([kmgt])i?b?|b|bytes)?", re.ASCII)
_DURATION_PART = re.compile(rf"{_NUMBER}\s*([a-z]*)\s*", re.ASCII)
# Slurm's formats are minutes:seconds, hours:minutes:seconds, and days-hours[:minutes[:seconds]].
_CLOCK = re.compile(
    r"(?:(?P<h>\d+):)?(?P<m>\d+):(?P<s>[0-5]?\d)"
    r"|(?P<d>\d+)-(?P<hr>\d+)(?::(?P<min>[0-5]?\d)(?::(?P<sec>[0-5]?\d))?)?",
    re.ASCII,
)
_SECONDS_IN = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
}


class Share(float):
    """A limit that is given as a fraction of the memory that the job was granted."""


def _tidied(text: str) -> str:
    return " ".join(text.lower().split())


def parse_size(text: str) -> int:
    match = _SIZE.fullmatch(_tidied(text))
    if not match:
        raise StanchError(f"{text!r} is not a size; write it like 8G, 512 MiB or 1.5gb")
    size = float(match[1]) * 1024 ** " kmgt".index(match[2] or " ")
    if not MB <= size < 2**63:
        problem = "under 1 MB" if size < MB else "beyond any machine"
        raise StanchError(f"the size {text!r} is {problem}; write it like 8G")
    return int(size)


def parse_limit(text: str) -> int | Share:
    if "%" not in text:
        return parse_size(text)
    match = re.fullmatch(rf"{_NUMBER} ?%", _tidied(text), re.ASCII)
    if not match or not 1 <= float(match[1]) <= 100:
        raise StanchError(f"{text!r} is not a share of the memory; write it from 1% to 100%")
    return Share(float(match[1]) / 100)


def parse_duration(text: str) -> float:
    tidy = _tidied(text)
    if clock := _CLOCK.fullmatch(tidy):
        tidy = "".join(number + unit for unit, number in clock.groupdict().items() if number)
    parts = _DURATION_PART.findall(tidy)
    if len(parts) == 1 and not parts[0][1]:
        parts = [(parts[0][0], "s")]
    known = all(unit in _SECONDS_IN for _, unit in parts)
    if not parts or not known or _DURATION_PART.sub("", tidy):
        raise StanchError(f"{text!r} is not a duration; write it like 90s, 1.5h or 01:30:00")
    seconds = sum(float(number) * _SECONDS_IN[unit] for number, unit in parts)
    if seconds <= 0:
        raise StanchError(f"the duration {text!r} must be more than zero")
    return seconds


def parse_signal(text: str) -> signal.Signals:
    name = text.strip().upper().removeprefix("SIG")
    uncatchable = (signal.SIGKILL, signal.SIGSTOP)
    for number in signal.Signals:
        if name in (number.name.removeprefix("SIG"), str(number.value)):
            if number in uncatchable:
                raise StanchError(f"no job can save on {number.name}; choose one like TERM or USR1")
            return number
    raise StanchError(f"{text!r} is not a signal; write it like TERM, SIGUSR1 or 15")


def signal_name(number: int) -> str:
    known = number in {int(member) for member in signal.Signals}
    return signal.Signals(number).name if known else f"signal {number}"


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.5 else f"{value:.2g}"


def format_size(size: float) -> str:
    for unit, name in ((TB, "TB"), (GB, "GB"), (MB, "MB")):
        if size >= unit:
            return f"{_rounded(size / unit)} {name}"
    return f"{_rounded(size / KB)} KB" if size >= KB else f"{size:.0f} B"


def format_part(part: float, whole: float) -> str:
    first, second = format_size(part), format_size(max(part, whole))
    return f"all {second}" if first == second else f"{first} of the {second}"


def format_rate(bytes_per_second: float) -> str:
    return f"{format_size(bytes_per_second * 60)}/min"


def format_duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    if seconds < 2 * 3600:
        return f"{seconds / 60:.0f} min"
    if seconds < 2 * 86400:
        return f"{_rounded(seconds / 3600)} h"
    return f"{_rounded(seconds / 86400)} days"
