"""Something in Python keeps what it is given, and nothing limits it."""

from collections.abc import Iterator
from dataclasses import replace

from stanch.diagnose.case import Case
from stanch.diagnose.claims import Claim, Explanation
from stanch.diagnose.growth import Growth
from stanch.diagnose.holders import Holder
from stanch.diagnose.thresholds import containers, unheld

_KEYED = ("dict", "defaultdict", "OrderedDict", "Counter", "set")


def _wording(holder: Holder) -> tuple[str, str]:
    if holder.node.type == "_lru_cache_wrapper":
        return (
            "This cache has no size limit. It keeps every argument and every result.",
            "Use functools.lru_cache(maxsize=...), or clear it when its keys go stale.",
        )
    if holder.node.chain:
        return (
            "Each new object refers to the one before, so the newest keeps them all alive.",
            "Break the link to the earlier object once it is not needed.",
        )
    if not holder.is_container:
        return (
            "It is made larger again and again, and nothing limits it.",
            "Keep only the recent part, or write it out and start afresh.",
        )
    why = "Items are added to it, and nothing limits it."
    if "__traceback__" in holder.heaviest_path:
        return (
            f"{why} A stored exception keeps its frames and all their variables alive.",
            "Store repr(error), not the exception.",
        )
    if not holder.node.keeps:
        return why, "Remove or close each item when you are done with it."
    if holder.node.type in _KEYED:
        return (
            why,
            "Delete each key when you are done with it. If it is a cache, drop the oldest keys "
            "once it has a set size.",
        )
    return (
        why,
        "Remove items that you are done with, or cap it, as deque(maxlen=...) does.",
    )


def _may_be_warming_up(growth: Growth, holder: Holder) -> bool:
    """Return whether no line of the user's stores into the holder, and it has gained little."""
    trend = growth.trend
    rise = trend.rate * (trend.end - trend.start) if trend else 0
    is_seen_enough = len(holder.states) >= containers.SNAPSHOTS_COMPARED
    least = containers.LIBRARYS_RISE if is_seen_enough else unheld.CLEAR_RISE
    return not holder.node.keeps and rise < least


def explain(case: Case) -> Iterator[Claim]:
    for process, growth, holder in case.growing_holders(lambda holder: not holder.is_orphan):
        why, advice = _wording(holder)
        claim = Explanation(
            process=process,
            takes=[growth],
            growth=growth,
            cause="container_growth",
            why=why,
            advice=advice,
        )
        if _may_be_warming_up(growth, holder):
            why = "It has gained little so far, and may be a library's cache that is still filling."
            claim = replace(
                claim,
                verdict="undecided",
                cause="unknown",
                why=why,
                advice="Let the job run longer.",
            )
        yield claim
