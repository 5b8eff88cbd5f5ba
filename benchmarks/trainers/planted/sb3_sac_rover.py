"""Stable-Baselines3's SAC, on an environment whose reset loads new ground and keeps the old."""

import sys

import gymnasium as gym
import numpy as np
from scipy import ndimage
from stable_baselines3 import SAC
from stable_baselines3.common.callbacks import BaseCallback

GRID = 384


class Simulator:
    def __init__(self):
        self.bodies = {}
        self.next_id = 0

    def load_heightfield(self, heights):
        self.next_id += 1
        self.bodies[self.next_id] = {"heights": heights, "slopes": np.gradient(heights)}
        return self.next_id

    def slope_at(self, body_id, position):
        row, column = ((position + 1) / 2 * (GRID - 1)).astype(int)
        return np.array([slope[row, column] for slope in self.bodies[body_id]["slopes"]])


class RoverEnv(gym.Env):
    def __init__(self):
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (6,), np.float32)
        self.action_space = gym.spaces.Box(-1, 1, (2,), np.float32)
        self.sim = Simulator()

    def _get_obs(self):
        slope = self.sim.slope_at(self.ground_id, self.position)
        return np.concatenate([self.position, self.goal, slope]).astype(np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        hills = self.np_random.standard_normal((12, 12), dtype=np.float32)
        self.ground_id = self.sim.load_heightfield(ndimage.zoom(hills, GRID / 12))  # CULPRIT
        self.position, self.goal = self.np_random.uniform(-1, 1, (2, 2))
        self.elapsed = 0
        return self._get_obs(), {}

    def step(self, action):
        slope = self.sim.slope_at(self.ground_id, self.position)
        self.position = np.clip(self.position + 0.05 * action - 0.2 * slope, -1, 1)
        self.elapsed += 1
        distance = float(np.linalg.norm(self.position - self.goal))
        return self._get_obs(), -distance, False, self.elapsed >= 80, {}


class Progress(BaseCallback):
    def _on_step(self):
        if self.num_timesteps % 100 == 0:
            print(f"step {self.num_timesteps} reward {self.locals['rewards'][0]:.3f}")
        return True


if __name__ == "__main__":
    model = SAC(
        "MlpPolicy",
        RoverEnv(),
        buffer_size=5000,
        batch_size=64,
        policy_kwargs={"net_arch": [64, 64]},
        seed=5,
        device="cpu",
    )
    model.learn(int(sys.argv[1]), callback=Progress())
    print("RESULT weights", sum(p.double().abs().sum().item() for p in model.policy.parameters()))
    print("RESULT return", np.mean([episode["r"] for episode in model.ep_info_buffer]))
