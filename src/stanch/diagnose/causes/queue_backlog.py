"""A producer outruns its consumer, through a queue with no limit."""

from collections.abc import Iterator

from stanch.diagnose.case import Case
from stanch.diagnose.claims import Claim, Explanation


def explain(case: Case) -> Iterator[Claim]:
    for process, growth, _ in case.growing_holders(lambda h: h.is_container and h.node.queue):
        yield Explanation(
            process=process,
            takes=[growth],
            growth=growth,
            cause="queue_backlog",
            why="Items are put in faster than they are taken out, and the queue has no limit.",
            advice="Give the queue a maxsize, so that the producer waits. For an executor, "
            "wait for results before you submit more.",
        )
