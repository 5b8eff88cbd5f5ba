"""A Q-learner whose replay memory is a plain list."""

import argparse
import random
import time

import numpy as np


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


class Agent:
    def __init__(self):
        self.memory, self.weights = [], np.zeros(2048)

    def remember(self, state, reward, following):
        self.memory.append((state, reward, following))

    def learn(self):
        if len(self.memory) < 16:
            return
        for state, reward, following in random.sample(self.memory, 16):
            error = reward + 0.9 * following @ self.weights - state @ self.weights
            self.weights += 1e-5 * error * state


def main(seconds):
    random.seed(0)
    rng, agent = np.random.default_rng(0), Agent()
    for step in ticks(seconds, 30):
        agent.remember(rng.random(2048), rng.random(), rng.random(2048))
        agent.learn()
    print("norm", np.linalg.norm(agent.weights))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))
