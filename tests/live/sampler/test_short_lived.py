"""Size classes are sampled coarsely only while the process is level and nothing in them lasts."""

import sys

import numpy as np
import pytest

from stanch.collect.sampler.short_lived import ShortLivedClasses
from stanch.collect.sampler.tables import KIND_OBJECT, SAMPLE, STACK_IMPORT
from stanch.units import MB

ALL = 2**64 - 1


def answers(seconds, size_at, lives=()):
    """Return the short-lived classes at each reading, with two readings a second.

    Each of `lives` has a sample's time of birth, its time of death, and its fields.
    """
    classes, found = ShortLivedClasses(), {}
    for now in np.arange(1, seconds + 0.5, 0.5).tolist():
        live = [(born, fields) for born, dies, fields in lives if born <= now < dies]
        samples = np.zeros(len(live), SAMPLE)
        for sample, (born, fields) in zip(samples, live, strict=True):
            for name, value in {"born_ms": born * 1000, **fields}.items():
                sample[name] = value
        found[now] = classes.update(now, int(100 * MB + size_at(now)), samples)
    return found


def test_what_start_up_and_imports_leave_does_not_count():
    lives = [(1.8, 99, {"size": 100}), (8, 99, {"size": 5000, "flags": STACK_IMPORT})]
    found = answers(20, lambda now: min(now, 3) * 10 * MB, lives)
    assert (found[4], found[5], found[20]) == (0, ALL, ALL)


def test_a_class_is_excluded_for_five_minutes_after_a_sample_lasts():
    lives = [
        (9.9, 10.1, {"size": 300}),
        (9.9, 12, {"size": 5000}),
        (9.9, 12, {"size": 48, "kind": KIND_OBJECT}),
    ]
    found = answers(320, lambda now: 0, lives)
    assert found[10] == found[320] == ALL
    assert found[11] == found[300] == ALL - (1 << 12) - (1 << 32 + 5)


@pytest.mark.parametrize(("mb_a_minute", "by_second"), [(30, 1), (5, 15), (1, 100)])
def test_a_process_that_keeps_growing_is_soon_sampled_finely_for_good(mb_a_minute, by_second):
    found = answers(900, lambda now: now * mb_a_minute * MB / 60)
    assert not any(classes for now, classes in found.items() if now >= by_second)


def test_growth_below_an_earlier_peak_counts():
    found = answers(30, lambda now: 50 * MB if now < 5 else max(0, now - 20) * MB)
    assert (found[20], found[21]) == (ALL, 0)


def test_a_leak_that_begins_late_amid_churn_gets_its_line_and_rate(workspace):
    source = """
        import time
        kept, due = [], time.monotonic() + 15
        while True:
            for size in range(20_000, 20_100):
                b"c" * size
            while time.monotonic() > due:
                due += 0.01
                kept.append(b"k" * (20_000 + len(kept) % 2))
            time.sleep(0.05)
    """
    workspace.start(sys.executable, workspace.write("late.py", source))
    [finding] = workspace.report_when(lambda report: report["verdict"] == "leak")["findings"]
    assert finding["lines"][0]["line"] == workspace.line_of("late.py", "kept.append")
    assert finding["bytes_per_second"] == pytest.approx(2_000_000, rel=0.3)
