"""An environment that draws frames and never ends an episode."""

import gymnasium as gym
import numpy as np


class Screen(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)
    render_mode = "rgb_array"

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, np.random.random(), False, False, {}

    def render(self):
        return np.full((100, 150, 3), 255, np.uint8)
