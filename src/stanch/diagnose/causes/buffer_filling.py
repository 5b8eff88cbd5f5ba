"""Growth toward a ceiling that was read from the job. It is not a leak."""

from stanch.diagnose.case import Case
from stanch.diagnose.causes._ceilings import ceiling_fields

ORDER = 45


def explain(case: Case) -> None:
    for patient, growth, holder in case.claim_held(lambda holder: holder.ceiling):
        age = max(0, float(patient.series.times[-1]) - holder.last.time)
        held = min(float(growth.values[-1]), holder.last.size + 1.5 * growth.rate * age)
        held = max(held, holder.last.size)
        fields = ceiling_fields(holder, held, growth.rate, age, growth.noise)
        case.report(patient, growth, held_bytes=int(held), **fields)
