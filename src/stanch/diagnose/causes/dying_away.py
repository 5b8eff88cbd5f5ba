"""Growth is slowing toward a level, as in a cache that has seen most of its keys."""

from collections.abc import Iterator

from stanch.diagnose.case import Case
from stanch.diagnose.claims import Claim, Excuse, Explanation
from stanch.diagnose.thresholds import trends
from stanch.units import format_rate


def explain(case: Case) -> Iterator[Claim]:
    for process in case.processes:
        for growth in process.unclaimed:
            if growth.trend is None or not growth.trend.is_dying_away:
                continue
            what = growth.holder.path if growth.holder else "Some memory"
            slowed = f"{format_rate(growth.rate)}, {growth.trend.decay:.0%} of its earlier rate"
            if growth.trend.decay < trends.CLEAR_DECAY:
                note = f"{what} still grows, but is dying away: {slowed}."
                yield Excuse(process=process, takes=[growth], note=note, settling_rate=growth.rate)
                continue
            yield Explanation(
                process=process,
                takes=[growth],
                growth=growth,
                verdict="undecided",
                cause="unknown",
                why=f"Its growth has slowed to {slowed}. It may level off.",
                advice="Let the job run longer.",
            )
