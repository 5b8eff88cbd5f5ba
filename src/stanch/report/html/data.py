"""What the page's scripts draw. Sizes are in bytes."""

import re
from collections import Counter
from typing import Any

import numpy as np

from stanch.diagnose.history import Grown, MachineHistory
from stanch.diagnose.pools import host_forecast
from stanch.diagnose.trend import Series
from stanch.report import sentences
from stanch.report.stderr import plain
from stanch.units import format_duration

_MOST_LAYERS = 7
_FORECAST_POINTS = 120
_NARROWEST_FLAME = 0.002


def _whole(values: Series) -> list[int]:
    return [int(value) for value in values]


def _without_index(name: str) -> str:
    return re.sub(r"\[\d+\]$", "[*]", name)


def _by_class(layers: dict[str, Series]) -> dict[str, Series]:
    """Where there are too many layers, the actors of a class share one."""
    if len(layers) <= _MOST_LAYERS:
        return layers
    sizes = Counter(map(_without_index, layers))
    grouped: dict[str, Series] = {}
    for name, values in layers.items():
        name = _without_index(name) if sizes[_without_index(name)] > 1 else name
        grouped[name] = grouped.get(name, 0) + values
    return grouped


def _stack(layers: dict[str, Series], total: Series, rest: str) -> list[dict[str, Any]]:
    """The largest layers, with what is left of the total at the bottom."""
    names = sorted(layers, key=lambda name: -layers[name][-1] - layers[name].mean())
    shown = [name for name in names[:_MOST_LAYERS] if layers[name].any()]
    summed = sum((layers[name] for name in shown), np.zeros(len(total)))
    # Samples can add up to more than is held.
    scale = np.minimum(1, total / np.maximum(1, summed))
    left = np.maximum(0, total - summed)
    stack = [{"name": plain(name), "values": _whole(layers[name] * scale)} for name in shown]
    bottom = [{"name": rest, "values": _whole(left), "isRest": True}]
    return bottom + stack if left.max() > total.max() / 1000 else stack


def _forecast(history: MachineHistory) -> dict[str, Any] | None:
    forecast = host_forecast(history.machine)
    if not history.findings or history.machine.lost or forecast.room_bytes is None:
        return None
    slow, fast = history.range_of_pace()
    filling = [f.seconds_until_full or 0 for f in history.findings]
    left = forecast.seconds_left
    horizon = 1.1 * (left / slow if left else max(filling) / slow) or 60
    # Dense at first, so that the near future is smooth too.
    ahead = horizon * np.linspace(0, 1, _FORECAST_POINTS)[1:] ** 3
    summary = sentences.time_left(forecast, with_host=False) or "It fits."
    if left:
        soonest, latest = format_duration(left / fast), format_duration(left / slow)
        summary += f" Allowing for its changes of pace: {soonest} to {latest}."
    paths = {
        name: _whole(history.held[-1] + history.growth_after(ahead * pace))
        for name, pace in (("low", slow), ("likely", 1), ("high", fast))
    }
    return {"times": (history.times[-1] + ahead).round(2).tolist(), "summary": summary, **paths}


def chart_of(history: MachineHistory) -> dict[str, Any]:
    forecast = host_forecast(history.machine)
    # Other programs take their share of a machine, so the job meets the limit sooner.
    room = min(forecast.held_bytes + (forecast.room_bytes or 0), forecast.limit_bytes or 0)
    return {
        "name": plain(history.machine.name),
        "times": history.times.round(2).tolist(),
        "summedRss": _whole(history.summed_rss),
        "limit": room,
        "process": _stack(_by_class(history.by_program), history.held, "other processes"),
        "holder": _stack(history.by_holder, history.held, "all else"),
        "forecast": _forecast(history),
    }


def _pruned(node: dict[str, Any], least: float) -> dict[str, Any]:
    children = sorted(node["children"].values(), key=lambda child: -child["bytes"])
    return {**node, "children": [_pruned(c, least) for c in children if c["bytes"] >= least]}


def flame_of(grown: list[Grown]) -> dict[str, Any]:
    root: dict[str, Any] = {"name": "all growth", "text": "", "bytes": 0, "children": {}}
    for site in grown:
        steps = [(_without_index(site.process), "")]
        steps += [
            (f"{line.function} {sentences.place(line)}", line.text) for line in site.stack[::-1]
        ]
        steps += [(site.library, "native code")] if site.library else []
        node = root
        node["bytes"] += site.gained
        for name, text in steps:
            fresh = {"name": plain(name), "text": plain(text), "bytes": 0, "children": {}}
            node = node["children"].setdefault((name, text), fresh)
            node["bytes"] += site.gained
    return _pruned(root, _NARROWEST_FLAME * root["bytes"])
