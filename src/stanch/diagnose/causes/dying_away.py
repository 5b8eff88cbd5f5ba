"""Growth that is slowing toward a level, like a cache that has seen most of its keys."""

from stanch.diagnose.case import Case
from stanch.units import format_rate

ORDER = 46
_CLEARLY = 0.55


def explain(case: Case) -> None:
    for patient in case.patients:
        for growth in patient.claim(lambda g: g.trend and g.trend.is_dying_away):
            assert growth.trend is not None
            what = growth.holder.path if growth.holder else "Some memory"
            slowed = f"{format_rate(growth.rate)}, {growth.trend.decay:.0%} of its earlier rate"
            if growth.trend.decay < _CLEARLY:
                case.notes.append(f"{what} still grows, but is dying away: {slowed}.")
                patient.settling_rate += growth.rate
                continue
            case.report(
                patient,
                growth,
                verdict="undecided",
                cause="unknown",
                why=f"Its growth has slowed to {slowed}. It may level off.",
                advice="Let the job run longer.",
            )
