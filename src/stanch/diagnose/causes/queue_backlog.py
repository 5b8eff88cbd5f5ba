"""A producer outruns its consumer, through a queue with no limit."""

from stanch.diagnose.case import Case

ORDER = 50


def explain(case: Case) -> None:
    for patient, growth, _ in case.claim_held(lambda h: h.is_container and h.node.queue):
        case.report(
            patient,
            growth,
            cause="queue_backlog",
            why="Items are put in faster than they are taken out, and the queue has no limit.",
            advice="Give the queue a maxsize, so that the producer waits. For an executor, "
            "wait for results before you submit more.",
        )
