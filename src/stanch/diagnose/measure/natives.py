"""Finds the native stack and the traced run that belong to a growth."""

import re
from collections import Counter
from collections.abc import Sequence

from stanch.diagnose.measure.growth import Growth
from stanch.recording.events import NativeFrame, TracedRun
from stanch.recording.recording import Recording

# These are allocators and containers, which allocate only on behalf of their callers.
_ALLOCATORS = re.compile(
    r"^(std|__gnu_cxx|absl|alloc|core|hashbrown|llvm::Small\w+|c10::Small\w+)::|^<(alloc|std|core)::|"
    r"^operator new|^_*(rust|rdl)_|alloc(at(e|or)|\b|_)|Alloc|^_?Py(Mem|Object|Type)_|^str(n?dup)",
)
_MOST_TELLING = 4
RUNTIMES = ("libc.so", "libc-", "libstdc++", "libpython", "python", "libffi")


def _if_foreign(frames: Sequence[NativeFrame]) -> tuple[NativeFrame, ...]:
    """Return the frames, or none if all are of runtimes, which say no more than the line does."""
    return () if all(frame.library.startswith(RUNTIMES) for frame in frames) else tuple(frames)


def stacks_at(recording: Recording, site: int) -> list[tuple[tuple[NativeFrame, ...], float]]:
    """Return a site's native stacks with their shares, or one empty stack if it has none."""
    stacks = recording.native_stacks[site].stacks if site in recording.native_stacks else []
    whole = sum(stack.weight for stack in stacks)
    return [(_if_foreign(stack.frames), stack.weight / whole) for stack in stacks] or [((), 1)]


def heaviest_stack(growth: Growth) -> list[NativeFrame]:
    weights: Counter[tuple[NativeFrame, ...]] = Counter()
    for site, gain in growth.gains().items():
        for frames, share in stacks_at(growth.series.recording, site):
            weights[frames] += int(gain * share) if frames else 0
    return [frame for frames, _ in (+weights).most_common(1) for frame in frames]


def telling(frames: Sequence[NativeFrame]) -> list[NativeFrame]:
    """Return the few frames that say most, from the culprit outwards."""
    own = [frame for frame in frames if not frame.library.startswith(RUNTIMES)]
    culprit = culprit_in(own)
    own = own[own.index(culprit) :] if culprit else own
    named = [frame for frame in own if not frame.function.startswith(("0x", "std::"))]
    return list(dict.fromkeys(named or own))[:_MOST_TELLING]


def culprit_in(frames: Sequence[NativeFrame]) -> NativeFrame | None:
    """Return the innermost named frame outside runtimes, allocators and containers."""
    # A maintainer would look there first.
    own = (frame for frame in frames if not frame.library.startswith(RUNTIMES))
    named = (frame for frame in own if not frame.function.startswith("0x"))
    return next((frame for frame in named if not _ALLOCATORS.search(frame.function)), None)


def traced_run_of(growth: Growth) -> TracedRun | None:
    """Return the traced run of the growth's process, if that run was about this growth."""
    found = growth.series.recording.traced_runs.get(growth.series.process.id)
    return found if found and found.line in growth.places else None
