"""Steps are kept until an episode ends, and the episode does not end."""

from collections.abc import Iterator

from stanch.diagnose.case import Case
from stanch.diagnose.claims import Claim, Explanation
from stanch.recording.events import short_place

ADVICE = "Cut episodes off, as gymnasium.wrappers.TimeLimit does."


def explain(case: Case) -> Iterator[Claim]:
    held = case.growing_holders(lambda h: h.is_container and h.node.episode_end)
    for process, growth, holder in held:
        end = holder.node.episode_end
        assert end is not None
        yield Explanation(
            process=process,
            takes=[growth],
            growth=growth,
            cause="unbounded_episode",
            why=f"It is emptied only when an episode ends ({short_place(end.file, end.line)}), "
            f"and this one has run for {holder.last.length:,.0f} steps.",
            advice=ADVICE,
        )
