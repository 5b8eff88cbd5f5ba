"""Words for a leak that something in Python holds."""

from stanch.diagnose.causes.lines import Lines, distinct
from stanch.diagnose.causes.words import Words
from stanch.diagnose.measure.groups import has_growing_graph
from stanch.diagnose.measure.growth import Growth
from stanch.diagnose.measure.holders import Holder
from stanch.recording.events import MOST_GRAPH_NODES, short_place

_CUT_EPISODES = "Cut episodes off, as gymnasium.wrappers.TimeLimit does."


def _of_container(holder: Holder) -> tuple[str, str]:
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
    if holder.is_keyed:
        return (
            why,
            "Delete each key when you are done with it. If it is a cache, drop the oldest keys "
            "once it has a set size.",
        )
    return why, "Remove items that you are done with, or cap it, as deque(maxlen=...) does."


def _of_graph(growth: Growth, holder: Holder, lines: Lines) -> Words:
    gains, count = growth.gains(), holder.node.graph_nodes
    return Words(
        "autograd_retention",
        "What is stored here still carries its autograd graph, so it keeps the tensors of every "
        "step alive.",
        "Store tensor.detach(), or tensor.item() for a single number.",
        lines=distinct(lines.keeping(holder.node.keeps, gains), lines.allocating(gains)),
        holder_detail=f"{holder.node.type} with a grad_fn graph of "
        f"{'at least ' * (count >= MOST_GRAPH_NODES)}{count:,} nodes",
    )


def _of_views(holder: Holder) -> Words:
    why = "It stores slices, and a slice keeps the whole array behind it alive."
    if holder.ceiling:
        why += " Its capacity was meant for the slices, so it is no ceiling on those."
    return Words(
        "view_pins_base",
        why,
        "Store a copy of the slice: .copy() for an array, .clone() for a tensor.",
        [f"{min(0.99, holder.unseen_share):.0%} of its bytes are in no stored view."],
    )


def of_holder(growth: Growth, holder: Holder, lines: Lines) -> Words:
    node = holder.node
    if has_growing_graph(growth):
        return _of_graph(growth, holder, lines)
    if holder.is_of_views:
        return _of_views(holder)
    # A queue is emptied by its consumer, whatever test stands near it.
    if holder.is_container and node.queue:
        return Words(
            "queue_backlog",
            "Items are put in faster than they are taken out, and the queue has no limit.",
            "Give the queue a maxsize, so that the producer waits. For an executor, wait for "
            "results before you submit more.",
        )
    if episode := node.episode:
        places = episode.environment
        who = f"{places[0].function}() has" if places else "the environment has"
        return Words(
            "unbounded_episode",
            f"RLlib keeps every step until the episode ends, and {who} not ended this one in "
            f"{episode.steps:,} steps.",
            _CUT_EPISODES,
            lines=distinct(lines.at(places, "causes"), lines.of(growth)),
        )
    if holder.is_container and (end := node.episode_end):
        return Words(
            "unbounded_episode",
            f"It is emptied only when an episode ends ({short_place(end.file, end.line)}), and "
            f"this one has run for {holder.last.length:,.0f} steps.",
            _CUT_EPISODES,
        )
    return Words("container_growth", *_of_container(holder))
