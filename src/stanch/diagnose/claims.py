"""Defines what a cause may say of growth. A claim is only a value: `settle.py` gives it effect."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from stanch.diagnose.case import ProcessCase
from stanch.diagnose.growth import Growth
from stanch.diagnose.model import Exhaustion, Finding, Line, Narrower, Verdict

CauseName = Literal[
    "autograd_retention",
    "buffer_filling",
    "container_growth",
    "copy_on_write",
    "cyclic_garbage",
    "fd_leak",
    "fragmentation",
    "graph_growth",
    "native_leak",
    "process_leak",
    "queue_backlog",
    "refcount_leak",
    "retracing",
    "shared_memory_leak",
    "thread_leak",
    "unbounded_episode",
    "unknown",
    "view_pins_base",
]


@dataclass(frozen=True, kw_only=True)
class _Claim:
    process: ProcessCase
    takes: Sequence[Growth] = ()  # No later cause sees the growth that is listed here.


@dataclass(frozen=True, kw_only=True)
class Explanation(_Claim):
    """A claim that becomes a finding. docs/json.md describes the fields that the two share."""

    verdict: Verdict = "leak"
    cause: CauseName
    why: str
    advice: str
    evidence: Sequence[str] = ()  # The growth's own evidence is added to this.
    process_count: int = 1
    bound_bytes: int | None = None
    seconds_until_full: float | None = None
    capacity: int | None = None
    narrower: Narrower | None = None
    is_shared: bool = False  # This is True if the growth is in shared memory.
    exhausts: Exhaustion | None = None
    orphan_type: str = ""  # The type of the objects that nothing holds is a clue for the catalogue.

    growth: Growth | None = None
    # Each of the following fields that is None is read from the growth.
    bytes_per_second: float | None = None
    held_bytes: int | None = None
    lines: list[Line] | None = None
    holder: str | None = None
    holder_detail: str | None = None
    proof: str | None = None
    release_is_proof: bool = True  # This is False if a release says nothing about this cause.


@dataclass(frozen=True, kw_only=True)
class Excuse(_Claim):
    """A claim that growth is harmless or not real, and makes no finding."""

    note: str | None = None
    settling_rate: float = 0  # The excuse accounts for this much of the process's rate of growth.
    floor: float | None = None  # If this is set, growth under this rate may have been passed over.


@dataclass(frozen=True, kw_only=True)
class Postponement(_Claim):
    """A claim that growth is one thing, but too young to name. Later causes get it back merged."""

    as_one: Growth


@dataclass(frozen=True, kw_only=True)
class Surcharge(_Claim):
    """A claim that an earlier finding costs more than its samples show."""

    finding: Finding
    bytes_per_second: float
    evidence: str


Claim = Explanation | Excuse | Postponement | Surcharge
