"""Loads data in ways that give the result, or the items, no name. Each makes 10,000 clips."""

import os
import threading
import time


def read(name):
    time.sleep(0.02)
    return os.urandom(20_000)


def listing(count):
    return [f"clip {n}" for n in range(count)]


def keyed():
    return {number: read(number) for number in range(10_000)}


def filtered():
    return [read(name) for number, name in enumerate(listing(40_000)) if number % 4 == 0]


def nested():
    return [read(name) for folder in listing(4) for name in listing(2500)]


def mapped():
    return list(map(read, listing(10_000)))


def generated():
    return sorted(read(name) for name in listing(20_000) if name[-1] in "02468")


def listed():
    clips = []
    for name in listing(10_000):
        clips.append(read(name))
    return clips


def episodes():
    while True:
        yield from listing(10_000)


def endless():
    return [read(name) for name in episodes()]


def idling(count):
    """Its list has no name either, and may be as long as a result."""
    for _ in listing(count):
        time.sleep(1000)


for count in (600, 1100, 2000, 3600):
    threading.Thread(target=idling, args=[count]).start()
for work in (keyed, filtered, nested, mapped, generated, listed, endless):
    threading.Thread(target=work).start()
