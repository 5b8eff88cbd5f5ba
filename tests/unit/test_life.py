import math
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stanch.diagnose.fit.life import fit, growing
from stanch.diagnose.forecast import seconds_to_fill
from stanch.diagnose.thresholds.growth import BY_THE_EPOCH, OF_A_LEAK
from stanch.units import MB

seeds = st.integers(0, 2**32 - 1)
rates = st.floats(2, 2000).map(lambda per_minute: per_minute * MB / 60)
heights = st.floats(1 * MB, 4000 * MB)


def clock(seed, seconds):
    times = np.cumsum(np.random.default_rng(seed).uniform(0.35, 0.65, int(seconds * 2.2)))
    return times[times <= seconds]


def alarms(times, values):
    """Return the moments at which a live diagnosis would see lasting growth."""
    lives = [growing(times[:end], values[:end], OF_A_LEAK) for end in range(10, len(times), 4)]
    return [life.end for life in lives if life and not life.is_dying_away]


@given(seeds, rates, heights)
def test_a_line_after_warm_up_is_found_with_its_rate(seed, rate, warm_up):
    times = clock(seed, 60)
    life = fit(times, rate * times + warm_up * np.minimum(1, times / 8), OF_A_LEAK)
    assert not life.is_dying_away
    assert life.rate == pytest.approx(rate, rel=0.3)


@given(seeds, rates, st.floats(1, 9))
def test_a_staircase_is_found(seed, rate, tread):
    times = clock(seed, 60)
    life = fit(times, times // tread * tread * rate, OF_A_LEAK)
    assert life.rate == pytest.approx(rate, rel=0.35)


@given(seeds, rates, st.floats(2, 7))
def test_a_leak_is_found_behind_a_saw_tooth(seed, rate, period):
    times = clock(seed, 60)
    life = fit(times, rate * times + 5 * rate * (times % period), OF_A_LEAK)
    assert life.rate == pytest.approx(rate, rel=0.35)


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
    life = fit(times, 500 * MB + rate * np.maximum(0, times - 3600), OF_A_LEAK)
    assert life.rate == pytest.approx(rate, rel=0.3)


def test_a_loop_that_slows_as_it_leaks_is_still_growing():
    times = clock(0, 600)
    assert not fit(times, 50 * MB * np.sqrt(times), OF_A_LEAK).is_dying_away


def test_a_long_cycle_is_not_reported_again():
    times = clock(0, 700)
    assert max(alarms(times, MB * (times % 200))) < 210


epochs = st.floats(16, 140)
sizes = st.floats(8 * MB, 4000 * MB)


def first_call(times, values):
    lives = (
        (fit(times[:end], values[:end], BY_THE_EPOCH), end) for end in range(10, len(times), 8)
    )
    return next(((life, times[end]) for life, end in lives if life and life.cycle_seconds), None)


@given(seeds, epochs, sizes)
def test_a_copy_kept_each_epoch_is_called_after_the_third(seed, epoch, size):
    times = clock(seed, 4.5 * epoch)
    while_saving = (times % epoch < 1) * size
    life, now = first_call(times, times // epoch * size + while_saving)
    assert 3 * epoch <= now < 3 * epoch + 10
    assert life.rate * life.cycle_seconds == pytest.approx(size, rel=0.1)
    assert life.rate == pytest.approx(size / epoch, rel=0.1)


@pytest.mark.parametrize(
    "shape",
    [
        pytest.param(lambda at: np.minimum(at // 1, 2), id="a model and its target"),
        pytest.param(lambda at: (at > 1) * (1 + (at % 1 < 0.05)), id="the latest copy only"),
        pytest.param(lambda at: 2 ** (at // 1), id="a table that doubles"),
        pytest.param(lambda at: at % 1, id="a list that each epoch empties"),
        pytest.param(lambda at: 1.0 * (at > 0.5) + (at > 1) + (at > 4), id="stages of a start"),
    ],
)
@given(seed=seeds, epoch=epochs, size=sizes)
def test_other_shapes_are_never_called(shape, seed, epoch, size):
    times = clock(seed, 6 * epoch)
    assert first_call(times, size * shape(times / epoch)) is None


def test_steps_that_have_ended_are_known_to_have():
    times = clock(0, 150)
    values = np.minimum(times // 20, 4) * 32 * MB
    assert growing(times[times < 95], values[times < 95], BY_THE_EPOCH)
    assert fit(times, values, BY_THE_EPOCH).has_stopped


@given(seeds, rates, st.floats(20, 3000))
def test_a_quiet_tail_changes_no_rate(seed, rate, tail):
    times = clock(seed, 60 + tail)
    life = fit(times, rate * np.minimum(times, 60), OF_A_LEAK)
    assert life.has_stopped and life.rate == pytest.approx(rate, rel=0.05)


@given(seeds, rates, st.floats(0.1, 0.6), st.floats(20, 200))
def test_the_rate_of_bursts_is_over_whole_cycles(seed, rate, share, cycle):
    times = clock(seed, 8.5 * cycle)
    at_work = times // cycle * cycle + np.minimum(times % cycle / share, cycle)
    assert growing(times, rate * at_work, OF_A_LEAK).rate == pytest.approx(rate, rel=0.15)


@given(seeds, rates)
def test_a_slow_leak_is_found_after_a_load_a_hundred_times_as_fast(seed, rate):
    times = clock(seed, 400)
    life = growing(times, rate * (times + 100 * np.minimum(times, 300)), OF_A_LEAK)
    assert life.rate == pytest.approx(rate, rel=0.2)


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
