"""The table from which every verdict comes. docs/diagnosis.md prints it, and a test compares."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from stanch.diagnose.fit.life import Life
from stanch.diagnose.measure.growth import Growth
from stanch.diagnose.model import Narrower, Verdict
from stanch.diagnose.thresholds.evidence import UNEXPLAINED_FLOOR
from stanch.diagnose.thresholds.growth import Demand

Course = Literal["grows", "dies away", "paused", "level at work"]
Ceiling = Literal["none", "open", "known", "too slight"]

CEILINGS: tuple[Ceiling, ...] = ("none", "open", "known", "too slight")
TABLE: dict[Course, tuple[Verdict, ...]] = {
    "grows": ("leak", "undecided", "bounded", "steady"),
    "dies away": ("leak", "steady", "bounded", "steady"),
    "paused": ("leak", "steady", "bounded", "steady"),
    "level at work": ("steady", "steady", "steady", "steady"),
}
IN_SHARED_MEMORY = "in shared memory"


@dataclass(frozen=True)
class Limit:
    """What is known of a ceiling on one growth, and how."""

    ceiling: Ceiling
    why: str = ""  # For growth that is too slight, this is a note, if it merits one.
    advice: str = "Let the job run longer."
    floor: float = 0  # Growth under this rate may have been passed over.
    # The rest is set only for a ceiling that is known.
    held: float | None = None
    size: float | None = None
    capacity: int | None = None
    holder: str | None = None
    detail: str | None = None
    narrower: Narrower | None = None
    is_intended: bool = False

    @property
    def is_an_account(self) -> bool:
        """Return whether it says what the growth is, and does not only pass it over."""
        return self.ceiling != "too slight" or bool(self.why and self.floor != UNEXPLAINED_FLOOR)


NONE, NOTHING = Limit("none"), Limit("too slight")


@dataclass(eq=False)
class Ruling:
    growth: Growth
    life: Life
    course: Course
    limit: Limit
    # These come with it, each as its rate and the words for where it is.
    side_effects: list[tuple[float, str]] = field(default_factory=list)

    @property
    def verdict(self) -> Verdict:
        return TABLE[self.course][CEILINGS.index(self.limit.ceiling)]

    @property
    def rate(self) -> float:
        return self.growth.rate + sum(rate for rate, _ in self.side_effects)

    @property
    def is_paused(self) -> bool:
        """Return whether it stands quite still, and has not merely slowed or begun again."""
        series = self.growth.series
        lately = self.growth.values[
            series.times >= series.times[-1] - Demand.seconds / Demand.steps
        ]
        return self.course == "paused" and self.life.is_at_rest and not np.ptp(lately)

    @property
    def shared_rate(self) -> float:
        """The part of its rate that lies in shared memory."""
        is_shared = self.growth.kind in ("segments", "store")
        parts = (rate for rate, where in self.side_effects if where == IN_SHARED_MEMORY)
        return self.rate if is_shared else sum(parts)
