"""Forked workers write to pages that they shared with their parent."""

from collections import Counter
from typing import Any

from stanch.diagnose.case import SHARES_TEST, Case, Patient
from stanch.diagnose.holders import Census
from stanch.diagnose.lines import distinct
from stanch.diagnose.trend import find_trend
from stanch.recording.events import Node

ORDER = 71
_FEWEST_ITEMS = 1000


def _largest_collection(worker: Patient) -> tuple[Census, Node] | None:
    if not worker.series.snapshots:
        return None
    census = Census(worker.series.snapshots[-1])
    long = [node for node in census.nodes.values() if (node.length or 0) >= _FEWEST_ITEMS]
    node = max(long, key=lambda node: census.walked_bytes(node.key), default=None)
    return (census, node) if node and census.walked_bytes(node.key) else None


def explain(case: Case) -> None:
    trend = find_trend(*case.timeline.lost_sharing(), SHARES_TEST)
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
        census, node = found
        sizes: Counter[int] = sum((census.own[n.key] for n in census.below(node.key)), Counter())
        fields = {
            "holder": census.path(node.key),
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
