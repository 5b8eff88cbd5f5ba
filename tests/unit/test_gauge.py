"""How much growth a trial is said to leave, given what its gauges read."""

from types import SimpleNamespace

import pytest

from stanch.treat.model import Figures
from stanch.treat.trials.gauge import Baseline, Slope

LEAK = 1000.0


@pytest.mark.parametrize(
    ("held", "left"),
    [
        (Slope(rate=500, doubt=50), 500),
        (Slope(rate=500, doubt=150), 500),  # Trapped heap memory comes in uneven steps.
        (Slope(rate=200, doubt=400), 0),  # This is a saw-tooth.
    ],
)
def test_held_memory_that_surely_rises_counts_though_the_leaks_lines_are_level(held, left):
    baseline = Baseline(Figures(LEAK, False, 1, LEAK), 0, 60, 60, 1, samples_see_it=True)
    readings = SimpleNamespace(
        pace=lambda counter: 1,
        held=lambda: held,
        sampled=lambda: Slope(rate=0, doubt=1),
        found=0,
        diagnosis=SimpleNamespace(verdict="steady", floor_bytes_per_second=10),
    )
    assert baseline.read(readings, share_left=0.1).bytes_per_iteration == left
