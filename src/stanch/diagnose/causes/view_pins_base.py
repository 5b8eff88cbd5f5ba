"""Small views are kept, and each keeps its whole array alive."""

from stanch.diagnose.case import Case
from stanch.diagnose.holders import Holder

ORDER = 40
_MOSTLY = 0.75


def _unseen_share(holder: Holder) -> float:
    if holder.is_orphan:
        return 0
    return holder.node.hidden_by_views / max(1, holder.tree.walked_bytes(holder.node.key))


def explain(case: Case) -> None:
    claimed = case.claim_held(lambda h: h.is_container and _unseen_share(h) > _MOSTLY)
    for patient, growth, holder in claimed:
        why = "It stores slices, and a slice keeps the whole array behind it alive."
        if holder.ceiling:
            why += " Its capacity was meant for the slices, so it is no ceiling on those."
        case.report(
            patient,
            growth,
            cause="view_pins_base",
            why=why,
            evidence=[
                f"{min(0.99, _unseen_share(holder)):.0%} of its bytes are in no stored view."
            ],
            advice="Store a copy of the slice: .copy() for an array, .clone() for a tensor.",
        )
