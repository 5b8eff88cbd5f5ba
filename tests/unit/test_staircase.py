import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from test_trend import clock, seeds

from stanch.diagnose.staircase import find_staircase
from stanch.units import MB

epochs = st.floats(16, 140)
sizes = st.floats(8 * MB, 4000 * MB)


def first_call(times, values):
    found = (find_staircase(times[:end], values[:end]) for end in range(10, len(times), 8))
    return next((staircase for staircase in found if staircase and staircase.trend), None)


@given(seeds, epochs, sizes)
def test_a_copy_kept_each_epoch_is_called_after_the_third(seed, epoch, size):
    times = clock(seed, 4.5 * epoch)
    while_saving = (times % epoch < 1) * size
    staircase = first_call(times, times // epoch * size + while_saving)
    assert len(staircase.jumps) == 3
    assert staircase.now < 3 * epoch + 10
    assert staircase.size == pytest.approx(size)
    assert staircase.trend.rate == pytest.approx(size / epoch, rel=0.1)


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


def test_steps_that_have_ended_are_forgotten():
    times = clock(0, 150)
    values = np.minimum(times // 20, 4) * 32 * MB
    assert find_staircase(times[times < 95], values[times < 95]).trend
    assert find_staircase(times, values) is None
