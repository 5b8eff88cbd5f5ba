"""Tells apart the ways in which a device runs out, since each has a remedy of its own."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise, takewhile
from typing import NamedTuple

from msgspec.structs import replace

from stanch.diagnose.breakdown import breakdown_at
from stanch.diagnose.composition import all_sites, nearest_reading, place_of
from stanch.diagnose.death.evidence import Evidence
from stanch.diagnose.measure import counted
from stanch.diagnose.model import Death, Finding, MemoryShare, Reason
from stanch.diagnose.thresholds import devices, peaks
from stanch.recording.events import ALLOWED_SHARE, Place, Purpose, Reading, Request, Usage
from stanch.recording.recording import Recording
from stanch.units import format_duration, format_size

_MOST_OF_THE_JOBS = 5
_OF_THE_MODEL: tuple[Purpose, ...] = ("weights", "gradients", "optimizer state")
_ADVICE: dict[Reason, str] = {
    "growth": "Let go of what piles up there, or move it to the host with .detach().cpu().",
    "neighbour": "End the other program (nvidia-smi lists it), or pick a free card with "
    "CUDA_VISIBLE_DEVICES.",
    "fragmentation": "Run with PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, or pad batches "
    "to a few fixed sizes.",
    "missing_no_grad": "If that code only evaluates, put it under `with torch.no_grad():`.",
    "model": "A smaller batch will not be enough. Use bfloat16, an optimizer with less state, "
    "fewer trained weights, or shard the model over more cards.",
    "batch": "Use a smaller batch and accumulate gradients, or checkpoint the activations. If no "
    "backward pass follows, use torch.no_grad().",
    "request": "Do that work in smaller pieces, or keep that data on the host.",
}


class _Refusal(NamedTuple):
    """The state of the device when it refused the request."""

    request: Request
    last: Reading
    by_purpose: Counter[Purpose | None]  # This includes the refused request.
    grown: int

    @property
    def cached(self) -> int:
        return self.request.usage.cached

    @property
    def others(self) -> int:
        """The bytes that other programs hold, or 0 if the job met its own cap."""
        return 0 if self.last.limit.source.endswith(ALLOWED_SHARE) else self.last.of_others

    @property
    def whole(self) -> int:
        """The total that causes are measured against: the job's demand, plus other programs."""
        usage = self.request.usage
        return max(usage.reserved, usage.share + self.request.size) + self.others


def _by_purpose(recording: Recording, sizes: dict[int, int]) -> Counter[Purpose | None]:
    totals: Counter[Purpose | None] = Counter()
    for site, size in sizes.items():
        totals[recording.sites[site].purpose if site in recording.sites else None] += size
    return totals


def _in_the_model(recording: Recording, usage: Usage) -> int:
    totals = _by_purpose(recording, {site: held[0] for site, held in usage.sites.items()})
    return sum(totals[purpose] for purpose in _OF_THE_MODEL)


def _piled_up(recording: Recording, request: Request, usages: list[Usage]) -> int:
    """Return what the refused line had piled up. Unlike the total, it does not waver in a stall."""
    site = recording.sites.get(request.site or 0)
    if site is None or site.purpose is not None:
        return 0
    sizes = [usage.sites.get(site.id, (0, 0))[0] for usage in usages]
    gains = list(takewhile(lambda gain: gain >= 0, (new - old for new, old in pairwise(sizes))))
    return sum(gains) if sum(map(bool, gains)) >= devices.READINGS_OF_A_RISE else 0


def _grown(recording: Recording, request: Request, findings: list[Finding]) -> int:
    """Return by how much lasting memory had grown, as a leak may fill a card before a verdict.

    Lasting memory also rises in one slow forward pass, and while a model is built. Those rises are
    left out.
    """
    earlier = (r for r in reversed(recording.readings) if r.time <= request.time)
    usages = [usage for r in earlier if (usage := r.processes.get(request.process))]
    lows = [usage.anonymous for usage in usages]
    rising = next(
        (n for n, (low, before) in enumerate(pairwise(lows)) if low <= before), len(lows) - 1
    )
    risen = 0
    if rising >= devices.READINGS_OF_A_RISE:
        built = _in_the_model(recording, usages[0]) - _in_the_model(recording, usages[rising])
        risen = lows[0] - lows[rising] - max(0, built)
    risen = max(risen, _piled_up(recording, request, usages))
    leaked = sum(f.held_bytes for f in findings if f.verdict == "leak")
    # A pass of over 30 s is found as a graph that grows, but is not kept from step to step.
    graphs = sum(f.held_bytes for f in findings if f.cause == "autograd_retention")
    leaked -= min(graphs, request.since_backward)
    # An evaluation with gradients on, if it is slow, is found as a buffer that its loop fills.
    filled = sum(f.held_bytes for f in findings if f.verdict == "bounded")
    return max(risen - request.since_backward, leaked + max(0, filled - request.without_backward))


