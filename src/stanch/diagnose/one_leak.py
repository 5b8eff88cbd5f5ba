"""Joins the findings of one mistake, which can fill several lines and a library's own lists."""

from msgspec.structs import replace

from stanch.diagnose.case import Case, Explained
from stanch.diagnose.growth import merged
from stanch.diagnose.lines import distinct
from stanch.diagnose.natives import RUNTIMES
from stanch.diagnose.thresholds import unheld
from stanch.units import format_rate

_SIDE_EFFECTS = ("native_leak", "refcount_leak", "container_growth")
_COMMON_LIBRARIES = (*RUNTIMES, "_ctypes", "_cffi", "_multiarray")


def _library(case: Case, entry: Explained) -> str:
    sites = case.lines.sites(entry.growth.gains()) if entry.growth else []
    return next(
        (s.library for s, _ in sites[:1] if not s.library.startswith(_COMMON_LIBRARIES)), ""
    )


def _is_part_of(case: Case, part: Explained, whole: Explained) -> bool:
    """Return whether two findings are parts of one leak."""
    # A holder that the user's own line stores into is a mistake of its own.
    findings = part.finding, whole.finding
    if not all(f.verdict == "leak" and f.cause in _SIDE_EFFECTS and f.lines for f in findings):
        return False
    if not (part.growth and whole.growth):
        return False
    if any(f.holder and (f.cause == "native_leak" or f.lines[0].role == "keeps") for f in findings):
        return False
    if all(finding.holder for finding in findings):
        return part.finding.lines == whole.finding.lines
    places = {(line.file, line.line) for line in whole.finding.lines if line.role != "causes"}
    if (part.finding.lines[0].file, part.finding.lines[0].line) in places:
        return True
    are_native = all(finding.cause == "native_leak" for finding in findings)
    return are_native and _library(case, part) == _library(case, whole) != ""


def _joined(whole: Explained, part: Explained) -> Explained:
    rate = whole.finding.bytes_per_second + part.finding.bytes_per_second
    # A holder says more than a line, unless it has only a small share of the growth.
    is_telling = part.finding.bytes_per_second >= unheld.TELLING_HOLDER_SHARE * rate
    if is_telling and part.finding.holder and not whole.finding.holder:
        whole, part = part, whole
    first, other = whole.finding, part.finding
    where = other.holder or ("native memory" if first.holder else "")
    more = [f"{format_rate(other.bytes_per_second)} of it is in {where}."] if where else []
    own = [[line for line in f.lines if line.role != "causes"] for f in (first, other)]
    finding = replace(
        first,
        bytes_per_second=rate,
        held_bytes=first.held_bytes + other.held_bytes,
        lines=distinct(*own, first.lines),
        evidence=first.evidence + more,
        known=first.known + [known for known in other.known if known not in first.known],
    )
    assert whole.growth and part.growth
    return Explained(finding, merged([whole.growth, part.growth], whole.growth.holder))


def as_single_leaks(case: Case, entries: tuple[Explained, ...]) -> tuple[Explained, ...]:
    """Join the findings of one process that are one leak, and keep the order of the rest."""
    kept: dict[int, Explained] = {}
    for place, entry in sorted(enumerate(entries), key=lambda p: -p[1].finding.bytes_per_second):
        whole = next((at for at in kept if _is_part_of(case, entry, kept[at])), None)
        kept[place if whole is None else whole] = (
            entry if whole is None else _joined(kept[whole], entry)
        )
    return tuple(kept[place] for place in sorted(kept))
