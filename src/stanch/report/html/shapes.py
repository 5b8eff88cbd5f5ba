"""What the page's scripts draw, as plain values. Sizes are in bytes, and times in seconds."""

from typing import Any

from stanch.diagnose.fit.envelope import Series
from stanch.diagnose.model import Forecast
from stanch.report import sentences
from stanch.report.html.bands import Band
from stanch.report.stderr import plain
from stanch.report.tones import Tone
from stanch.units import format_size

Shape = dict[str, Any]
_ALL_OF_IT = 0.97


def whole(values: Series) -> list[int]:
    return [int(value) for value in values]


def band(found: Band) -> Shape:
    name = plain(found.name)
    return {"name": name, "tone": found.tone, "note": found.note, "values": whole(found.values)}


def mark(label: str, tone: Tone, time: float, size: float) -> Shape:
    return {"label": label, "tone": tone, "time": float(time), "size": int(size)}


def level(label: str, tone: Tone, size: float) -> Shape:
    return {"label": label, "tone": tone, "size": int(size)}


def limit_level(forecast: Forecast) -> Shape | None:
    """Return the chart's limit line. It is lower if other programs take part of the machine."""
    if forecast.limit_bytes is None:
        return None
    most = min(forecast.held_bytes + (forecast.room_bytes or 0), forecast.limit_bytes)
    name = sentences.limit(forecast)
    if most < _ALL_OF_IT * forecast.limit_bytes:
        name = f"{format_size(most)} available, of {name}"
    return level(name, "plain", most)
