"""Parts of the probe's reply. Each becomes the record of the same name in recording/events.py."""

from __future__ import annotations

from typing import Any, NamedTuple


class Place(NamedTuple):
    file: str
    line: int
    function: str = ""


class Ceiling(NamedTuple):
    level: float
    limit: float
    rule: str
    place: Place | None = None


class Doubt(NamedTuple):
    kind: str
    place: Place | None = None


class Episode(NamedTuple):
    steps: int
    environment: list[Place]


class Narrower(NamedTuple):
    dtype: str
    to: str
    saved_share: float


class Progress(NamedTuple):
    name: str
    done: float
    total: float | None


def as_json(value: Any) -> Any:
    """Turn records into dicts, since JSON would write them as lists."""
    if isinstance(value, (Place, Ceiling, Doubt, Episode, Narrower, Progress)):
        return {name: as_json(part) for name, part in value._asdict().items()}
    return [as_json(part) for part in value] if isinstance(value, list) else value
