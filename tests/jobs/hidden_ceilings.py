"""Threads that each fill a container, most of them toward a ceiling that no test spells out."""

import csv
import gzip
import os
import random
import threading
import time

ROWS = 20_000


def item():
    time.sleep(0.02)
    return os.urandom(20_000)


def from_lines():
    examples = []
    with open("table.csv") as lines:
        for _ in lines:
            examples.append(item())
    return examples


def rows():
    with gzip.open("table.csv.gz", "rt") as file:
        yield from csv.reader(file)


def from_a_generator():
    records = []
    for _ in rows():
        records.append(item())
    return records


def forever():
    while True:
        yield from range(ROWS)


def from_no_end():
    endless = []
    for _ in forever():
        endless.append(item())
    return endless


class Images:
    def __init__(self):
        self.decoded = {}

    def __len__(self):
        return ROWS

    def __getitem__(self, index):
        if index not in self.decoded:
            self.decoded[index] = item()
        return self.decoded[index]


def by_index():
    images = Images()
    while True:
        images[random.randrange(ROWS)]


def by_state():
    values = {}
    while True:
        values[random.randrange(40), random.randrange(40), random.randrange(40)] = item()


def forget_oldest(store, most_steps):
    steps = 0
    for name in sorted(store, reverse=True):
        steps += len(store[name])
        if steps > most_steps:
            del store[name]


def by_steps():
    episodes, number = {}, 0
    while True:
        number += 1
        episodes[f"{number:08}"] = [item() for _ in range(10)]
        forget_oldest(episodes, ROWS)


class Writer:
    def __init__(self):
        self.pending = []

    def weigh(self):
        return len(self.pending) * len(self.pending[0])

    def write(self, row):
        self.pending.append(row)
        if self.weigh() > ROWS * 20_000:
            self.pending = []


def by_weight():
    writer = Writer()
    while True:
        writer.write(item())


text = "".join(os.urandom(1000).hex() + "\n" for _ in range(ROWS))
with open("table.csv", "w") as plain, gzip.open("table.csv.gz", "wt", 1) as packed:
    plain.write(text)
    packed.write(text)
for work in (from_lines, from_a_generator, from_no_end, by_index, by_state, by_steps, by_weight):
    threading.Thread(target=work).start()
