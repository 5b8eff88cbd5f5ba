"""Stable-Baselines3's A2C, with a recorder that keeps the frames of episodes it does not save."""

import sys

import gymnasium as gym
import numpy as np
from stable_baselines3 import A2C
from stable_baselines3.common.callbacks import BaseCallback


def draw(observation):
    position, _, angle, _ = observation
    frame = np.full((32, 48), 255, np.uint8)
    along = np.arange(20)
    columns = np.clip(24 + 8 * position + along * np.sin(angle), 0, 47).astype(int)
    frame[(28 - along * np.cos(angle)).astype(int), columns] = 0
    return frame


class BestEpisode(BaseCallback):
    def __init__(self):
        super().__init__()
        self.frames, self.best = [], -np.inf

    def _on_step(self):
        self.frames.append(draw(self.locals["new_obs"][0]))
        if episode := self.locals["infos"][0].get("episode"):
            print("step", self.num_timesteps, "return", episode["r"])
            if episode["r"] > self.best:
                self.best = episode["r"]
                np.save("best_episode.npy", np.stack(self.frames[-episode["l"] :]))
                self.frames = []
        return True


env = gym.make("CartPole-v1", max_episode_steps=100)
model = A2C("MlpPolicy", env, n_steps=16, seed=0, device="cpu")
model.learn(int(sys.argv[1]), callback=BestEpisode())
clip = np.load("best_episode.npy")
print("RESULT weights", sum(p.double().abs().sum().item() for p in model.policy.parameters()))
print("RESULT clip", len(clip), int(np.flatnonzero(clip == 0).sum()))
