"""Count token pairs in a crawl that a reader process cleans of repeats."""

import argparse
import multiprocessing as mp
import random
import time

VOCABULARY = 256
SHARD = 4  # Batches in one crawl shard.


def crawl(rng):
    while True:
        lines = [rng.randbytes(rng.randrange(60, 140)) for _ in range(60)]  # CULPRIT
        yield lines + lines[:5]


def without_repeats(batches, per_shard):
    seen = set()
    for number, batch in enumerate(batches):
        if per_shard and number % SHARD == 0:
            seen.clear()
        fresh = []
        for line in batch:
            if line not in seen:
                seen.add(line)  # CULPRIT
                fresh.append(line)
        yield fresh


def reader(connection, per_shard):
    stream = without_repeats(crawl(random.Random(5)), per_shard)
    while connection.recv():
        connection.send(next(stream))


def train(connection, seconds):
    counts = [[0] * VOCABULARY for _ in range(VOCABULARY)]
    begin = time.monotonic()
    while (elapsed := time.monotonic() - begin) < seconds:
        connection.send(True)
        for line in connection.recv():
            counts[line[0]][line[1]] += 1
        time.sleep(0.05 - elapsed % 0.05)
    connection.send(False)
    return sum(map(sum, counts))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--fixed", action="store_true")
    args = parser.parse_args()
    mp.set_start_method("spawn")
    ours, theirs = mp.Pipe()
    process = mp.Process(target=reader, args=(theirs, args.fixed), daemon=True)
    process.start()
    print(train(ours, args.seconds), "lines")
    process.join()
