"""An environment with large observations and episodes of ten steps."""

import gymnasium as gym
import numpy as np


class Plant(gym.Env):
    observation_space = gym.spaces.Box(0.0, 1.0, (8192,), np.float32)
    action_space = gym.spaces.Discrete(2)

    def __init__(self, config):
        self.age = 0

    def reset(self, *, seed=None, options=None):
        self.age = 0
        return np.ones(8192, np.float32), {}

    def step(self, action):
        self.age += 1
        return np.ones(8192, np.float32), 0.0, self.age == 10, False, {}
