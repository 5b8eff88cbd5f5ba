import math
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stanch.diagnose.forecast import seconds_to_fill
from stanch.diagnose.fit.envelope import find_trend
from stanch.units import MB

seeds = st.integers(0, 2**32 - 1)
rates = st.floats(2, 2000).map(lambda per_minute: per_minute * MB / 60)
heights = st.floats(1 * MB, 4000 * MB)


def clock(seed, seconds):
    times = np.cumsum(np.random.default_rng(seed).uniform(0.35, 0.65, int(seconds * 2.2)))
    return times[times <= seconds]


def alarms(times, values):
    """Return the moments at which a live diagnosis would see lasting growth."""
    trends = [find_trend(times[:end], values[:end]) for end in range(10, len(times), 4)]
    return [trend.end for trend in trends if trend and not trend.is_dying_away]


@given(seeds, rates, heights)
def test_a_line_after_warm_up_is_found_with_its_rate(seed, rate, warm_up):
    times = clock(seed, 60)
    trend = find_trend(times, rate * times + warm_up * np.minimum(1, times / 8))
    assert not trend.is_dying_away
    assert trend.rate == pytest.approx(rate, rel=0.3)


@given(seeds, rates, st.floats(1, 9))
def test_a_staircase_is_found(seed, rate, tread):
    times = clock(seed, 60)
    trend = find_trend(times, times // tread * tread * rate)
    assert trend.rate == pytest.approx(rate, rel=0.35)


@given(seeds, rates, st.floats(2, 7))
def test_a_leak_is_found_behind_a_saw_tooth(seed, rate, period):
    times = clock(seed, 60)
    trend = find_trend(times, rate * times + 5 * rate * (times % period))
    assert trend.rate == pytest.approx(rate, rel=0.35)


@given(seeds, heights, st.floats(0.5, 22))
def test_a_saw_tooth_never_raises_an_alarm(seed, height, period):
    times = clock(seed, 120)
    assert not alarms(times, height * (times / period % 1))


@given(seeds, heights, st.floats(1, 80), st.floats(0.1, 15))
def test_one_step_or_ramp_never_raises_an_alarm(seed, height, start, length):
    times = clock(seed, 100)
    assert not alarms(times, height * np.clip((times - start) / length, 0, 1))


@given(seeds, heights, st.floats(2, 60))
def test_growth_that_dies_away_never_raises_an_alarm(seed, height, time_constant):
    times = clock(seed, 150)
    assert not alarms(times, height * -np.expm1(-times / time_constant))


@given(seeds, rates)
def test_a_leak_that_starts_after_an_hour_is_found(seed, rate):
    times = clock(seed, 4200)
    trend = find_trend(times, 500 * MB + rate * np.maximum(0, times - 3600))
    assert trend.rate == pytest.approx(rate, rel=0.3)


def test_a_loop_that_slows_as_it_leaks_is_still_growing():
    times = clock(0, 600)
    assert not find_trend(times, 50 * MB * np.sqrt(times)).is_dying_away


def test_a_long_cycle_is_not_reported_again():
    times = clock(0, 700)
    assert max(alarms(times, MB * (times % 200))) < 210


buffers = st.lists(st.tuples(st.floats(1, 100), st.floats(0, 1000)), max_size=4)


@given(st.floats(1, 1e5), st.just(0.0) | st.floats(0.1, 100), buffers)
def test_the_forecast_is_when_the_room_is_used_up(room, endless, filling):
    seconds = seconds_to_fill(room, endless, filling)
    if math.isinf(seconds):
        assert endless == 0
        assert sum(rate * until for rate, until in filling) <= room * (1 + 1e-9)
    else:
        used = endless * seconds + sum(rate * min(until, seconds) for rate, until in filling)
        assert used == pytest.approx(room)


@given(st.floats(0.1, 100), buffers)
def test_more_room_never_means_less_time(endless, filling):
    times = [seconds_to_fill(room, endless, filling) for room in (10, 1e3, 1e5)]
    assert all(earlier < later for earlier, later in pairwise(times))
