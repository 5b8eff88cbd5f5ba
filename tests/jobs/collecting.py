"""Loops that end, each in a thread. All but the last two use what they collect."""

import os
import threading
import time


def read(name):
    time.sleep(0.02)
    return os.urandom(20_000)


NAMES = [f"clip {n}" for n in range(10_000)]


def by_name():
    images = []
    for _, name in enumerate(sorted(NAMES)):
        images.append(read(name))
    return images


def by_number():
    rows = {}
    for row in range(15_000):
        rows[row] = read(row)
    print(max(rows))


def at_once():
    return [read(name) for name in NAMES[:8000]]


def never_read():
    forgotten = []
    for name in NAMES:
        forgotten.append(read(name))
    print(len(forgotten))


def for_days():
    history = []
    for step in range(10**8):
        history.append(read(step))
    return history


for work in (by_name, by_number, at_once, never_read, for_days):
    threading.Thread(target=work).start()
