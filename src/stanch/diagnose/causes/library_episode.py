"""RLlib keeps the steps of an episode, and the user's environment does not end it."""

from collections.abc import Iterator

from stanch.diagnose.case import Case
from stanch.diagnose.causes.unbounded_episode import ADVICE
from stanch.diagnose.claims import Claim, Excuse, Explanation
from stanch.diagnose.growth import merged
from stanch.diagnose.holders import Holder
from stanch.diagnose.lines import distinct


def _is_in_library(holder: Holder) -> bool:
    steps = [state.node.episode.steps for state in holder.states if state.node.episode]
    return bool(holder.node.episode) and steps == sorted(steps)


def explain(case: Case) -> Iterator[Claim]:
    for process in case.processes:
        held = [g for g in process.unclaimed if g.holder and _is_in_library(g.holder)]
        largest = max(held, key=lambda growth: growth.rate, default=None)
        if largest is None or largest.holder is None:
            continue
        growth, episode = merged(held, largest.holder), largest.holder.node.episode
        if episode is None or not growth.trend:
            yield Excuse(process=process, takes=held)
            continue
        places = episode.environment
        who = f"{places[0].function}() has" if places else "the environment has"
        yield Explanation(
            process=process,
            takes=held,
            growth=growth,
            cause="unbounded_episode",
            lines=distinct(case.lines.at(places, "causes"), case.lines_of(growth)),
            why=f"RLlib keeps every step until the episode ends, and {who} not ended "
            f"this one in {episode.steps:,} steps.",
            advice=ADVICE,
        )
