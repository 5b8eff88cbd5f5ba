"""A kept tensor still carries its autograd graph."""

from collections.abc import Iterator, Sequence

from stanch.diagnose.case import Case
from stanch.diagnose.causes._frameworks import comes_from, on_the_lines_of
from stanch.diagnose.claims import Claim, Explanation
from stanch.diagnose.growth import Growth, merged
from stanch.diagnose.lines import distinct
from stanch.diagnose.thresholds import frameworks
from stanch.recording.events import MOST_GRAPH_NODES


def _graph_grows(growth: Growth) -> bool:
    holder = growth.holder
    if holder is None or holder.ceiling:
        return False
    grown = holder.states[0].node.graph_nodes + frameworks.FEWEST_NEW_GRAPH_NODES
    return holder.node.graph_nodes >= min(grown, MOST_GRAPH_NODES)


def _depth(growth: Growth) -> int:
    return len(growth.holder.tree.lineage(growth.holder.node.key)) if growth.holder else 0


def _lies_in(inner: Growth, outer: Growth) -> bool:
    assert inner.holder and outer.holder
    return outer.holder.node in inner.holder.tree.lineage(inner.holder.node.key)[:-1]


def _is_unheld(growth: Growth) -> bool:
    return growth.holder.is_orphan if growth.holder else growth.kind == "unowned"


def _may_be_in_graph(case: Case, among: Sequence[Growth]) -> list[Growth]:
    """Return PyTorch's unheld growth, and unexamined growth on the same lines as that."""
    # Saved tensors that only the last snapshot saw count as unexamined.
    of_torch = [growth for growth in among if comes_from(case, growth, "torch")]
    unheld = [growth for growth in of_torch if _is_unheld(growth)]
    unexamined = [growth for growth in of_torch if growth.kind == "unexamined" and growth.trend]
    return unheld + on_the_lines_of(case, unheld, unexamined)


def explain(case: Case) -> Iterator[Claim]:
    for process in case.processes:
        growing = [growth for growth in process.unclaimed if _graph_grows(growth)]
        # The graph is native, so unless a release freed it, it has no owner yet.
        native = _may_be_in_graph(case, process.unclaimed)
        # The deepest holder goes first and takes the native part, since a tensor or a list says
        # more than the object that it lies in.
        for growth in sorted(growing, key=_depth, reverse=True):
            holder = growth.holder
            assert holder is not None
            is_inside = any(_lies_in(growth, other) and not other.trend for other in growing)
            has_its_graph = growth.trend and holder.freed is not None and not is_inside
            parts = [growth, *([] if has_its_graph else native)]
            whole = merged(parts, holder)
            if not whole.trend:
                continue
            native = [other for other in native if other not in parts]
            gains, count = whole.gains(), holder.node.graph_nodes
            keeps = case.lines.keeping(holder.node.keeps, gains)
            yield Explanation(
                process=process,
                takes=parts,
                growth=whole,
                cause="autograd_retention",
                lines=distinct(keeps, case.lines.allocating(gains)),
                holder_detail=f"{holder.node.type} with a grad_fn graph of "
                f"{'at least ' * (count >= MOST_GRAPH_NODES)}{count:,} nodes",
                why="What is stored here still carries its autograd graph, "
                "so it keeps the tensors of every step alive.",
                advice="Store tensor.detach(), or tensor.item() for a single number.",
            )
