"""Shares out the regions of a library's own allocator, within which the sampler sees nothing.

Each object says how many bytes it has in those regions, and gets a sample of that size.
"""

from __future__ import annotations

from typing import Any, Iterator, NamedTuple

from ..samples import Sample, Samples

# This factor allows for size classes and spare capacity. Memory beyond it belongs to no object, and
# may be the library's leak.
_MOST_OVERHEAD = 1.5


class PooledObject(NamedTuple):
    index_in_walk: int
    size: int
    address: int
    alive: Any  # a weak reference


def _may_lie_in(regions: list[Sample], address: int) -> bool:
    return not address or any(0 <= address - region.address < region.size for region in regions)


def share_out(
    samples: Samples, library: str, tenants: list[PooledObject]
) -> Iterator[tuple[int, Sample]]:
    regions = [s for s in samples.unclaimed() if s.is_mapping and library in samples.library_of(s)]
    regions.sort(key=lambda region: -(region.born or 0))  # The oldest is last, and is taken first.
    total = sum(region.weight for region in regions)
    tenants = [t for t in tenants if t.size <= total and _may_lie_in(regions, t.address)]
    wanted = sum(tenant.size for tenant in tenants)
    scale = min(_MOST_OVERHEAD, total / max(1, wanted))
    for tenant in tenants:
        owed = int(scale * tenant.size)
        while owed and regions:
            part = samples.split(regions[-1], min(owed, regions[-1].weight), tenant.alive)
            owed -= part.weight
            yield tenant.index_in_walk, part
            if not regions[-1].weight:
                regions.pop()
