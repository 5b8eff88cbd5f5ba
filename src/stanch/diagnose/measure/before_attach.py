"""Estimates what a leak had taken before stanch attached to its job, which no sample shows."""

from typing import NamedTuple

from stanch.diagnose.measure.growth import Growth
from stanch.diagnose.thresholds.growth import TOLERANCE
from stanch.recording.events import Snapshot


class BytesBeforeAttach(NamedTuple):
    size: float
    is_weighed: bool  # If False, the size is an estimate from the rate of growth.


def _unweighed(growth: Growth, snapshot: Snapshot) -> float:
    """Return an upper bound: what the process held at first, less what is weighed or free."""
    weighed = sum(node.all_bytes - sum(node.sites.values()) for node in snapshot.nodes)
    return max(0, growth.series.own[0] - weighed - (snapshot.heap.free if snapshot.heap else 0))


def bytes_before_attach(growth: Growth) -> BytesBeforeAttach:
    series, holder = growth.series, growth.holder
    if not series.process.earlier_seconds or not series.snapshots:
        return BytesBeforeAttach(0, True)
    most = _unweighed(growth, series.snapshots[-1])
    if holder is None:
        return BytesBeforeAttach(min(most, growth.rate * series.process.earlier_seconds), False)
    last, sampled = holder.last, growth.value_at(holder.last.time)
    weighed = max(0, last.size - sampled)
    if last.all_bytes >= (1 - TOLERANCE) * sampled:
        return BytesBeforeAttach(weighed, True)
    # The holder's items are handles of native memory, or it is an autograd graph, so weighing
    # misses most of it. Its old items are taken to be as large as its new ones.
    first = holder.states[0]
    before, after = first.length, last.length
    if not holder.is_container:
        before, after = first.node.graph_nodes, last.node.graph_nodes
    gain = sampled - growth.value_at(first.time)
    whole = gain * after / (after - before) if after > before else 0
    return BytesBeforeAttach(max(weighed, min(most, whole - sampled)), False)
