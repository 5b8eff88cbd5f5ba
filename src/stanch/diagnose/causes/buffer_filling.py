"""A buffer grows toward a ceiling that was read from the job, which is no leak."""

from collections.abc import Iterator

from stanch.diagnose.before_attach import bytes_before_attach
from stanch.diagnose.case import Case
from stanch.diagnose.causes._ceilings import filling_up
from stanch.diagnose.claims import Claim, Excuse
from stanch.diagnose.growth import Growth
from stanch.diagnose.thresholds import ceilings
from stanch.diagnose.trend import slope_between


def _present_pace(growth: Growth) -> float:
    """Return the rate, or a preallocated array's recent rate if that is clearly slower."""
    # Only the pages of an array are counted exactly enough to go by the trend's later half.
    ceiling, trend = growth.holder and growth.holder.ceiling, growth.trend
    if not (trend and ceiling and ceiling.rule == "preallocated"):
        return growth.rate
    lately = slope_between(growth.series.times, growth.values, trend.lately)
    return lately if 0 < lately < ceilings.SLOWED_DOWN * trend.rate else trend.rate


def explain(case: Case) -> Iterator[Claim]:
    for process, growth, holder in case.growing_holders(lambda holder: holder.ceiling):
        age = max(0, float(process.series.times[-1]) - holder.last.time)
        most = holder.last.size + ceilings.MOST_GAIN_IN_RATES * growth.rate * age
        held = max(
            holder.last.size, min(float(growth.values[-1]) + bytes_before_attach(growth).size, most)
        )
        pace = _present_pace(growth)
        yield filling_up(process, growth, held, pace, age, growth.noise)
        yield Excuse(process=process, settling_rate=growth.rate - pace)