def _refusal(recording: Recording, request: Request, findings: list[Finding]) -> _Refusal:
    sites = all_sites(recording, {request.process: request.usage})
    sites[request.site or 0] += request.size
    by_purpose = _by_purpose(recording, sites)
    earlier = [reading for reading in recording.readings if reading.time <= request.time]
    last = earlier[-1] if earlier else nearest_reading(recording, request.time)
    assert last is not None
    return _Refusal(request, last, by_purpose, _grown(recording, request, findings))


def _reason(refusal: _Refusal) -> tuple[Reason, str]:
    request, others, least_cause = (
        refusal.request,
        refusal.others,
        devices.CAUSE_SHARE * refusal.whole,
    )
    model = sum(refusal.by_purpose[purpose] for purpose in _OF_THE_MODEL)
    activations = refusal.by_purpose["saved activations"]
    if others >= max(least_cause, request.size, refusal.grown):
        return "neighbour", f"Other programs held {format_size(others)} of the card."
    if refusal.grown >= least_cause:
        return (
            "growth",
            f"What it keeps from step to step had grown by {format_size(refusal.grown)}.",
        )
    if request.without_backward >= least_cause:
        return "missing_no_grad", (
            f"{format_size(request.without_backward)} was saved for a backward pass by code that "
            "has never led to one."
        )
    if request.size and refusal.cached >= max(
        request.size, devices.FRAGMENTED_SHARE * request.usage.reserved
    ):
        return "fragmentation", (
            f"{format_size(refusal.cached)} was reserved and free, but not in one piece."
        )
    if model >= devices.MODEL_SHARE * (refusal.whole - others):
        return (
            "model",
            f"Weights, gradients and optimizer state alone need over {format_size(model)}.",
        )
    if activations >= max(least_cause, refusal.by_purpose[None]):
        return (
            "batch",
            f"Activations take over {format_size(activations)} before any backward pass.",
        )
    return "request", ""


def _remarks(refusal: _Refusal, counted_at: float | None) -> Iterator[str]:
    request, limit = refusal.request, refusal.last.limit
    if counted_at is not None:
        yield f"What it held is from a snapshot at {format_duration(counted_at)}, and may be more."
        return
    if request.of_refused_pass >= devices.CAUSE_SHARE * refusal.whole:
        yield (
            f"{format_size(request.of_refused_pass)} is left from a pass that was refused before. "
            "A caught exception keeps its pass alive, so retry after the except block, not in it."
        )
    wanted = refusal.whole + sum(u.resident - u.reserved for u in refusal.last.processes.values())
    if (
        limit.size
        and request.usage.reserved
        and wanted < (1 - devices.UNSEEN_CAP_SHARE) * limit.size
    ):
        yield "The card had room, so set_per_process_memory_fraction may have capped the job."


def _beside_the_job(refusal: _Refusal) -> Iterator[tuple[str, int]]:
    yield "cached by PyTorch, and free", refusal.cached
    outside = sum(usage.outside_allocator for usage in refusal.last.processes.values())
    yield "outside the allocator (context, NCCL)", outside
    yield "other programs and the driver", refusal.last.of_others


def with_reason(
    death: Death, recording: Recording, evidence: Evidence, findings: list[Finding]
) -> Death:
    """Add the device's reason to a death, and list in `rest` all that held the card."""
    # `rest` includes the death's own lines, since they alone would hide what the memory is for.
    assert evidence.request is not None
    refusal = _refusal(recording, evidence.request, findings)
    reason, why = _reason(refusal)
    rest = breakdown_at(recording, evidence.moment)[:_MOST_OF_THE_JOBS]
    rest += [
        MemoryShare(what, None, None, size, round(size / max(1, death.held_bytes), 3), 1)
        for what, size in _beside_the_job(refusal)
        if size >= peaks.SMALLEST_LINE_SHARE * refusal.whole
    ]
    is_counted = counted.is_counted(recording, evidence.process)
    counted_at = recording.snapshots[evidence.process][-1].time if is_counted else None
    has_finding = reason == "growth" and findings
    first = None if reason == "growth" else place_of(recording, evidence.request.site)
    return replace(
        death,
        reason=reason,
        lines=sorted(death.lines, key=lambda at: Place(at.file, at.line, at.function) != first),
        rest=sorted(rest, key=lambda holding: -holding.bytes),
        why=" ".join(filter(None, (death.why, why, *_remarks(refusal, counted_at)))),
        advice="Deal with the growth below, which used up the room."
        if has_finding
        else _ADVICE[reason],
    )
