"""Describes a death: which lines were allocating, what held the rest, and what to do."""

from collections.abc import Iterator
from itertools import pairwise

from stanch.diagnose.breakdown import breakdown_at
from stanch.diagnose.composition import Composition, heaviest, name_of, place_of
from stanch.diagnose.death.evidence import Evidence
from stanch.diagnose.death.on_device import with_reason
from stanch.diagnose.model import Death, Finding
from stanch.diagnose.thresholds import peaks
from stanch.recording.events import KUBELET, PeakReading, Place, Reading, short_place
from stanch.recording.recording import Recording
from stanch.units import format_duration, format_size, signal_name

_MOST_OF_THE_REST = 4
_SHARE_OF_OTHERS = 0.25  # Other programs are mentioned only if they held this share of the limit.


def _before_the_rise(recording: Recording, moment: PeakReading) -> Reading | None:
    """Return the last level reading well below the death, or else the lowest recent reading."""
    # Compared with its start, a young job would have risen at every line.
    earlier = [r for r in recording.readings if r.time < moment.time and r.processes]
    recent = [r for r in earlier if r.time > moment.time - peaks.LAST_SECONDS] or earlier[-1:]
    for after, before in pairwise(reversed(recent)):
        is_level = abs(after.held - before.held) < peaks.SMALLEST_LINE_SHARE * after.held
        if is_level and after.held < peaks.BEFORE_THE_RISE * moment.held:
            return after
    return min(recent, key=lambda reading: reading.held, default=None)


def _suspects(
    recording: Recording, evidence: Evidence, made_of: Composition, findings: list[Finding]
) -> list[Place]:
    request, held = evidence.request, evidence.moment.held
    requester = list(filter(None, [place_of(recording, request.site if request else None)]))
    grown = [Place(at.file, at.line, at.function) for f in findings[:1] for at in f.lines[:2]]
    if evidence.cause == "shared_memory_full":
        sites = [reading.shared.site for reading in recording.readings if reading.shared.site]
        maker = filter(None, (place_of(recording, site) for site in sites[-1:]))
        return [*requester, *maker, *grown]
    risen = heaviest(made_of.rises, held)
    has_risen = risen and made_of.rises[risen[0]] >= peaks.LEAST_CAUSE_SHARE * held
    causes = risen if has_risen else grown or heaviest(made_of.sizes, held)
    is_large = request and request.size >= peaks.LEAST_CAUSE_SHARE * held
    if request and request.outcome == "refused":
        return [*requester, *causes] if is_large else [*causes[:1], *requester, *causes]
    return [*causes[:1], *(requester if is_large else []), *causes]


def _how_it_ended(recording: Recording, evidence: Evidence) -> str:
    ending, code = evidence.ending, evidence.ending.exit_code or 0
    who = "the process" if ending.process == evidence.process else "its parent"
    how = f"exited with code {code}" if code > 0 else f"died of {signal_name(-code)}"
    return f"{who} {how}" if ending in recording.endings else "the recording stops"


def _why(recording: Recording, evidence: Evidence) -> Iterator[str]:
    request, limit, ended = evidence.request, evidence.limit, _how_it_ended(recording, evidence)
    if request and request.outcome == "refused":
        seconds = evidence.ending.time - request.time
        later = "at once" if seconds < 1 else f"{format_duration(seconds)} later"
        of = " of /dev/shm" if request.shared_space else ""
        size = format_size(request.size) if request.size else "memory"
        yield f"It asked for {size}{of} and was refused, and {later} {ended}."
        if limit and limit.source != "machine" and not recording.device:
            yield f"{format_size(limit.room)} of the limit was left."
    elif evidence.cause == "shared_memory_full":
        yield f"/dev/shm was full, and {ended}."
        yield (
            "That the one led to the other is inferred."
            if evidence.is_inferred
            else ("A write to shared memory fails in that way when there is no room for it.")
        )
    elif evidence.cause == "allocation_failed":
        yield f"It stood at its limit, and {ended}. That an allocation failed is inferred."
    elif not evidence.is_inferred:
        yield "The kernel killed it for lack of memory, as its count of such kills shows."
        others = limit.size - evidence.moment.held if limit else 0
        if limit and evidence.ending.at_most and others > _SHARE_OF_OTHERS * limit.size:
            yield f"Other programs and the kernel held up to {format_size(others)} of the limit."
    elif limit and limit.source == KUBELET:
        yield f"The node's working set, with its active page cache, left no room, and {ended}."
        yield "That the kubelet evicted the pod is inferred."
    elif evidence.ending in recording.endings:
        yield "It got SIGKILL at the limit. The cause is inferred, as the kernel counted no kill."
    else:
        yield "The recording stops at the limit, so it is inferred that stanch was killed too."


def _advice(evidence: Evidence, is_sudden: bool, findings: list[Finding]) -> str:
    if evidence.cause == "shared_memory_full":
        return (
            "Make /dev/shm larger (docker run --shm-size, or an emptyDir with medium: Memory), or "
            "keep less there: fewer workers, less prefetching, smaller batches."
        )
    if findings and not is_sudden:
        return "Deal with the growth below, which used up the room."
    if not is_sudden:
        return "Give the job more memory, or have it hold less."
    return "Do that work in smaller pieces and let go of each, or give the job more memory."


def account_of(recording: Recording, evidence: Evidence, findings: list[Finding]) -> Death:
    moment, limit, request = evidence.moment, evidence.limit, evidence.request
    before = _before_the_rise(recording, moment)
    made_of = Composition.of(recording, moment.processes, before.processes if before else {})
    lines = made_of.lines(_suspects(recording, evidence, made_of, findings))
    asked = request.size if request else 0
    least_rise = peaks.LEAST_CAUSE_SHARE * moment.held
    leaked = peaks.LAST_SECONDS * sum(finding.bytes_per_second for finding in findings)
    is_sudden = max(asked, made_of.rises.total() - 2 * leaked) >= least_rise
    lines = [line for line in lines if line.risen_bytes >= least_rise or line in lines[:2]]
    rest = breakdown_at(recording, moment, {(line.file, line.line) for line in lines})
    death = Death(
        cause=evidence.cause,
        process=name_of(recording, evidence.process),
        seconds=round(evidence.ending.time, 1),
        held_bytes=moment.held,
        requested_bytes=asked or None,
        limit_bytes=limit.size if limit else None,
        limit_source=limit.source if limit else None,
        is_inferred=evidence.is_inferred,
        lines=lines,
        rest=rest[:_MOST_OF_THE_REST],
        why=" ".join(_why(recording, evidence)),
        advice=_advice(evidence, is_sudden, findings),
    )
    return with_reason(death, recording, evidence, findings) if recording.device else death


def survived_refusals(recording: Recording) -> Iterator[str]:
    """Yield a note on each request of the user's own lines that was refused."""
    # Libraries are left out, since they ask for too much to see what they can get.
    for request in recording.requests.values():
        site = recording.sites.get(request.site or 0)
        if request.outcome == "refused" and site and site.in_user_code and not site.native_thread:
            place, of = site.stack[0], " of /dev/shm" if request.shared_space else ""
            where = short_place(place.file, place.line)
            yield (
                f"At {format_duration(request.time)}, {where} asked for "
                f"{format_size(request.size)}{of} and was refused."
            )
