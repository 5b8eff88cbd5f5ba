"""Decides whether the end of a process was for lack of memory, and of which kind."""

import signal
from typing import NamedTuple

from msgspec.structs import replace

from stanch.diagnose.model import DeathCause
from stanch.diagnose.pools import own_limits
from stanch.diagnose.thresholds import peaks
from stanch.recording.events import KUBELET, Ending, Limit, PeakReading, Reading, Request, Usage
from stanch.recording.recording import Recording


class Evidence(NamedTuple):
    cause: DeathCause
    ending: Ending
    process: int  # This process died, or its failure ended the job.
    moment: PeakReading  # This has all processes, as they were last known.
    limit: Limit | None
    request: Request | None
    is_inferred: bool


def _last_reading(recording: Recording, time: float, process: int) -> Reading | None:
    earlier = [r for r in recording.readings if r.time <= time and r.processes]
    # The end of the process may have been noticed only a reading later.
    with_it = (r for r in earlier[:-4:-1] if process in r.processes)
    return next(with_it, earlier[-1] if earlier else None)


def _moment(last: Reading | None, time: float, process: int, usage: Usage | None) -> PeakReading:
    usages = {**(last.processes if last else {}), **({process: usage} if usage else {})}
    shared = last.shared.held if last else 0
    return PeakReading(time, shared + sum(each.share for each in usages.values()), usages)


def _with_request(usage: Usage, site: int | None, size: int) -> Usage:
    sites = {**usage.sites}
    if site is not None:
        sites[site] = sites.get(site, (0, 0))[0] + size, 0
    return replace(usage, share=usage.share + size, sites=sites)


def _written_unseen(climb: Request, seen: int, then: float, until: float) -> int:
    """Return how much more of its last block a process can have written after it was last seen."""
    written = max(0, seen - climb.usage.share)
    at_that_pace = peaks.WRITING_PACES * written * (until - then) / max(1e-3, then - climb.time)
    return int(max(0, min(climb.size - written, at_that_pace)))


def _as_it_died(recording: Recording, ending: Ending, last: Reading | None) -> PeakReading:
    """Return the job's memory at the death, with the part of the last block written unseen."""
    usage, unseen = last.processes.get(ending.process) if last else None, 0
    climb = recording.requests.get((ending.process, "granted"))
    if climb and usage and last and climb.time <= last.time:
        unseen = _written_unseen(climb, usage.share, last.time, ending.time)
    elif climb:
        usage, unseen = climb.usage, climb.size
    usage = usage or Usage(0, 0)
    own = ending.reached or usage.share + unseen
    own = min(own, ending.at_most or own)
    site = climb.site if climb and climb.time > ending.time - peaks.LAST_SECONDS else None
    usage = _with_request(usage, site, max(0, own - usage.share))
    moment = _moment(last, ending.time, ending.process, usage)
    for other in recording.peak_readings:  # The rest of the job may have been climbing too.
        if last and last.time < other.time <= ending.time:
            usages = {**moment.processes, **other.processes, ending.process: usage}
            held = last.shared.held + sum(each.share for each in usages.values())
            moment = max(moment, PeakReading(ending.time, held, usages), key=lambda m: m.held)
    return moment


def _is_enforced(recording: Recording, limit: Limit, time: float) -> bool:
    long_ago = (r for r in recording.readings if r.time < time - peaks.OUTLIVED_SECONDS)
    return limit.source != "--limit" or all(r.held <= limit.size for r in long_ago)


def _is_evicted(ending: Ending, last: Reading | None) -> bool:
    """Return whether the kubelet evicted the process, which it does with SIGTERM first."""
    is_past = last is not None and last.limit.source == KUBELET and not last.limit.room
    return is_past and ending.exit_code in (-signal.SIGTERM, 128 + signal.SIGTERM)


def _killed(recording: Recording, ending: Ending) -> Evidence | None:
    last = _last_reading(recording, ending.time, ending.process)
    if not (ending.exit_code == -signal.SIGKILL or ending.killed_at or _is_evicted(ending, last)):
        return None
    moment, limit = _as_it_died(recording, ending, last), ending.killed_at
    if limit is None:
        if last is None or not _is_enforced(recording, last.limit, ending.time):
            return None
        limit, shares = last.limit, [usage.share for usage in moment.processes.values()]
        is_near = limit.room - (moment.held - last.held) <= (1 - peaks.NEAR_THE_LIMIT) * limit.size
        is_large = moment.processes[ending.process].share >= peaks.VICTIM_SHARE * max(shares)
        if not (is_near and is_large and moment.held >= peaks.LEAST_CAUSE_SHARE * limit.size):
            return None
    if not ending.reached and ending.at_most is None:  # Its request may be far beyond the limit.
        moment.held = min(moment.held, max(limit.size, last.held if last else 0))
    climb = recording.requests.get((ending.process, "granted"))
    climb = climb if climb and climb.time > ending.time - peaks.DYING_SECONDS else None
    return Evidence(
        "out_of_memory", ending, ending.process, moment, limit, climb, not ending.killed_at
    )


