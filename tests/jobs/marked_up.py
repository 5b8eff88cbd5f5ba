"""A leak beside a buffer, with markup and a terminal escape wherever a user's text can go."""

import collections
import os
import sys
import time


def ticks():
    step = 0
    while True:
        yield
        step += 1


def train():
    kept, replay = [], collections.deque(maxlen=20_000)
    for _ in ticks():
        kept.append(os.urandom(20_000))  # </script><b id="bad">`|[red]ESCAPE HOME/data
        replay.append(os.urandom(10_000))
        if sys.argv[1] == "fixed":
            kept.clear()
        time.sleep(0.02)


train()
