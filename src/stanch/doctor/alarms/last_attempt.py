"""Tells how the previous attempt in the folder ended, since its doctor may have died with it."""

import time
from itertools import pairwise
from pathlib import Path

from stanch.diagnose.machines import diagnose_job
from stanch.diagnose.model import Diagnosis
from stanch.doctor.parts import Parts
from stanch.errors import StanchError
from stanch.recording.attempts import attempts_among
from stanch.recording.reader import files_in, read_files
from stanch.recording.recording import Recording
from stanch.report import sentences
from stanch.report.alarms import LiveAlarm, alarm_of_death
from stanch.report.brief import brief
from stanch.report.outline import ending_of
from stanch.units import format_duration, format_size

_READINGS_MISSED = 3
_LONGEST_WAIT = 20


def _last_attempt(own: Path) -> tuple[list[Path], bool]:
    """Return the previous attempt's files, and whether this run is the one to send the alarm."""
    attempts = attempts_among(files_in(own.parent))
    index = next(index for index, files in enumerate(attempts) if own in files)
    files = [path for path in attempts[index - 1] if path not in attempts[index]] if index else []
    return files, own == attempts[index][0]


def _readable(files: list[Path]) -> list[Recording]:
    try:
        return read_files(files) if files else []
    except StanchError:
        return []


def _seconds_until_silent(files: list[Path], parts: list[Recording]) -> float:
    """Return how long to wait before taking these files for those of a dead attempt.

    Until then, they may belong to a machine of this job that is starting or between two readings.
    """
    moments = [path.stat().st_mtime + _LONGEST_WAIT for path in files if not parts]
    for part in (part for part in parts if not part.end and not part.is_abandoned):
        gaps = [b.time - a.time for a, b in pairwise(part.readings[-8:])]
        silence = _READINGS_MISSED * max(gaps, default=_LONGEST_WAIT)
        moments.append(part.start.unix_time + part.last_read + silence)
    return min(_LONGEST_WAIT, max(moments, default=0) - time.time())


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
    files, is_first = _last_attempt(own)
    if (wait := _seconds_until_silent(files, earlier := _readable(files))) > 0:
        time.sleep(wait)
        files, is_first = _last_attempt(own)
        earlier = _readable(files)
    if not earlier:
        if files:
            parts.warn("the last attempt ended before it had recorded anything.")
        return
    for part in earlier:
        part.abandon()
    diagnosis = diagnose_job(earlier)
    death, where = diagnosis.death, f"the last attempt, on {diagnosis.job.host}"
    parts.warn(f"{where}, ran out of memory:" if death else f"{where}: {_how_it_ended(diagnosis)}")
    for line in brief(diagnosis) if death or diagnosis.verdict == "leak" else ():
        parts.warn(line)
    # A doctor that outlived its job has sent this alarm itself.
    if is_first and any(part.is_abandoned for part in earlier):
        text = f"DIED It was killed along with stanch. {_how_it_ended(diagnosis)}"
        text = alarm_of_death(death, diagnosis.forecast, with_host=True).text if death else text
        text += " That was the last attempt, and another has begun."
        parts.send(LiveAlarm(where, "death", text, diagnosis.forecast))
