"""A replay of whole episodes, which another function trims by their summed steps."""

import argparse
import time

import numpy as np


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


def forget_oldest(episodes, most_steps):
    steps = 0
    for name in sorted(episodes, reverse=True):
        steps += len(episodes[name])
        if steps > most_steps:
            del episodes[name]


def play(store, seconds, budget):
    rng = np.random.default_rng(0)
    for step in ticks(seconds, 50):
        store.setdefault(f"{step // 100:08}", []).append(rng.random(4096))
        if step % 100 == 99:
            forget_oldest(store, budget)


def main(seconds, fixed):
    replay = {}
    play(replay, seconds, 20_000)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=70)
    parser.add_argument("--fixed", action="store_true")
    main(**vars(parser.parse_args()))
