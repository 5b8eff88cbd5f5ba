"""Q-learning on CartPole with radial features and experience replay. It has one bug."""

import math
import random
import sys
import time
from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
FEATURES, BATCH, STEPS_A_SECOND = 512, 32, 200
SCALE = np.array([2.4, 3.0, 0.21, 3.0])


class Agent:
    def __init__(self) -> None:
        self.centres = np.random.default_rng(0).uniform(-1, 1, (FEATURES, 4))
        self.weights = np.zeros((FEATURES, 2))
        self.replay: deque[tuple[Array, int, Array, bool]] = deque(maxlen=50_000)
        self.updates: list[Array] = []

    def encode(self, observation: Array) -> Array:
        distances = np.square(self.centres - observation / SCALE).sum(axis=1)
        return np.asarray(np.exp(-8 * distances), np.float32)

    def act(self, state: Array) -> int:
        explore = random.random() < 0.1
        return random.randrange(2) if explore else int((state @ self.weights).argmax())

    def learn(self) -> None:
        batch = random.choices(self.replay, k=BATCH)
        states, actions, afters, fell = map(np.array, zip(*batch, strict=True))
        goals = 1 + 0.98 * ~fell * (afters @ self.weights).max(axis=1)
        errors = goals - (states @ self.weights)[np.arange(BATCH), actions]
        update = 0.01 * states.T @ (errors[:, None] * np.eye(2)[actions])
        self.weights += update
        self.updates.append(update)


class CartPole:
    """A pole of 1 m and 0.1 kg on a cart of 1 kg, pushed by 10 N in steps of 20 ms."""

    def reset(self) -> Array:
        self.state, self.steps = np.random.uniform(-0.05, 0.05, 4), 0
        return self.state

    def step(self, action: int) -> tuple[Array, bool, bool]:
        _, speed, angle, spin = self.state
        sine, cosine = math.sin(angle), math.cos(angle)
        push = (20 * action - 10 + 0.05 * spin**2 * sine) / 1.1
        turn = (9.8 * sine - cosine * push) / (2 / 3 - cosine**2 / 22)
        self.state = self.state + 0.02 * np.array([speed, push - turn * cosine / 22, spin, turn])
        self.steps += 1
        return self.state, bool((abs(self.state) > SCALE)[::2].any()), self.steps >= 500


def train(seconds: float) -> None:
    env, agent = CartPole(), Agent()
    state = agent.encode(env.reset())
    started = time.monotonic()
    for step in range(int(seconds * STEPS_A_SECOND)):
        elapsed = time.monotonic() - started
        if elapsed > seconds:
            break
        time.sleep(max(0, step / STEPS_A_SECOND - elapsed))
        action = agent.act(state)
        observation, fell, timed_out = env.step(action)
        after = agent.encode(observation)
        agent.replay.append((state, action, after, fell))
        agent.learn()
        state = agent.encode(env.reset()) if fell or timed_out else after


if __name__ == "__main__":
    train(float(sys.argv[1]))
