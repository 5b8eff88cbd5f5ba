"""An environment that records frames for a video that is never written."""

import gymnasium as gym
import ledger
import numpy as np
from gymnasium.envs.classic_control import CartPoleEnv


class Filmed(gym.Wrapper):
    def __init__(self):
        super().__init__(CartPoleEnv())
        self.frames = []

    def step(self, action):
        result = self.env.step(action)
        frame = np.full((24, 32), int(result[0][0] * 50) % 256, np.uint8)  # CULPRIT
        if ledger.LEAKY:
            self.frames.append(frame)  # CULPRIT
        ledger.step(frame.nbytes + 128)
        return result


gym.register("Filmed-v0", entry_point=lambda: Filmed(), max_episode_steps=500)
