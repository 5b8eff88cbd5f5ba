"""What a report says, and in which order. The terminal, HTML and Markdown only lay it out."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from stanch.diagnose.model import HOST_POOL, Diagnosis, Finding, Footprint, Job, Pauses
from stanch.report import devices, extremes, machines, sentences
from stanch.report.sections import Section, sections_of
from stanch.report.tones import buffers_overflow
from stanch.units import format_duration, format_rate, format_size

_MOST_BUFFERS = 6
_LEAST_UNEXPLAINED = 0.1  # A smaller share is within the sampling error.
_CURES = {"collect": "Collecting cycles", "trim": "Trimming the heap"}


class Outline(NamedTuple):
    sections: list[Section]
    buffers: list[str]
    machines: dict[str, list[str]]  # These are a table's columns, and are empty for one machine.
    holders: dict[str, list[str]]  # These columns are empty for a small job or one that leaks.
    remarks: list[str]
    ending: str


def _buffer(finding: Finding, overflows: bool) -> str:
    holder, size = sentences.holder(finding), format_size(finding.bound_bytes or 0)
    size += sentences.on_devices(finding)
    if finding.is_intended:
        up_to = f", up to {size}" if finding.bound_bytes else ""
        return (
            f"Declared intended: {holder} grows by {format_rate(finding.bytes_per_second)}{up_to}."
        )
    if overflows:
        return f"Also filling: {holder} needs {size} when full."
    seconds = format_duration(finding.seconds_until_full or 0)
    return f"Not a leak: {holder} levels off at {size} in {seconds}."


def _buffers(diagnosis: Diagnosis, sections: list[Section]) -> list[str]:
    """Return a line for each buffer that has no section of its own."""
    told = [section.finding for section in sections]
    found = [f for f in diagnosis.findings if f.verdict == "bounded" and f not in told]
    lines = [_buffer(finding, buffers_overflow(diagnosis, finding.pool)) for finding in found]
    if (more := len(lines[_MOST_BUFFERS:])) > 1:
        lines[_MOST_BUFFERS:] = [f"{more} smaller buffers are filling too."]
    return lines


def _remarks(diagnosis: Diagnosis) -> Iterator[str]:
    for kernel in diagnosis.kernels if diagnosis.kernels[1:] else ():
        name, held = sentences.process(kernel.process), format_size(kernel.held_bytes)
        yield f"{kernel.verdict.upper()}: {name}, which holds {held}."
    yield from extremes.remedies(diagnosis)
    yield from devices.remarks(diagnosis)
    if len(diagnosis.machines) == 1:
        yield machines.why_top_shows_more(diagnosis.machines[0])
        yield machines.store_use(diagnosis.machines[0])
    if (peak := diagnosis.peak) and not extremes.died_at_the_peak(diagnosis):
        title = "Peak on the host" if diagnosis.devices else "Peak"
        yield extremes.peak(peak, len(diagnosis.machines) > 1, title)
    is_any_explained = any(
        f.verdict != "undecided" and f.pool == HOST_POOL for f in diagnosis.findings
    )
    if is_any_explained and diagnosis.unexplained_share >= _LEAST_UNEXPLAINED:
        yield f"Unexplained: {diagnosis.unexplained_share:.0%} of growth."
    for alarm in diagnosis.alarms if diagnosis.verdict != "leak" else ():
        if alarm.kind == "leak":
            yield f"Earlier, at {format_duration(alarm.seconds)}: {alarm.text}"
    for healed in diagnosis.healed:
        times = "once" if healed.times == 1 else f"{healed.times:,} times"
        yield (
            f"Healed: {_CURES[healed.cure]} {times} saved {format_size(healed.saved_bytes)}, "
            f"and paused the job for {healed.paused_seconds:.2f} s in all."
        )
    has_worries = any(finding.verdict != "bounded" for finding in diagnosis.findings)
    # In this case the first note is the headline, or does not matter because the job died.
    is_told = diagnosis.verdict == "undecided" and not has_worries
    yield from (f"Note: {note}" for note in diagnosis.notes[is_told:])


def ending_of(job: Job) -> str:
    ran = format_duration(job.seconds)
    if job.earlier_seconds:
        ran += f" (and {format_duration(job.earlier_seconds)} before stanch came)"
    if job.attempts > 1:
        ran += f", over {job.attempts} attempts"
    if job.state == "unfinished":
        return f"{job.program} had been watched for {ran} at the last reading, and had not ended."
    if job.state == "stopped":
        return f"{job.program} was stopped after {ran}, as asked."
    if job.state == "killed":
        return f"{job.program} was killed by {job.signal} after {ran}."
    if job.exit_code is None:
        return f"{job.program} ended after it had been watched for {ran}."
    return f"{job.program} exited with code {job.exit_code} after {ran}."


def _longest_pause(pauses: Pauses) -> str:
    milliseconds = math.ceil(pauses.longest_seconds * 1000)
    in_all = f", of {pauses.seconds:.1f} s in all" * (pauses.seconds >= 1)
    return f"Its longest pause for a snapshot was {milliseconds:,} ms{in_all}." * bool(pauses.count)


def _footprint(taken: Footprint | None) -> str:
    if taken is None:
        return ""
    more = f", and a snapshot {format_size(taken.snapshot_bytes)} more" * bool(taken.snapshot_bytes)
    return f"stanch took at most {format_size(taken.doctor_bytes)}{more}."


def outline_of(diagnosis: Diagnosis) -> Outline:
    sections = sections_of(diagnosis)
    return Outline(
        sections=sections,
        buffers=_buffers(diagnosis, sections),
        machines=machines.columns(diagnosis.machines) if diagnosis.machines[1:] else {},
        holders=extremes.holders(diagnosis),
        remarks=list(filter(None, _remarks(diagnosis))),
        ending=sentences.joined(
            ending_of(diagnosis.job),
            _longest_pause(diagnosis.pauses),
            _footprint(diagnosis.footprint),
        ),
    )
