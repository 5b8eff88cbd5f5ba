"""A wrapper that keeps a depth image of each step."""

import gymnasium as gym
import ledger
import numpy as np


class Depth(gym.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.images = []

    def step(self, action):
        result = self.env.step(action)
        image = np.full((64, 64), result[1], np.float32)  # CULPRIT
        if ledger.LEAKY:
            self.images.append(image)  # CULPRIT
        ledger.step(image.nbytes)
        return result
