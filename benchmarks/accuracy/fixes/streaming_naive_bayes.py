"""A naive Bayes text classifier with a background thread that writes its progress."""

import argparse
import queue
import random
import threading
import time
from collections import Counter
from math import log


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


def write_progress(events):
    with open("progress.txt", "w") as file:
        while True:
            event = events.get()
            print(event["step"], len(event["documents"]), event["accuracy"], file=file, flush=True)
            time.sleep(1.0)  # Go easy on the disk.


def read_documents(rng, count):
    words = [[f"word{n}" for n in rng.choices(range(20 * (i % 2), 200 + 20 * (i % 2)), k=90)] for i in range(count)]
    return [(i % 2, document) for i, document in enumerate(words)]


def predict(counts, words):
    def likelihood(label):
        total = counts[label].total() + 220
        return sum(log((counts[label][word] + 1) / total) for word in words)

    return max(counts, key=likelihood)


def main(seconds):
    rng, events = random.Random(13), queue.Queue()
    threading.Thread(target=write_progress, args=(events,), daemon=True).start()
    counts = {0: Counter(), 1: Counter()}
    for step in ticks(seconds, 8):
        documents = read_documents(rng, 20)
        accuracy = sum(predict(counts, words) == label for label, words in documents[:4]) / 4
        for label, words in documents:
            counts[label].update(words)
        events.put({"step": step, "documents": documents, "accuracy": accuracy})
        if step % 40 == 0:
            print(f"step {step}: accuracy {accuracy:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))
