"""The flame graphs of the growth and of the peak. Each holder is a top frame in its own tone."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from stanch.diagnose import stacks
from stanch.diagnose.chart_data import ChartData, label_of
from stanch.diagnose.measure.natives import telling
from stanch.diagnose.model import HOST_POOL, Diagnosis
from stanch.diagnose.stacks import Stack
from stanch.report import extremes, sentences
from stanch.report.html.bands import calm_tone, spike_tone
from stanch.report.html.shapes import Shape
from stanch.report.stderr import plain
from stanch.report.tones import GRAVEST_FIRST, Tone, tone_of, word_for
from stanch.units import format_duration, format_rate, format_size

_MOST_FLAMES = 4
_NARROWEST = 0.01  # A frame narrower than this share of its parent is not drawn.


@dataclass
class _Frame:
    name: str
    tone: Tone
    code: str = ""
    keeps: bool = False
    amount: float = 0
    children: dict[str, "_Frame"] = field(default_factory=dict)

    def shape(self, spell: Callable[[float], str]) -> Shape:
        """Return the frame as plain values, without its narrow children. A leak always stays."""
        least = _NARROWEST * self.amount
        shown = [c for c in self.children.values() if c.amount > least or c.tone != self.tone]
        shown.sort(key=lambda child: (GRAVEST_FIRST.index(child.tone), -child.amount))
        return {
            "name": plain(self.name),
            "tone": self.tone,
            "code": plain(self.code),
            "keeps": self.keeps,
            "amount": float(self.amount),
            "size": spell(self.amount),
            "children": [child.shape(spell) for child in shown],
        }


def _trunk(stack: Stack, diagnosis: Diagnosis) -> _Frame:
    if stack.finding:
        tone = tone_of(stack.finding, diagnosis)
        word = "levels off" if tone == "bounded" else word_for(tone)
        return _Frame(f"{word}: {label_of(stack.finding)}", tone)
    if stack.is_spike:
        tone, name = spike_tone(diagnosis)
        return _Frame(name, tone)
    return _Frame("all else" if stack.lines else "outside your code", calm_tone(diagnosis))


def _tree(name: str, found: Iterable[Stack], diagnosis: Diagnosis) -> _Frame:
    root = _Frame(name, "plain")
    for stack in (each for each in found if each.amount > 0):
        trunk = _trunk(stack, diagnosis)
        path = [
            _Frame(sentences.place(line), trunk.tone, line.text, line.role == "keeps")
            for line in stack.lines
        ]
        path += [
            _Frame(each.function, trunk.tone, each.library) for each in telling(stack.native)[::-1]
        ]
        frame = root
        frame.amount += stack.amount
        for step in (trunk, *path):
            frame = frame.children.setdefault(f"{step.name} {step.code}", step)
            frame.amount += stack.amount
    return root


def _flame(key: str, title: str, root: _Frame, spell: Callable[[float], str]) -> list[Shape]:
    shape = root.shape(spell)
    has_lines = root.amount > 0 and any(trunk["children"] for trunk in shape["children"])
    return [{"id": key, "title": title, "root": shape}] if has_lines else []


def _of_pool(chart_data: ChartData, where: str) -> list[Shape]:
    diagnosis = chart_data.diagnosis
    parts = [part for machine in chart_data.machines for part in machine.parts]
    growing = (stack for part in parts for stack in stacks.growing(part))
    growth = _flame(
        "growth", f"What grows{where}", _tree("all growth", growing, diagnosis), format_rate
    )
    highest = max(parts, key=lambda part: part.at_peak.held if part.at_peak else 0, default=None)
    if highest is None or diagnosis.peak is None:
        return growth
    event = "when it died" if extremes.died_at_the_peak(diagnosis) else "at the peak"
    title = f"What it held{where} {event}, at {format_duration(diagnosis.peak.seconds)}"
    title += f" on {highest.recording.start.host}" if chart_data.machines[1:] else ""
    root = _tree("held", stacks.at_peak(highest), diagnosis)
    peak = _flame("peak", plain(title), root, format_size)
    return peak + growth if diagnosis.death else growth + peak


def flames_of(chart_data: ChartData) -> list[Shape]:
    """Return the flame graphs of the report's first pool, and the growth in the other pools."""
    flames: list[Shape] = []
    for index, (pool, own) in enumerate(chart_data.by_pool().items()):
        where = (
            "" if not chart_data.pools else " on the host" if pool == HOST_POOL else f" on {pool}"
        )
        found = _of_pool(own, plain(where)) if not index or own.diagnosis.findings else []
        if not index:
            flames += found
        elif len(flames) < _MOST_FLAMES:
            flames += [each | {"id": f"growth{index}"} for each in found if each["id"] == "growth"]
    return flames
