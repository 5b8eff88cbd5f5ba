"""One trial of a sweep is killed; the others go on, and the job succeeds."""

import argparse
import multiprocessing
import time

import numpy as np


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


def serve_embeddings(stop):
    table = np.random.default_rng(0).random((200_000, 128))
    while not stop.wait(0.1):
        table[:64].sum()


def trial(samples, seconds):
    points = np.random.default_rng(samples).standard_normal((samples, 96))
    gram = np.einsum("ik,jk->ij", points, points)  # CULPRIT
    dual = np.ones(samples)
    for _ in ticks(seconds, 5):
        dual = gram @ dual
        dual /= np.linalg.norm(dual)


def main(seconds):
    stop = multiprocessing.Event()
    server = multiprocessing.Process(target=serve_embeddings, args=(stop,))
    server.start()
    for samples in (1000, 2000, 7600, 1500, 500):
        process = multiprocessing.Process(target=trial, args=(samples, seconds / 4))
        process.start()
        process.join()
        print(samples, "failed" if process.exitcode else "done", flush=True)
    stop.set()
    server.join()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=16)
    main(parser.parse_args().seconds)
