"""Fit a value function in a learner process, on a window of recent games."""

import argparse
import multiprocessing
import time

import numpy as np

MOVES, SQUARES = 60, 19 * 19


class Learner(multiprocessing.get_context("fork").Process):
    def __init__(self, inbox, generations, games_per_generation):
        super().__init__(daemon=True)
        self.inbox = inbox
        self.window = generations * games_per_generation
        self.games = []

    def run(self):
        rng, value = np.random.default_rng(1), np.zeros(SQUARES)
        for game in iter(self.inbox.get, None):
            self.games.append(game)
            del self.games[: -self.window]
            record = self.games[rng.integers(len(self.games))]
            gap = record["winner"] - record["boards"] @ value
            value += 1e-4 * gap @ record["boards"]


def self_play(rng):
    boards = rng.integers(-1, 2, size=(MOVES, SQUARES), dtype=np.int8)
    return {"boards": boards, "winner": int(np.sign(boards[-1].sum()))}


def main(args):
    rng, inbox = np.random.default_rng(0), multiprocessing.SimpleQueue()
    learner = Learner(inbox, generations=8, games_per_generation=500)
    learner.start()
    begin = time.monotonic()
    while (elapsed := time.monotonic() - begin) < args.seconds:
        inbox.put(self_play(rng))
        time.sleep(0.04 - elapsed % 0.04)
    inbox.put(None)
    learner.join()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    main(parser.parse_args())
