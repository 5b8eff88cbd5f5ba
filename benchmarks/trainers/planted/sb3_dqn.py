"""Stable-Baselines3's DQN, on a trading environment whose reset does not empty its history."""

import sys

import gymnasium as gym
import numpy as np
from stable_baselines3 import DQN

WINDOW, FEATURES, EPISODE = 30, 8, 250


class TradingEnv(gym.Env):
    def __init__(self, market):
        self.market = market
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (WINDOW * FEATURES + 1,))
        self.action_space = gym.spaces.Discrete(3)
        self.history = {"observation": [], "position": [], "net_worth": []}
        self.total_steps, self.drawdown = 0, 0.0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day = int(self.np_random.integers(WINDOW, len(self.market) - EPISODE))
        self.days_traded, self.position, self.net_worth = 0, 0, 1000.0
        return self._observe(), {}

    def _observe(self):
        window = self.market[self.day - WINDOW : self.day]
        return np.append(window, self.position).astype(np.float32)

    def step(self, action):
        position = int(action) - 1
        gain = 0.01 * position * self.market[self.day, 0] - 1e-4 * abs(position - self.position)
        self.position = position
        self.net_worth *= 1 + gain
        self.day += 1
        self.days_traded += 1
        self.total_steps += 1
        observation = self._observe()
        self.history["observation"].append(observation)
        self.history["position"].append(position)
        self.history["net_worth"].append(self.net_worth)
        truncated = self.days_traded == EPISODE
        if truncated:
            self._report()
        return observation, 100 * gain, False, truncated, {}

    def _report(self):
        episode = {key: np.array(values[-EPISODE:]) for key, values in self.history.items()}
        np.savez("last_episode.npz", **episode)
        worth = episode["net_worth"]
        self.drawdown = float((1 - worth / np.maximum.accumulate(worth)).max())
        print(f"step {self.total_steps} net worth {worth[-1]:.0f} drawdown {self.drawdown:.1%}")


market = np.random.default_rng(5).normal(size=(20_000, FEATURES))
market[1:, 0] += 0.3 * market[:-1, 1]
env = TradingEnv(market)
model = DQN("MlpPolicy", env, buffer_size=5000, train_freq=8, seed=5, device="cpu")
model.learn(total_timesteps=int(sys.argv[1]))
print("RESULT weights", sum(p.double().abs().sum().item() for p in model.q_net.parameters()))
print("RESULT drawdown", env.drawdown)
print("RESULT episode", np.load("last_episode.npz")["observation"].sum(dtype=float))
