"""Says how the last attempt in the folder ended. If stanch died with it, nobody else could."""

import time
from itertools import pairwise
from pathlib import Path

from stanch.diagnose.machines import diagnose_job
from stanch.diagnose.model import Diagnosis
from stanch.doctor.parts import Parts
from stanch.recording.attempts import attempts_among
from stanch.recording.reader import files_in, read_files
from stanch.recording.recording import Recording
from stanch.report import sentences
from stanch.report.alarms import alarm_of_death
from stanch.report.brief import brief
from stanch.report.outline import ending_of
from stanch.units import format_duration, format_size

_READINGS_MISSED = 3
_LONGEST_WAIT = 20


def _last_attempt(own: Path) -> tuple[list[Recording], bool]:
    """And whether this run is the one, of all in its own attempt, that should tell people."""
    attempts = attempts_among(files_in(own.parent))
    index = next(index for index, files in enumerate(attempts) if own in files)
    files = [path for path in attempts[index - 1] if path not in attempts[index]] if index else []
    return read_files(files) if files else [], own == attempts[index][0]


def _seconds_until_silent(part: Recording) -> float:
    """Until then, it may be a machine of this same job that is between two readings."""
    gaps = [b.time - a.time for a, b in pairwise(part.readings[-8:])]
    silence = min(_LONGEST_WAIT, _READINGS_MISSED * max(gaps, default=_LONGEST_WAIT))
    return min(silence, part.start.unix_time + part.last_read + silence - time.time())


def _how_it_ended(diagnosis: Diagnosis) -> str:
    job, forecast = diagnosis.job, diagnosis.forecast
    if job.state != "unfinished":
        return ending_of(job)
    of_limit = f" of {sentences.limit(forecast)}" if forecast.limit_bytes else ""
    return (
        f"The recording of {job.program} stops after {format_duration(job.seconds)}, when it held "
        f"{format_size(forecast.held_bytes)}{of_limit}. It does not show why."
    )


def tell_of_last_attempt(own: Path, parts: Parts) -> None:
    if not parts.local.flush() or not files_in(own.parent)[1:]:
        return
    earlier, is_first = _last_attempt(own)
    wait = max((_seconds_until_silent(part) for part in earlier if not part.end), default=0)
    if wait > 0:
        time.sleep(wait)
        earlier, is_first = _last_attempt(own)
    if not earlier:
        return
    for part in earlier:
        part.is_abandoned = bool(part.readings) and not part.end and not part.start.ray_node
    diagnosis = diagnose_job(earlier)
    death, where = diagnosis.death, f"the last attempt, on {diagnosis.job.host}"
    parts.warn(f"{where}, ran out of memory:" if death else f"{where}: {_how_it_ended(diagnosis)}")
    for line in brief(diagnosis) if death or diagnosis.verdict == "leak" else ():
        parts.warn(line)
    if death and is_first and any(part.is_abandoned for part in earlier):
        alarm = alarm_of_death(death, diagnosis.forecast, with_host=True)
        parts.send(alarm._replace(text=f"Its last attempt {alarm.text} Another has begun."))
