"""Tabular SARSA in a Gymnasium foraging world."""

import argparse
import time

import gymnasium as gym
import numpy as np


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


class Forage(gym.Env):
    action_space = gym.spaces.Discrete(4)
    observation_space = gym.spaces.Discrete(64)
    moves = np.array([(0, 1), (1, 0), (0, -1), (-1, 0)])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.np_random.integers(4, size=2)
        return int(self.position @ (8, 1)), {}

    def step(self, action):
        self.position = np.clip(self.position + self.moves[action], 0, 7)
        cell = int(self.position @ (8, 1))
        return cell, 1.0 if cell == 63 else -0.01, cell == 63, False, {}

    def render(self):
        board = np.full((8, 8, 3), 30, np.uint8)
        board[7, 7], board[tuple(self.position)] = (0, 200, 0), (220, 220, 220)
        return board.repeat(10, 0).repeat(10, 1)


class Coverage(gym.Wrapper):
    """Report the share of the screen that the agent crossed in an episode."""

    def __init__(self, env):
        super().__init__(env)
        self.frames = []
        self.length = 0

    def reset(self, **kwargs):
        self.length = 0
        return self.env.reset(**kwargs)

    def step(self, action):
        obs, reward, terminated, truncated, info = self.env.step(action)
        self.frames.append(self.env.render())
        self.length += 1
        if terminated or truncated:
            trail = np.max(self.frames[-self.length :], axis=0)
            info["coverage"] = float((trail[..., 0] > 100).mean())
        return obs, reward, terminated, truncated, info


def main(seconds):
    rng = np.random.default_rng(19)
    env = Coverage(gym.wrappers.TimeLimit(Forage(), 80))
    q = np.zeros((64, 4))

    def choose(state):
        return int(rng.integers(4) if rng.random() < 0.1 else q[state].argmax())

    state, _ = env.reset(seed=19)
    action = choose(state)
    for step in ticks(seconds, 60):
        after, reward, terminated, truncated, info = env.step(action)
        following = choose(after)
        q[state, action] += 0.4 * (reward + 0.97 * q[after, following] * (not terminated) - q[state, action])
        state, action = after, following
        if terminated or truncated:
            print(f"step {step} fed {terminated} coverage {info['coverage']:.2f}")
            state, _ = env.reset()
            action = choose(state)
    env.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))
