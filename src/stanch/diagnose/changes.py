"""Works out which leaks went, stayed and came between two runs."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from stanch.diagnose.model import Death, Device, Diagnosis, Finding, Peak, Verdict
from stanch.diagnose.pools import is_device
from stanch.diagnose.thresholds import reporting

Kind = Literal["came", "worse", "unknown", "stayed", "went"]
_ORDER: tuple[Kind, ...] = ("came", "worse", "unknown", "stayed", "went")


class Change(Struct):
    kind: Kind
    before: Finding | None
    after: Finding | None


class Changes(Struct):
    """The JSON of `stanch compare`. Fields may be added, but never changed."""

    outcome: Literal["worse", "undecided", "better", "same"]
    before: Verdict
    after: Verdict
    changes: list[Change]
    peak_before: Peak | None = None  # The fields from here on do not affect the outcome.
    peak_after: Peak | None = None
    death_before: Death | None = None
    death_after: Death | None = None
    devices_before: list[Device] = []
    devices_after: list[Device] = []


def _line(finding: Finding) -> object:
    """Identify a finding's first line by its text, since an edit moves line numbers."""
    return finding.lines and (finding.lines[0].function, finding.lines[0].text)


_IDENTITIES: tuple[Callable[[Finding], object], ...] = (
    lambda finding: finding.holder and (finding.holder, _line(finding)),
    lambda finding: finding.holder,
    _line,
    lambda finding: not (finding.holder or finding.lines) and finding.cause,
)


def _pairs(
    before: list[Finding], after: list[Finding]
) -> list[tuple[Finding | None, Finding | None]]:
    pairs: list[tuple[Finding | None, Finding | None]] = []
    for identity in _IDENTITIES:
        for old in before:
            same_pool = [f for f in after if is_device(f.pool) == is_device(old.pool)]
            new = next((f for f in same_pool if identity(f) and identity(f) == identity(old)), None)
            if new is not None:
                pairs.append((old, new))
                before = [finding for finding in before if finding is not old]
                after = [finding for finding in after if finding is not new]
    return [*pairs, *((old, None) for old in before), *((None, new) for new in after)]


def _ratio(old: Finding, new: Finding) -> float:
    """Return the new rate over the old: per step if possible, so a faster loop is not worse."""
    if old.bytes_per_step and new.bytes_per_step and old.step_counter == new.step_counter:
        return new.bytes_per_step * new.process_count / (old.bytes_per_step * old.process_count)
    return new.bytes_per_second / max(1, old.bytes_per_second)


def _kind(
    old: Finding | None, new: Finding | None, before: Diagnosis, after: Diagnosis
) -> Kind | None:
    was, now = (finding.verdict if finding else "steady" for finding in (old, new))
    if old and new and was == now == "leak":
        return "worse" if _ratio(old, new) > reporting.WORSE else "stayed"
    if now == "leak":
        was_unclear = was == "undecided" or (old is None and before.verdict == "undecided")
        return "unknown" if was_unclear else "came"
    if now == "undecided" or (new is None and after.verdict == "undecided"):
        return "unknown"
    if was == "leak" or new is None:
        return "went" if was != "undecided" else None
    return "stayed" if was == "bounded" else "came"


def changes_between(before: Diagnosis, after: Diagnosis) -> Changes:
    kinds = [
        (_kind(*pair, before, after), *pair) for pair in _pairs(before.findings, after.findings)
    ]
    changes = [Change(kind, old, new) for kind, old, new in kinds if kind]
    changes.sort(key=lambda change: _ORDER.index(change.kind))
    result = Changes(
        "same",
        before.verdict,
        after.verdict,
        changes,
        before.peak,
        after.peak,
        before.death,
        after.death,
        before.devices,
        after.devices,
    )
    leaks_now = {c.kind for c in changes if c.after and c.after.verdict == "leak"}
    leaks_then = {c.kind for c in changes if c.before and c.before.verdict == "leak"}
    overflows = [d.verdict == "bounded" and d.forecast.fits is False for d in (before, after)]
    if leaks_now & {"came", "worse"} or (
        overflows[1] and not overflows[0] and before.verdict != "undecided"
    ):
        result.outcome = "worse"
    elif after.verdict == "undecided" or "unknown" in leaks_then | leaks_now:
        result.outcome = "undecided"
    elif "went" in leaks_then or (overflows[0] and after.forecast.fits):
        result.outcome = "better"
    return result
