"""Turns layers into the few bands of a stacked chart, each with a tone and a label."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from stanch.diagnose.fit.envelope import Series
from stanch.diagnose.layers import Layer
from stanch.diagnose.model import Diagnosis, Finding
from stanch.report.tones import GRAVEST_FIRST, Tone, tone_of, word_for
from stanch.units import format_rate, format_size

_MOST_OF_A_TONE = 5
_THINNEST = 0.002  # A calm band thinner than this share of the highest total is not drawn.
_PLURALS: dict[Tone, str] = {"leak": "leaks", "too_large": "buffers", "bounded": "buffers"}


class Band(NamedTuple):
    name: str
    tone: Tone
    note: str
    values: Series


def note_on(tone: Tone, findings: list[Finding]) -> str:
    findings = [finding for finding in findings if finding.verdict == _gravest(findings).verdict]
    full = format_size(sum(finding.bound_bytes or 0 for finding in findings))
    if tone == "bounded" and all(finding.bound_bytes for finding in findings):
        return f"levels off at {full}"
    if tone == "too_large":
        return f"too large, needs {full}"
    word = "intended" if tone == "bounded" else word_for(tone)
    return f"{word}, {format_rate(sum(f.bytes_per_second for f in findings))}"


def _gravest(findings: list[Finding]) -> Finding:
    return min(findings, key=lambda finding: GRAVEST_FIRST.index(finding.verdict))


def spike_tone(diagnosis: Diagnosis) -> tuple[Tone, str]:
    return ("died", "rose before the death") if diagnosis.death else ("spike", "spike")


def calm_tone(diagnosis: Diagnosis) -> Tone:
    """Return the tone for memory that belongs to no finding."""
    is_well = diagnosis.verdict == "steady" and diagnosis.forecast.fits is not False
    return "steady" if is_well else "plain"


def _tone(layer: Layer, diagnosis: Diagnosis) -> Tone:
    if layer.findings:
        return tone_of(_gravest(layer.findings), diagnosis)
    return spike_tone(diagnosis)[0] if layer.is_spike else calm_tone(diagnosis)


def _band(name: str, tone: Tone, layers: list[Layer], diagnosis: Diagnosis) -> Band:
    if findings := [finding for layer in layers for finding in layer.findings]:
        note = note_on(tone, findings)
    else:
        note = spike_tone(diagnosis)[1] if layers[0].is_spike else "steady" * (tone == "steady")
    name += " (drawn from its rate)" * any(layer.is_estimate for layer in layers)
    return Band(name, tone, note, np.sum([layer.values for layer in layers], axis=0))


def _class_of(layer: Layer) -> str:
    return re.sub(r"\[\d+\]$", "[*]", layer.name) if layer.process else layer.name


def _name(alike: list[Layer]) -> str:
    first, process = alike[0], alike[0].process
    if process is None:
        return first.name
    if pids := len({layer.process.pid for layer in alike if layer.process} - {process.pid}):
        return f"{_class_of(first)}, {pids + 1} processes"
    rank = "" if process.rank is None else f"rank {process.rank}, "
    return f"{first.name} ({rank}pid {process.pid})"


def _bands_of(tone: Tone, layers: list[Layer], diagnosis: Diagnosis) -> Iterable[Band]:
    classes: dict[tuple[str, bool], list[Layer]] = {}
    for layer in layers:  # Forked workers have the same name as the main process.
        is_main = bool(layer.process and layer.process.main)
        classes.setdefault((_class_of(layer), is_main), []).append(layer)
    groups = sorted(classes.values(), key=lambda alike: -sum(each.values.mean() for each in alike))
    cut = len(groups) if len(groups) <= _MOST_OF_A_TONE else _MOST_OF_A_TONE - 1
    if others := [layer for alike in groups[cut:] for layer in alike]:
        noun = "processes" if any(each.process for each in others) else _PLURALS.get(tone, "others")
        count = len(others) if noun == "processes" else len(groups[cut:])
        yield _band(f"{count} more {noun}", tone, others, diagnosis)
    yield from (_band(_name(alike), tone, alike, diagnosis) for alike in reversed(groups[:cut]))


def stacked(layers: list[Layer], total: Series, diagnosis: Diagnosis) -> list[Band]:
    """Return bands that add up to the total, from the bottom up, with the worst news on top."""
    least = _THINNEST * total.max()
    by_tone: dict[Tone, list[Layer]] = {}
    for layer in layers:
        by_tone.setdefault(_tone(layer, diagnosis), []).append(layer)
    bands = [
        band
        for tone in reversed(GRAVEST_FIRST)
        for band in _bands_of(tone, by_tone.get(tone, []), diagnosis)
        if tone not in ("plain", "steady") or band.values.max() > least
    ]
    summed = sum((band.values for band in bands), np.zeros(len(total)))
    # Sampled sizes can add up to more than is held.
    scale = np.minimum(1, total / np.maximum(1, summed))
    bands = [band._replace(values=band.values * scale) for band in bands]
    left, calm = np.maximum(0, total - summed), calm_tone(diagnosis)
    rest = Band("all else" if bands else "all it holds", calm, "steady" * (calm == "steady"), left)
    return [rest, *bands] if left.max() > least or not bands else bands
