"""Growth toward a ceiling that was read from the job. It is not a leak."""

from collections.abc import Iterator

from stanch.diagnose.case import Case
from stanch.diagnose.causes._ceilings import filling_up
from stanch.diagnose.claims import Claim
from stanch.diagnose.past import past_of
from stanch.diagnose.thresholds import ceilings


def explain(case: Case) -> Iterator[Claim]:
    for process, growth, holder in case.growing_holders(lambda holder: holder.ceiling):
        age = max(0, float(process.series.times[-1]) - holder.last.time)
        most = holder.last.size + ceilings.MOST_GAIN_IN_RATES * growth.rate * age
        held = max(holder.last.size, min(float(growth.values[-1]) + past_of(growth).size, most))
        yield filling_up(process, growth, held, growth.rate, age, growth.noise)
