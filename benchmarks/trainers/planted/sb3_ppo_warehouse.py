"""Stable-Baselines3's PPO, with a callback that keeps each step's whole info for two numbers."""

import sys

import gymnasium as gym
import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback

SIZE = 20
MOVES = np.array([[0, 1], [1, 0], [0, -1], [-1, 0]])


class Warehouse(gym.Env):
    observation_space = gym.spaces.Box(0, 1, (4,), np.float32)
    action_space = gym.spaces.Discrete(4)

    def observe(self):
        return (np.concatenate([self.robot, self.parcel]) / SIZE).astype(np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.robot, self.parcel = self.np_random.integers(SIZE, size=(2, 2))
        self.visits, self.clock = np.zeros((SIZE, SIZE)), 0
        return self.observe(), {}

    def step(self, action):
        self.robot = np.clip(self.robot + MOVES[action], 0, SIZE - 1)
        self.visits[tuple(self.robot)] += 1
        self.clock += 1
        distance = int(np.abs(self.robot - self.parcel).sum())
        info = {
            "distance": distance,
            "revisit": bool(self.visits[tuple(self.robot)] > 1),
            "visits": self.visits.copy(),
        }
        reward = 1.0 if distance == 0 else -distance / SIZE**2
        return self.observe(), reward, distance == 0, self.clock >= 100, info


class InfoLogger(BaseCallback):
    def __init__(self):
        super().__init__()
        self.infos = []

    def mean_of(self, key):
        return sum(info[key] for info in self.infos) / len(self.infos)

    def _on_step(self):
        self.infos.extend(self.locals["infos"])
        return True

    def _on_rollout_end(self):
        for key in ("distance", "revisit"):
            self.logger.record(f"warehouse/{key}", self.mean_of(key))
        print(f"step {self.num_timesteps} distance {self.mean_of('distance'):.2f}")


if __name__ == "__main__":
    model = PPO("MlpPolicy", Warehouse(), n_steps=512, n_epochs=5, seed=4, device="cpu")
    callback = InfoLogger()
    model.learn(int(sys.argv[1]), callback=callback)
    print("RESULT weights", sum(p.double().abs().sum().item() for p in model.policy.parameters()))
    print("RESULT infos", callback.mean_of("distance"), callback.mean_of("revisit"))
