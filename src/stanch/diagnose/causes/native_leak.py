"""Native code allocates memory that no Python object accounts for."""

from stanch.diagnose.case import Case

ORDER = 57


def _caller(library: str) -> str:
    if library.startswith(("libffi", "_ctypes", "_cffi")):
        return "A C function called through ctypes or cffi"
    return library or "Native code"


def explain(case: Case) -> None:
    for patient in case.patients:
        if not patient.is_fully_examined:
            continue
        for growth in patient.claim(lambda g: g.kind == "unowned" and g.trend):
            assert growth.trend is not None
            if not patient.size_confirms(growth.trend):
                continue
            sites = case.lines.sites(growth.gains())
            is_hint = bool(sites) and sites[0][0].native_thread
            hint = "A native thread allocates it; the line is what Python was doing then."
            case.report(
                patient,
                growth,
                cause="native_leak",
                why=f"{_caller(sites[0][0].library if sites else '')} allocates memory and "
                "does not free it. No Python object was found to hold it.",
                evidence=[hint] if is_hint else [],
                advice="Look for a free, close or destroy call that is missing. Otherwise "
                "upgrade the library, or restart this process now and then.",
            )
