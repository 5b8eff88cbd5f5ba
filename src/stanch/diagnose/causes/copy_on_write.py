"""Forked workers write to pages that they shared with their parent."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from stanch.diagnose.case import Case, ProcessCase
from stanch.diagnose.claims import Claim, Explanation
from stanch.diagnose.holders import SnapshotTree
from stanch.diagnose.lines import distinct
from stanch.diagnose.thresholds import resources, trends, unheld
from stanch.diagnose.trend import find_trend
from stanch.recording.events import HolderNode


def _largest_collection(worker: ProcessCase) -> tuple[SnapshotTree, HolderNode] | None:
    if not worker.series.snapshots:
        return None
    tree = SnapshotTree(worker.series.snapshots[-1])
    long = [
        node for node in tree.nodes.values() if (node.length or 0) >= resources.FEWEST_SHARED_ITEMS
    ]
    node = max(long, key=lambda node: tree.whole_bytes(node.key), default=None)
    return (tree, node) if node and tree.whole_bytes(node.key) else None


def explain(case: Case) -> Iterator[Claim]:
    trend = find_trend(*case.timeline.lost_sharing(), trends.OF_SHARES)
    workers = [process for process in case.processes if process.info.forked]
    if trend is None or not workers or trend.decay < resources.COPYING_GOES_ON:
        return
    rate = min(trend.rate, case.unexplained_rate(trend.lately))
    has_process_leak = any(finding.cause == "process_leak" for finding in case.findings)
    if rate < unheld.UNEXPLAINED_SHARE * trend.rate or has_process_leak:
        return
    worker = max(workers, key=lambda process: len(process.series.snapshots))
    if worker.series.last.sites and not worker.series.snapshots:
        return
    claim = Explanation(
        process=worker,
        cause="copy_on_write",
        process_count=len(workers),
        bytes_per_second=rate,
        why="Reading a Python object changes its reference count, so each forked worker "
        "slowly gets its own copy of the parent's data.",
        evidence=["The workers allocate nothing more, but share ever fewer pages."],
        advice="Keep the data in a NumPy array, a tensor or an Arrow table, not in many "
        "Python objects.",
    )
    if found := _largest_collection(worker):
        tree, node = found
        sizes: Counter[int] = sum((tree.own[n.key] for n in tree.below(node.key)), Counter())
        claim = replace(
            claim,
            holder=tree.path(node.key),
            holder_detail=f"{node.type} of {node.length:,}",
            lines=distinct(case.lines.allocating(sizes) or case.lines.at(node.keeps[:1], "keeps")),
        )
    yield claim
