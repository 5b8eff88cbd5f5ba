"""Grows one container behind each kind of reference. None of them has a limit."""

import asyncio
import functools
import io
import itertools
import os
import queue
import threading
import time


def item():
    return os.urandom(5000)


history = []
by_name = {"loss": []}


class Slotted:
    __slots__ = ("rows",)

    def __init__(self):
        self.rows = []


class Link:
    def __init__(self, before):
        self.before = before
        self.data = item()


class Registry:
    seen = {}  # noqa: RUF012


class Unenforced:
    def __init__(self):
        self.capacity = 100_000
        self.items = []

    def trim(self):
        del self.items[: -self.capacity]


def with_default(cache=[]):  # noqa: B006
    cache.append(item())


def make_closure():
    captured = []
    return lambda: captured.append(item())


def generator():
    kept = []
    while True:
        kept.append(item())
        yield


async def coroutine():
    awaited = []
    while True:
        awaited.append(item())
        await asyncio.sleep(0)


@functools.lru_cache(maxsize=None)
def cached(key):
    return item()


def fail():
    scan = item()
    raise ValueError(len(scan))


def side_thread():
    in_thread = []
    while True:
        in_thread.append(item())
        time.sleep(0.02)


def main():
    slotted, closure, running, task = Slotted(), make_closure(), generator(), coroutine()
    repeating = itertools.cycle(iter(item, None))
    backlog, errors, head, unenforced = queue.Queue(), [], None, Unenforced()
    transcripts = []
    threading.Thread(target=side_thread, daemon=True).start()
    for step in itertools.count():
        history.append(item())
        by_name["loss"].append(item())
        slotted.rows.append(item())
        Registry.seen[step] = item()
        unenforced.items.append(item())
        backlog.put(item())
        head = Link(head)
        transcripts.append(io.StringIO())
        transcripts[-1].write(item().hex()[:5000])
        with_default(), closure(), next(running), task.send(None), next(repeating), cached(step)
        try:
            fail()
        except ValueError as error:
            errors.append(error)
        time.sleep(0.02)


main()
