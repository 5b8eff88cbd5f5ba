"""Small views are kept, and each keeps its whole array alive."""

from collections.abc import Iterator

from stanch.diagnose.case import Case
from stanch.diagnose.claims import Claim, Explanation
from stanch.diagnose.holders import Holder
from stanch.diagnose.thresholds import containers


def _unseen_share(holder: Holder) -> float:
    if holder.is_orphan:
        return 0
    return holder.node.hidden_by_views / max(1, holder.tree.walked_bytes(holder.node.key))


def explain(case: Case) -> Iterator[Claim]:
    held = case.growing_holders(
        lambda h: h.is_container and _unseen_share(h) > containers.HIDDEN_BY_VIEWS
    )
    for process, growth, holder in held:
        why = "It stores slices, and a slice keeps the whole array behind it alive."
        if holder.ceiling:
            why += " Its capacity was meant for the slices, so it is no ceiling on those."
        yield Explanation(
            process=process,
            takes=[growth],
            growth=growth,
            cause="view_pins_base",
            why=why,
            evidence=[
                f"{min(0.99, _unseen_share(holder)):.0%} of its bytes are in no stored view."
            ],
            advice="Store a copy of the slice: .copy() for an array, .clone() for a tensor.",
        )
