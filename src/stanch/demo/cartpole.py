"""Q-learning on CartPole with radial features and experience replay. It has one bug."""

import random
import sys
import time
from collections import deque
from typing import Any

import gymnasium as gym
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


def train(seconds: float) -> None:
    env, agent = gym.make("CartPole-v1"), Agent()
    state = agent.encode(env.reset(seed=0)[0])
    started = time.monotonic()
    for step in range(int(seconds * STEPS_A_SECOND)):
        elapsed = time.monotonic() - started
        if elapsed > seconds:
            break
        time.sleep(max(0, step / STEPS_A_SECOND - elapsed))
        action = agent.act(state)
        observation, _, fell, timed_out, _ = env.step(action)
        after = agent.encode(observation)
        agent.replay.append((state, action, after, bool(fell)))
        agent.learn()
        state = agent.encode(env.reset()[0]) if fell or timed_out else after


if __name__ == "__main__":
    train(float(sys.argv[1]))
