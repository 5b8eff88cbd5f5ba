"""The jobs whose pages are tested: stored recordings, some of them altered."""

import functools
from dataclasses import replace as replace_fields

import lengths
import msgspec
import stored
from msgspec.structs import replace

from stanch.diagnose.chart_data import chart_data_of
from stanch.recording import events
from stanch.recording.recording import Recording
from stanch.report.html import html
from stanch.units import MB, parse_duration

MARKUP = '</script><b id="bad">\x1b[2J<img src=x onerror=alert(1)>'
LONG = "observations_of_the_left_wrist_camera_before_normalisation" * 2


def with_limit(name, size):
    """Return a stored recording as if it had been made with `--limit` of this size."""
    [part] = stored.parts_of(name)
    readings = [
        replace(r, limit=events.Limit(size, size - r.held, "--limit")) for r in part.readings
    ]
    return [replace_fields(part, readings=readings)]


def renamed(name, old_to_new):
    """Return a stored recording with these words replaced in every name, path and source line."""

    def changed(value):
        if isinstance(value, dict):
            return {key: changed(inner) for key, inner in value.items()}
        if isinstance(value, list | tuple):
            return list(map(changed, value))
        for old, new in old_to_new.items() if isinstance(value, str) else ():
            value = value.replace(old, new)
        return value

    [part] = stored.parts_of(name)
    plain = changed(msgspec.to_builtins(list(part.events())))
    start, *rest = msgspec.convert(plain, list[events.Event])
    recording = Recording(start)
    for event in rest:
        recording.add(event)
    return [recording]


def side_by_side(**names_by_host):
    """Return stored recordings as if they had started together on the given hosts."""
    return [
        replace_fields(part, start=replace(part.start, host=host, unix_time=0))
        for host, names in names_by_host.items()
        for name in names
        for part in stored.parts_of(name)
    ]


ALTERED = {
    "too_large": lambda: with_limit("arcade_q_learning", 600 * MB),
    "spike_too_large": lambda: with_limit("checkpoint_peak", 500 * MB),
    "machines": lambda: side_by_side(
        alpha=["token_pretraining"], beta=["driving_vector_env"], gamma=["arcade_q_learning"]
    ),
    "thirty_holders": lambda: side_by_side(alpha=["every_holder", "every_ceiling"]),
    "long_names": lambda: renamed(
        "driving_vector_env", {"footage": LONG, "train.py": f"{LONG[:60]}.py"}
    ),
    "markup": lambda: renamed("driving_vector_env", {"footage": MARKUP, "multiprocessing": MARKUP}),
    "week": lambda: lengths.at_length(stored.parts_of("behind_both"), parse_duration("7d")),
    "no_readings": lambda: [stored.parts_of("token_pretraining")[0].until(0)],
}


def parts_of(job):
    return ALTERED[job]() if job in ALTERED else stored.parts_of(job)


@functools.cache
def page_of(job):
    return html(chart_data_of(parts_of(job)))
