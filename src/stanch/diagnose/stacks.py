"""Finds the call stacks behind what grows, and behind the peak."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from stanch.diagnose.composition import own_sites
from stanch.diagnose.measure.natives import stacks_at
from stanch.diagnose.model import Finding, Line
from stanch.diagnose.part import Part
from stanch.recording.events import NativeFrame, Site


class Stack(NamedTuple):
    finding: Finding | None
    lines: list[Line]  # These are the user's lines, outermost first, with any keeping line last.
    amount: float
    is_spike: bool = False
    native: tuple[NativeFrame, ...] = ()  # These lie below the last line, innermost first.


def _ending_on_keeper(lines: list[Line], finding: Finding | None) -> list[Line]:
    """Return each line once, with the keeping line moved to the end."""
    # A comprehension or a recursion has a line twice in its stack.
    keeper = [line for line in finding.lines if line.role == "keeps"][:1] if finding else []
    kept = {(line.file, line.line) for line in keeper}
    once = {(line.file, line.line): line for line in lines}
    return [line for place, line in once.items() if place not in kept] + keeper


def _lines_at(part: Part, site: Site, finding: Finding | None) -> list[Line]:
    places = site.stack[::-1] if site.in_user_code else []
    return _ending_on_keeper(part.case.lines.at(places, "allocates"), finding)


def growing(part: Part) -> Iterator[Stack]:
    """Yield the stacks that grow, in bytes a second. A finding's stacks add up to its rate."""
    for process in part.case.processes:
        for finding, growth, _ in process.explained:
            sites = part.case.lines.sites(growth.gains()) if growth else []
            whole, rate = sum(gain for _, gain in sites), finding.bytes_per_second
            for site, gain in sites:
                lines, amount = _lines_at(part, site, finding), rate * gain / whole
                # Under a line that only keeps, native frames would seem to be that line's calls.
                is_own = bool(lines and site.stack) and lines[-1].line == site.stack[0].line
                for frames, share in (
                    stacks_at(part.recording, site.id) if is_own or not lines else [((), 1.0)]
                ):
                    yield Stack(finding, lines, amount * share, native=frames)
            if not sites:
                yield Stack(finding, finding.lines[:1], rate)


def _divided(part: Part, key: int, sizes: Counter[int]) -> Iterator[Stack]:
    growths = [(f, g) for f, g in part.case.sampled_findings if g.series.process.id == key]
    for site, size in part.case.lines.sites(+sizes):
        shares = [(f, g.shares[site.id]) for f, g in growths if site.id in g.shares]
        for finding, share in shares:
            yield Stack(finding, _lines_at(part, site, finding), share * size)
        rest = size * max(0, 1 - sum(share for _, share in shares))
        yield Stack(None, _lines_at(part, site, None), rest, site.id in part.spiking_sites)


def _within(stacks: list[Stack], most: float) -> list[Stack]:
    scale = min(1, max(0, most) / max(1, sum(stack.amount for stack in stacks)))
    return [stack._replace(amount=scale * stack.amount) for stack in stacks]


def at_peak(part: Part) -> list[Stack]:
    """Return stacks that add up to the bytes held at the peak. Unsampled memory has no lines."""
    if (moment := part.at_peak) is None:
        return []
    stacks = [
        stack
        for key in moment.processes
        for stack in _divided(part, key, own_sites(part.recording, moment.processes, key))
    ]
    sampled = sum(stack.amount for stack in stacks)
    if sampled <= moment.held:
        return [*stacks, Stack(None, [], moment.held - sampled)]
    # The samples add up to too much. Findings and spikes shrink last, as the text has their sizes.
    named = [stack for stack in stacks if stack.finding or stack.is_spike]
    others = [stack for stack in stacks if not (stack.finding or stack.is_spike)]
    named = _within(named, moment.held)
    return named + _within(others, moment.held - sum(stack.amount for stack in named))
