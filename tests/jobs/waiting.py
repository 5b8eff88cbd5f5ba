"""A leak and a capped list, in frames that are always switched out when objects are made."""

import asyncio
import itertools
import os
import sys
import time


def work():
    time.sleep(0.02)
    return [[number] for number in range(3000)] and os.urandom(30_000), os.urandom(10_000)


def in_greenlets():
    from greenlet import getcurrent, greenlet

    def logger():
        log = []
        while True:
            log.append(getcurrent().parent.switch())

    def serve():
        sink = greenlet(logger)
        sink.switch()
        while True:
            entry, sample = work()
            sink.switch(entry)
            getcurrent().parent.switch(sample)

    server, window = greenlet(serve), []
    while True:
        window.append(server.switch())
        if len(window) > 50_000:
            window.pop(0)


async def in_coroutines():
    async def logger():
        log = []
        while True:
            log.append(await entries.get())

    async def sampler():
        window = []
        while True:
            window.append(await samples.get())
            if len(window) > 50_000:
                window.pop(0)

    entries, samples = asyncio.Queue(), asyncio.Queue()
    tasks = [asyncio.ensure_future(each()) for each in (logger, sampler)]
    for _ in itertools.repeat(tasks):
        entry, sample = work()
        await entries.put(entry)
        await samples.put(sample)
        await asyncio.sleep(0)


in_greenlets() if sys.argv[1] == "greenlets" else asyncio.run(in_coroutines())
