"""200 healthy runs of the pytest plugin, none of which may fail: `make flakes`."""

import collections
import functools
import io
import itertools
import json
import logging
import os
import pickle
import random
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import gymnasium
import numpy as np
import pytest

ROUNDS = 10


def cart_pole():
    env = gymnasium.make("CartPole-v1")
    env.reset(seed=0)
    return lambda: any(env.step(env.action_space.sample())[2:4]) and env.reset()


def capped_deque(size):
    replay = collections.deque(maxlen=size)
    return lambda: replay.append(np.ones(500))


def ring_array():
    frames, cursor = np.zeros((5000, 1000)), itertools.count()
    return lambda: frames[next(cursor) % len(frames)].fill(1)


def cache():
    lookup = functools.lru_cache(maxsize=512)(os.urandom)
    return lambda: lookup(random.randrange(2000))


def rollouts():
    steps = []
    return lambda: steps.clear() if len(steps) >= 300 else steps.append(np.ones(200))


def cycles():
    node = {"payload": os.urandom(200)}
    node["self"] = node


def short_thread():
    thread = threading.Thread(target=time.sleep, args=(0,))
    thread.start()
    thread.join()


def pool_task():
    pool = ThreadPoolExecutor(4)
    return lambda: pool.submit(sum, range(100)).result()


def scratch_file():
    with tempfile.TemporaryFile() as file:
        file.write(b"x" * 1000)


STEPS = {
    "nothing": lambda: int,
    "sleep": lambda: lambda: time.sleep(0.01),
    "cart_pole": cart_pole,
    "small_deque": lambda: capped_deque(100),
    "deque_still_filling": lambda: capped_deque(10**6),
    "ring_array": ring_array,
    "cache": cache,
    "rollouts": rollouts,
    "cycles": lambda: cycles,
    "short_thread": lambda: short_thread,
    "pool_task": pool_task,
    "scratch_file": lambda: scratch_file,
    "subprocess": lambda: lambda: subprocess.run("true", check=True),
    "matmul": lambda: lambda: np.ones((64, 64)) @ np.ones((64, 64)),
    "large_temporary": lambda: lambda: np.ones(2_000_000).sum(),
    "varying_sizes": lambda: lambda: np.ones(random.randrange(1, 100_000)).cumsum(),
    "json": lambda: lambda: json.loads(json.dumps({str(random.random()): list(range(50))})),
    "pickle": lambda: lambda: pickle.load(io.BytesIO(pickle.dumps(np.ones(1000)))),
    "quiet_log": lambda: lambda: logging.getLogger("train").debug("step"),
    "compile": lambda: lambda: eval(f"{random.random()} + 1"),
}


@pytest.mark.parametrize("name", STEPS)
@pytest.mark.parametrize("round", range(ROUNDS))
def test_a_healthy_step_passes(assert_no_leak, name, round):
    assert_no_leak(STEPS[name]())
