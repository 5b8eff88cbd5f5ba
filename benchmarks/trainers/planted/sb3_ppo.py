"""Stable-Baselines3's PPO, on an environment that caches every level that it has made."""

import functools
import sys

import gymnasium as gym
import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback

SIZE = 128
MOVES = np.array([(0, 1), (1, 0), (0, -1), (-1, 0)])


@functools.cache
def terrain(level):
    heights = np.random.default_rng(level).normal(size=(SIZE, SIZE))
    return heights.cumsum(0).cumsum(1) / SIZE


class Hills(gym.Env):
    observation_space = gym.spaces.Box(-np.inf, np.inf, (25,), np.float32)
    action_space = gym.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.level = int(self.np_random.integers(2**31))
        self.position, self.moves = np.array([SIZE // 2, SIZE // 2]), 0
        return self.view(), {}

    def view(self):
        row, column = self.position
        around = terrain(self.level)[row - 2 : row + 3, column - 2 : column + 3]
        return (around - around[2, 2]).astype(np.float32).ravel()

    def step(self, action):
        before = terrain(self.level)[tuple(self.position)]
        self.position = np.clip(self.position + MOVES[action], 2, SIZE - 3)
        self.moves += 1
        climb = terrain(self.level)[tuple(self.position)] - before
        return self.view(), float(climb), False, self.moves == 100, {}


class Progress(BaseCallback):
    def _on_step(self):
        return True

    def _on_rollout_end(self):
        print("step", self.num_timesteps)


model = PPO("MlpPolicy", Hills(), n_steps=1024, seed=0, device="cpu")
model.learn(int(sys.argv[1]), callback=Progress())
print("RESULT weights", sum(p.double().abs().sum().item() for p in model.policy.parameters()))
print("RESULT return", float(np.mean([episode["r"] for episode in model.ep_info_buffer])))
