"""Steps are kept until an episode ends, and the episode does not end."""

from pathlib import Path

from stanch.diagnose.case import Case

ORDER = 51


def explain(case: Case) -> None:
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
            advice="Cut episodes off, as gymnasium.wrappers.TimeLimit does.",
        )
