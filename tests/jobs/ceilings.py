"""Fills one buffer under each spelling of a limit. Each holds 100 MB when full."""

import functools
import heapq
import itertools
import os
import queue
import time
from collections import OrderedDict, deque

SIZE, CAPACITY = 10_000, 10_000


def item():
    return os.urandom(SIZE)


class Buffers:
    def __init__(self):
        self.capacity, self.budget, self.used = CAPACITY, SIZE * CAPACITY, 0
        self.capped, self.waiting = deque(maxlen=CAPACITY), queue.Queue(CAPACITY)
        self.ring, self.popped, self.sliced, self.deleted, self.best = [], [], [], [], []
        self.flushed, self.by_bytes, self.by_key = [], deque(), {}
        self.recent, self.flagged, self.full = OrderedDict(), [], False
        self.slots, self.by_cursor, self.cursor = [None] * CAPACITY, {}, 0

    def is_full(self):
        return len(self.recent) >= self.capacity

    def evict(self):
        self.recent.popitem(last=False)

    def add(self, step):
        self.capped.append(item())
        self.waiting.put(item())
        if len(self.ring) < self.capacity:
            self.ring.append(None)
        self.ring[step % self.capacity] = item()
        self.slots[self.cursor] = item()
        self.by_cursor[self.cursor] = item()
        self.cursor = (self.cursor + 1) % self.capacity
        if self.full:
            self.flagged.pop(0)
        self.flagged.append(item())
        if len(self.flagged) == self.capacity:
            self.full = True
        self.popped.append(item())
        if len(self.popped) > self.capacity:
            self.popped.pop(0)
        self.sliced = [*self.sliced, item()][-CAPACITY:]
        self.deleted.append(item())
        del self.deleted[: -self.capacity]
        self.by_key[step % CAPACITY] = item()
        if len(self.best) == CAPACITY:
            heapq.heappop(self.best)
        heapq.heappush(self.best, item())
        if self.is_full():
            self.evict()
        self.recent[step] = item()
        new = item()
        while self.used + len(new) > self.budget:
            self.used -= len(self.by_bytes.popleft())
        self.by_bytes.append(new)
        self.used += len(new)


@functools.lru_cache(maxsize=CAPACITY)
def cached(key):
    return item()


def main():
    buffers = Buffers()
    for _ in itertools.count():
        rollout = []
        for step in range(CAPACITY):
            rollout.append(item())
            buffers.add(step)
            buffers.flushed.append(item())
            if (step + 1) % CAPACITY == 0:
                buffers.flushed.clear()
            cached(step)
            time.sleep(0.02)


main()
