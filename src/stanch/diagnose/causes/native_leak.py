"""Native code allocates memory that no Python object accounts for."""

from functools import partial

from stanch.diagnose.case import BENEFIT_OF_THE_DOUBT_SECONDS, Case, Patient
from stanch.diagnose.growth import Growth
from stanch.diagnose.model import Finding

ORDER = 57


def _caller(library: str) -> str:
    if library.startswith(("libffi", "_ctypes", "_cffi")):
        return "A C function called through ctypes or cffi"
    return library or "Native code"


def _is_due(patient: Patient, growth: Growth) -> bool:
    trend = growth.trend if growth.kind == "unowned" else None
    return trend is not None and patient.is_sure_without_holder(trend)


def _allow_for_known_cache(case: Case, finding: Finding) -> None:
    """The capacity of a native cache cannot be read, so it gets some time to level off."""
    is_known = any(known.kind == "harmless" for known in finding.known)
    if is_known and case.timeline.times[-1] < BENEFIT_OF_THE_DOUBT_SECONDS:
        finding.verdict = "undecided"
        finding.why += " It may be a known cache that is still filling."
        finding.advice = "Let the job run longer, and see whether it levels off."


def explain(case: Case) -> None:
    for patient in case.patients:
        if not patient.is_fully_examined:
            continue
        for growth in patient.claim(partial(_is_due, patient)):
            assert growth.trend is not None
            if not patient.size_confirms(growth.trend):
                continue
            sites = case.lines.sites(growth.gains())
            is_hint = bool(sites) and sites[0][0].native_thread
            hint = "A native thread allocates it; the line is what Python was doing then."
            finding = case.report(
                patient,
                growth,
                cause="native_leak",
                why=f"{_caller(sites[0][0].library if sites else '')} allocates memory and "
                "does not free it. No Python object was found to hold it.",
                evidence=[hint] if is_hint else [],
                advice="Look for a free, close or destroy call that is missing. Otherwise "
                "upgrade the library, or restart this process now and then.",
            )
            _allow_for_known_cache(case, finding)
