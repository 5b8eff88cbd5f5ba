"""Forked workers write to pages that they shared with their parent."""

from collections import Counter
from typing import Any

from stanch.diagnose.case import SHARES_CRITERIA, Case, Patient
from stanch.diagnose.holders import SnapshotTree
from stanch.diagnose.lines import distinct
from stanch.diagnose.trend import find_trend
from stanch.recording.events import HolderNode

ORDER = 71
_FEWEST_ITEMS = 1000


def _largest_collection(worker: Patient) -> tuple[SnapshotTree, HolderNode] | None:
    if not worker.series.snapshots:
        return None
    tree = SnapshotTree(worker.series.snapshots[-1])
    long = [node for node in tree.nodes.values() if (node.length or 0) >= _FEWEST_ITEMS]
    node = max(long, key=lambda node: tree.walked_bytes(node.key), default=None)
    return (tree, node) if node and tree.walked_bytes(node.key) else None


def explain(case: Case) -> None:
    trend = find_trend(*case.timeline.lost_sharing(), SHARES_CRITERIA)
    workers = [patient for patient in case.patients if patient.process.forked]
    if trend is None or not workers or trend.decay < 0.4:
        return
    rate = min(trend.rate, case.unexplained_rate(trend.lately))
    if rate < trend.rate / 2 or any(f.cause == "process_leak" for f in case.findings()):
        return
    worker = max(workers, key=lambda patient: len(patient.series.snapshots))
    if worker.series.last.sites and not worker.series.snapshots:
        return
    fields: dict[str, Any] = {}
    if found := _largest_collection(worker):
        tree, node = found
        sizes: Counter[int] = sum((tree.own[n.key] for n in tree.below(node.key)), Counter())
        fields = {
            "holder": tree.path(node.key),
            "holder_detail": f"{node.type} of {node.length:,}",
            "lines": distinct(case.lines.allocating(sizes)),
        }
    case.report(
        worker,
        None,
        cause="copy_on_write",
        process_count=len(workers),
        bytes_per_second=rate,
        why="Reading a Python object changes its reference count, so each forked worker "
        "slowly gets its own copy of the parent's data.",
        evidence=["The workers allocate nothing more, but share ever fewer pages."],
        advice="Keep the data in a NumPy array, a tensor or an Arrow table, not in many "
        "Python objects.",
        **fields,
    )
