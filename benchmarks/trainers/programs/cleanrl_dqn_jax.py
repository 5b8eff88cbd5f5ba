"""An environment that keeps each step's sensor readings by step number."""

import gymnasium as gym
import ledger
import numpy as np
from gymnasium.envs.classic_control import CartPoleEnv


class Sensed(CartPoleEnv):
    def __init__(self):
        super().__init__()
        self.scans = {}

    def step(self, action):
        result = super().step(action)
        scan = np.linspace(0, result[0][2], 256)  # CULPRIT
        if ledger.LEAKY:
            self.scans[len(self.scans)] = scan  # CULPRIT
        ledger.step(scan.nbytes + 300)
        return result


gym.register("Sensed-v0", entry_point=Sensed, max_episode_steps=500)
