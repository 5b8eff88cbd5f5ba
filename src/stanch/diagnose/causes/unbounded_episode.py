"""Steps are kept until an episode ends, and the episode does not end."""

from pathlib import Path

from stanch.diagnose.case import Case
from stanch.diagnose.growth import merged
from stanch.diagnose.holders import Holder
from stanch.diagnose.lines import distinct

ORDER = 51
_ADVICE = "Cut episodes off, as gymnasium.wrappers.TimeLimit does."


def _is_in_library(holder: Holder) -> bool:
    steps = [state.node.episode.steps for state in holder.states if state.node.episode]
    return bool(holder.node.episode) and steps == sorted(steps)


def _explain_in_library(case: Case) -> None:
    """The library keeps the steps, but the user's environment is what can end them."""
    for patient in case.patients:
        held = patient.claim(lambda g: g.holder and _is_in_library(g.holder))
        largest = max(held, key=lambda growth: growth.rate, default=None)
        if largest is None or largest.holder is None:
            continue
        growth, episode = merged(held, largest.holder), largest.holder.node.episode
        if episode is None or not growth.trend:
            continue
        places = episode.environment
        who = f"{places[0].function}() has" if places else "the environment has"
        case.report(
            patient,
            growth,
            cause="unbounded_episode",
            lines=distinct(case.lines.at(places, "causes"), case.lines_of(growth)),
            why=f"RLlib keeps every step until the episode ends, and {who} not ended "
            f"this one in {episode.steps:,} steps.",
            advice=_ADVICE,
        )


def explain(case: Case) -> None:
    _explain_in_library(case)
    claimed = case.claim_held(lambda h: h.is_container and h.node.episode_end)
    for patient, growth, holder in claimed:
        end = holder.node.episode_end
        assert end is not None
        case.report(
            patient,
            growth,
            cause="unbounded_episode",
            why=f"It is emptied only when an episode ends ({Path(end.file).name}:{end.line}), "
            f"and this one has run for {holder.last.length:,.0f} steps.",
            advice=_ADVICE,
        )
