"""Releases only some items of a container that is costly to free, the newest if it has an order.

Freeing an object writes to its page. Where other objects live on beside it, the copy keeps that
page, so releasing most of a heap could double the memory in use.
"""

from __future__ import annotations

import os
from collections import OrderedDict, deque
from typing import Any

from ..samples import Sample, Samples

_SLICES = 100
_PAGE = os.sysconf("SC_PAGE_SIZE")
_POPS: dict[Any, Any] = {
    list: list.pop,
    deque: deque.pop,
    set: set.pop,
    OrderedDict: OrderedDict.popitem,
    dict: dict.popitem,
}


def memory_taken() -> int:
    """Return a figure of which only the changes mean anything: the memory that the copy took.

    A write to a shared page shows as a fault, and not in RSS.
    """
    with open("/proc/self/stat", "rb") as stat:
        fields = stat.read().rpartition(b")")[2].split()
    faults, resident = int(fields[7]), int(fields[21])
    return (faults + resident) * _PAGE


def release_newest(items: list[Any], size: int, budget: int) -> float:
    """Pop from containers that hold `size` bytes. Return the share popped, or 1 if all may go."""
    bases = [next((base for base in _POPS if issubclass(type(item), base)), None) for item in items]
    if None in bases:
        return 1
    containers: list[tuple[Any, Any]] = list(zip(items, bases))
    lengths = [base.__len__(item) for item, base in containers]
    if max(size, _PAGE * sum(lengths)) < budget:
        return 1
    most = memory_taken() + budget
    for slices_left in reversed(range(_SLICES)):
        for (item, base), length in zip(containers, lengths):
            pop = _POPS[base]
            for _ in range(base.__len__(item) - length * slices_left // _SLICES):
                pop(item)
        if memory_taken() > most:
            break
    return 1 - int(sum(base.__len__(item) for item, base in containers)) / max(1, int(sum(lengths)))


def _is_ownerless(sample: Sample) -> bool:
    return not sample.claimed or sample.orphan_node is not None


def extrapolate_unowned(freed: list[Sample], share: float, samples: Samples) -> list[Sample]:
    """Take out and return the ownerless samples that releasing the other items would have freed."""
    found = [sample for sample in freed if _is_ownerless(sample)]
    rest = [sample for sample in samples.live if _is_ownerless(sample)]
    taken = set()
    for stack, size in Samples.by_stack(found).items():
        alike = [sample for sample in rest if sample.stack == stack]
        wanted = size * (1 / share - 1)
        # Within the error of so few samples, the whole site is likelier than most of it.
        error = 2 * wanted / sum(sample.stack == stack for sample in found) ** 0.5
        if sum(sample.weight for sample in alike) < wanted + error:
            wanted = float("inf")
        for sample in alike:
            if wanted > 0:
                wanted -= sample.weight
                taken.add(sample)
    samples.live = [sample for sample in samples.live if sample not in taken]
    return list(taken)
