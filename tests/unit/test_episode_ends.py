"""A flag named `done` ends an episode. A counter of work that is done does not."""

import ast

import pytest

from stanch.probe.limits.conditions import ends_episode


@pytest.mark.parametrize(
    "test",
    [
        "not done",
        "terminated or truncated",
        "done > 0.5",
        "len(done_ids) > 0",
        "sum(dones) < agents",
        "not done and steps_done < total",
    ],
)
def test_a_flag_ends_an_episode(test):
    assert ends_episode(ast.parse(test, mode="eval").body)


@pytest.mark.parametrize(
    "test",
    ["len(done) < steps and not told", "self.steps_done <= 10_000", "steps_done % 100 == 0"],
)
def test_a_counter_does_not(test):
    assert not ends_episode(ast.parse(test, mode="eval").body)
