"""Which keys show a table to be one that fills."""

import functools
import random
import uuid

import pytest

from stanch.probe.limits.key_sets import are_of_a_limited_set, keys_of, size_of_data_set

COUNT = 1000


@pytest.mark.parametrize(
    ("key", "is_limited"),
    [
        pytest.param(lambda step, pick: pick(50_000), True, id="an index"),
        pytest.param(lambda step, pick: (pick(30), pick(30), pick(30)), True, id="a cell"),
        pytest.param(
            lambda step, pick: "".join("xo."[pick(3)] for _ in range(9)), True, id="board"
        ),
        pytest.param(lambda step, pick: step, False, id="the step"),
        pytest.param(lambda step, pick: (step % 8, step // 8), False, id="worker and step"),
        pytest.param(lambda step, pick: f"episode_{step:07}", False, id="a numbered name"),
        pytest.param(lambda step, pick: 2**45 + pick(50_000), False, id="an address"),
        pytest.param(lambda step, pick: pick(2**32), False, id="a seed"),
        pytest.param(lambda step, pick: pick(10**9) / 7, False, id="a float"),
        pytest.param(lambda step, pick: uuid.UUID(int=pick(2**128)).hex, False, id="an id"),
        pytest.param(lambda step, pick: object(), False, id="an object"),
    ],
)
def test_keys_are_of_a_limited_set_if_their_parts_recur(key, is_limited):
    pick = random.Random(0).randrange
    table = dict.fromkeys(key(step, pick) for step in range(COUNT))
    assert are_of_a_limited_set(keys_of(table), len(table)) == is_limited


def test_the_keys_of_a_functions_cache_are_read():
    cached = functools.cache(lambda index: index)
    for index in random.Random(0).sample(range(20_000), COUNT):
        cached(index)
    assert are_of_a_limited_set(keys_of(cached), COUNT)


class Files:
    def __init__(self):
        self.paths = [f"{number}.png" for number in range(COUNT)]

    def __len__(self):
        return COUNT


@pytest.mark.parametrize(
    ("keys", "size"),
    [([0, 7], COUNT), (["3.png", "1.png"], COUNT), ([0, COUNT], None), (["a.png"], None)],
)
def test_a_data_set_limits_a_cache_of_its_own_items(keys, size):
    assert size_of_data_set(keys, Files()) == size