def _limit_met(recording: Recording, request: Request, last: Reading | None) -> Limit | None:
    process = recording.processes.get(request.process)
    if process is None or request.shared_space:
        return request.shared_space
    process = replace(
        process,
        address_limit=request.address_limit or process.address_limit,
        data_limit=request.data_limit or process.data_limit,
    )
    if limits := own_limits(process, request.usage):
        return min(limits.values(), key=lambda limit: limit.room)
    return last.limit if last and last.limit.source == "machine" else None


def _is_brought_down_by(recording: Recording, ending: Ending, process: int) -> bool:
    """Return whether this process or an ancestor ended. A worker may hand its error to a parent."""
    while process != ending.process and (found := recording.processes.get(process)):
        process = found.parent if found.parent and found.parent < process else 0
    return process == ending.process


def _refused(recording: Recording, ending: Ending) -> Evidence | None:
    requests = [
        request
        for request in recording.requests.values()
        if request.outcome == "refused"
        and not request.is_survived
        and 0 <= ending.time - request.time < peaks.DYING_SECONDS
        and _is_brought_down_by(recording, ending, request.process)
    ]
    if not requests or ending.exit_code in (-signal.SIGKILL, -signal.SIGTERM, -signal.SIGINT):
        return None
    request = min(requests, key=lambda each: each.time)
    last = _last_reading(recording, request.time, request.process)
    moment = _moment(last, request.time, request.process, request.usage)
    cause: DeathCause = "shared_memory_full" if request.shared_space else "allocation_failed"
    limit = _limit_met(recording, request, last)
    if recording.device:
        cause, limit = "gpu_out_of_memory", last.limit if last and last.limit.size else None
    return Evidence(cause, ending, request.process, moment, limit, request, False)


def _is_full(space: Limit | None) -> bool:
    return space is not None and space.room <= peaks.FULL_SHARE * space.size


def _without_shared_room(recording: Recording, ending: Ending) -> Evidence | None:
    last = _last_reading(recording, ending.time, ending.process)
    tight = [
        r for r in recording.requests.values() if r.outcome == "tight" and r.time <= ending.time
    ]
    own = [request for request in tight if request.process == ending.process]
    request = max(own or tight, key=lambda each: each.time, default=None)
    spaces = (ending.shared_space, last.shared_space if last else None)
    full = next((space for space in spaces if _is_full(space)), None)
    if ending.exit_code == -signal.SIGBUS and request and (space := request.shared_space):
        is_recent = request.time > ending.time - peaks.DYING_SECONDS
        full = full or (space if is_recent or space.room < request.size else None)
    elif ending.exit_code != -signal.SIGBUS:
        # Any job may fail beside a /dev/shm that others have long kept full.
        filled = (r for r in recording.readings if r.time > ending.time - peaks.DYING_SECONDS)
        has_just_filled = any(not _is_full(r.shared_space) for r in filled)
        full = full if has_just_filled and (ending.exit_code or 0) > 0 else None
    if full is None:
        return None
    moment = _moment(last, ending.time, ending.process, None)
    is_inferred = ending.exit_code != -signal.SIGBUS
    return Evidence(
        "shared_memory_full", ending, ending.process, moment, full, request, is_inferred
    )


def _at_own_limit(recording: Recording, ending: Ending) -> Evidence | None:
    process = recording.processes.get(ending.process)
    last = _last_reading(recording, ending.time, ending.process)
    climb = recording.requests.get((ending.process, "granted"))
    usage = last.processes.get(ending.process) if last else None
    if climb and last and climb.time > last.time:
        usage = climb.usage
    if process is None or usage is None or ending.exit_code in (-signal.SIGKILL, -signal.SIGTERM):
        return None
    moment = _moment(last, ending.time, ending.process, usage)
    for limit in own_limits(process, usage).values():
        if limit.room <= (1 - peaks.AT_ITS_OWN_LIMIT) * limit.size:
            return Evidence("allocation_failed", ending, ending.process, moment, limit, None, True)
    return None


def _ending_unseen(recording: Recording) -> list[Ending]:
    """Infer the ending of a recording that just stops. Kubernetes and Slurm kill stanch too."""
    if not recording.is_abandoned or not (last := recording.readings[-1]).processes:
        return []
    climbs = [
        r for r in recording.requests.values() if r.outcome == "granted" and r.time > last.time
    ]
    if climbs:
        climb = max(climbs, key=lambda each: each.usage.share + each.size)
        return [Ending(climb.time, climb.process, -signal.SIGKILL)]
    largest = max(last.processes, key=lambda key: last.processes[key].share)
    # The process died before the next reading, and may have written its last block until then.
    return [Ending(last.time + peaks.UNSEEN_SECONDS, largest, -signal.SIGKILL)]


def find_death(recording: Recording) -> Evidence | None:
    """Return the evidence for the latest death, or for the first of several close together."""
    found: Evidence | None = None
    endings = [*sorted(recording.endings, key=lambda e: e.time), *_ending_unseen(recording)]
    for ending in reversed(endings):
        if found and ending.time < found.ending.time - peaks.LAST_SECONDS:
            break
        tests = (
            [_refused]
            if recording.device
            else [_killed, _refused, _without_shared_room, _at_own_limit]
        )
        evidence = next(filter(None, (test(recording, ending) for test in tests)), None)
        found = evidence if evidence and evidence.process in recording.processes else found
    return found
