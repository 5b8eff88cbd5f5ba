"""The chart of one pool's held memory."""

from collections.abc import Iterator

from stanch.diagnose.chart_data import MachineChart
from stanch.diagnose.layers import layers_of
from stanch.diagnose.model import Diagnosis
from stanch.diagnose.pools import host_forecast
from stanch.report import extremes, sentences
from stanch.report.html import shapes
from stanch.report.html.bands import stacked
from stanch.report.html.forecast import forecast_of
from stanch.report.html.shapes import Shape
from stanch.report.stderr import plain
from stanch.units import format_duration, format_size

_SECONDS_TO_EXIT = 1  # If the exit comes this long after the refusal, the mark says "refused".
_ON_THE_HOST, _ON_A_DEVICE = "summed RSS, as top shows it", "with its cache, as nvidia-smi shows it"


def _marks(chart_data: MachineChart, diagnosis: Diagnosis) -> Iterator[Shape]:
    death, peak, host = diagnosis.death, diagnosis.peak, chart_data.machine.name
    if death and death.process.host == host:
        moments = [part.at_death.time + part.offset for part in chart_data.parts if part.at_death]
        when = min([death.seconds, *moments])
        word = "died" if death.seconds - when < _SECONDS_TO_EXIT else "refused"
        label = f"{word} at {format_duration(when)}, holding {format_size(death.held_bytes)}"
        yield shapes.mark(label, "died", when, death.held_bytes)
    is_here = peak and peak.process and peak.process.host == host
    if peak and is_here and not extremes.died_at_the_peak(diagnosis):
        label = f"peak {format_size(peak.held_bytes)}" + (
            ", of one run" if chart_data.parts[1:] else ""
        )
        yield shapes.mark(label, "plain", peak.seconds, peak.held_bytes)


def _limit(chart_data: MachineChart, diagnosis: Diagnosis) -> Shape | None:
    death = diagnosis.death
    is_killed_here = (
        death
        and death.cause.endswith("out_of_memory")
        and death.process.host == chart_data.machine.name
    )
    if death and is_killed_here and death.limit_bytes:
        name = sentences.named_limit(death.limit_source, death.limit_bytes)
        return shapes.level(name, "plain", death.limit_bytes)
    return shapes.limit_level(host_forecast(chart_data.machine))


def chart_of(name: str, chart_data: MachineChart, diagnosis: Diagnosis) -> Shape:
    layers = layers_of(chart_data.parts)
    by_holder = stacked(layers.by_holder, layers.held, diagnosis)
    by_process = stacked(layers.by_process, layers.held, diagnosis)
    return {
        "name": plain(name),
        "beside": _ON_A_DEVICE if chart_data.parts[0].recording.device else _ON_THE_HOST,
        "times": layers.times.round(3).tolist(),
        "summedRss": shapes.whole(layers.summed_rss),
        "holder": list(map(shapes.band, by_holder)),
        "process": list(map(shapes.band, by_process)),
        "limit": _limit(chart_data, diagnosis),
        "marks": list(_marks(chart_data, diagnosis)),
        "forecast": forecast_of(chart_data, layers.times, by_holder, diagnosis),
    }
