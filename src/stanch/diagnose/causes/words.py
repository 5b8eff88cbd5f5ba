"""Defines what a cause may say of a growth. It has no field for a rate or a verdict."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from stanch.diagnose.model import Exhaustion, Line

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


@dataclass(frozen=True)
class Words:
    """docs/json.md describes the fields that a finding has too."""

    cause: CauseName
    why: str
    advice: str
    evidence: Sequence[str] = ()  # The growth's own evidence is added to this.
    exhausts: Exhaustion | None = None
    orphan_type: str = ""  # The type of the objects that nothing holds is a clue for the catalogue.
    # Each of the following fields that is None is read from the growth.
    lines: list[Line] | None = None
    holder: str | None = None
    holder_detail: str | None = None
    proof: str | None = None
