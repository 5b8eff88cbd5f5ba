"""Works out how much memory a snapshot's copy may take under each limit."""

from typing import NamedTuple

from stanch.collect.system.limits import Limits
from stanch.collect.system.watchdog import Watchdog
from stanch.recording.events import KUBELET
from stanch.units import MB, format_size

# The probe takes a fixed size for its code, and a share of what it inherits for tables and writes.
_PROBE, _PROBE_SHARE = 20 * MB, 0.05
_LEAST_PROBE_SHARE = 0.02  # This is often enough, so a guarded copy is worth a try.
_LEAST_KEPT_FREE, _SHARE_KEPT_FREE = 20 * MB, 0.01
_ROOM_IF_HIDDEN = 0.05  # share of what the job holds
_SHARE_OF_OBJECTS = 0.22  # This is a quarter, less what may be added between two checks.
_HARMLESS_REWRITE = 40 * MB
_SHARE_FOR_A_RELEASE = 0.03
TOO_LARGE = "it rewrote most of its objects under each copy"
_NO_MEMORY = "there was too little free memory for it"


def _kept_free(limit: int) -> int:
    return max(_LEAST_KEPT_FREE, int(_SHARE_KEPT_FREE * limit))


class Bound(NamedTuple):
    """One limit, as it applies to a copy."""

    room: int
    cost_a_byte: float  # for each byte that the copy inherits
    objection: str
    remedy: str  # This is a template for the number of bytes that are lacking.

    @property
    def most_inherited(self) -> int:
        return max(1, int((self.room - _PROBE) / self.cost_a_byte))

    @property
    def counts_writes(self) -> bool:
        """Return whether only written pages count, as opposed to all that the copy inherits."""
        return self.cost_a_byte < 1

    def for_probe(self, inherited: int) -> float:
        """Return the room kept for the probe. Under `share_of`, none is worth a longer wait."""
        return 0 if self.objection == TOO_LARGE else _PROBE + _PROBE_SHARE * inherited

    @property
    def always_granted(self) -> int:
        """Return the bytes that the job may write under `share_of`, whatever the probe took."""
        return _HARMLESS_REWRITE // 2 if self.objection == TOO_LARGE else 0

    def lack_for(self, inherited: int) -> int:
        return int(_PROBE + max(_PROBE_SHARE, self.cost_a_byte) * inherited - self.room)

    def remedy_for(self, lack: int) -> str:
        return self.remedy.format(format_size(max(_PROBE, lack)))


def share_of(size: int, taken: int, rewritten: int) -> Bound:
    """Bound a copy to a share of its process's size. The probe's own needs never cross this."""
    room = max(int(_SHARE_OF_OBJECTS * size) - taken, _HARMLESS_REWRITE - rewritten)
    return Bound(room, _PROBE_SHARE, TOO_LARGE, "")


class Room:
    def __init__(self, limits: Limits, watchdog: Watchdog, given: int | None) -> None:
        self._limits, self._watchdog, self._given = limits, watchdog, given
        self.held = self.recent_peak_excess = (
            0  # `swing` is how far the job's recent peak was above `held`.
        )

    def bounds(self, is_guarded: bool, taken: int = 0, resident: int = 0) -> list[Bound]:
        """Return the bounds, given a copy that has `taken` bytes and an RSS of `resident`.

        With no guard, it must be assumed that the job rewrites every page that the two share.
        """
        whole = 1 + _PROBE_SHARE
        cost = _LEAST_PROBE_SHARE if is_guarded else whole
        real = self._limits.real()
        remedy = "Another {} of free memory would make room."
        if real.source not in ("machine", KUBELET):
            remedy = f"Raising the limit of {format_size(real.size)} by {{}} would make room."
        bounds = [Bound(real.room - _kept_free(real.size), cost, _NO_MEMORY, remedy)]
        if self._given and self.held < self._given:
            room = self._given - self.held - taken - _kept_free(self._given)
            bounds.append(Bound(room, cost, _NO_MEMORY, "Raising --limit by {} would make room."))
        if self._limits.is_hidden and not self._given:
            objection = "its limit cannot be seen from here, so little room is assumed"
            remedy = "Give its limit as --limit, or attach from its own container or the host."
            bounds.append(Bound(int(_ROOM_IF_HIDDEN * self.held) - taken, whole, objection, remedy))
        if limit := self._watchdog.limit:
            room = limit - self._watchdog.summed_rss() - resident - _kept_free(limit)
            objection = f"with the copy, summed RSS could cross the limit of {format_size(limit)}"
            remedy = "Raising the limit by {} would make room."
            if limit == self._given:
                remedy += " So would leaving out --limit, if nothing adds up RSS."
            bounds.append(Bound(room, whole, objection, remedy))
        return bounds

    def for_a_release(self, size: int) -> int:
        """Return the bytes that one proof may add to the copy of a process of this size."""
        room = min(bound.room for bound in self.bounds(True) if bound.counts_writes)
        return int(min(room / 4, max(_HARMLESS_REWRITE, _SHARE_FOR_A_RELEASE * size)))

    def tightest(self, is_guarded: bool) -> Bound:
        """Return the tightest bound for a copy that is yet to be made."""
        bounds = (
            bound._replace(room=bound.room - self.recent_peak_excess)
            for bound in self.bounds(is_guarded)
        )
        return min(bounds, key=lambda bound: (bound.room - _PROBE) / bound.cost_a_byte)
