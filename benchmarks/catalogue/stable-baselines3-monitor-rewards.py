# /// script
# requires-python = "==3.11.*"
# dependencies = ["stable-baselines3==2.9.2", "torch==2.13.0"]
# ///
"""A monitored environment never ends its episode."""

import gymnasium as gym
from pace import FIXED, ticks
from screen import Screen
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv

vector = DummyVecEnv(
    [lambda: Monitor(gym.wrappers.TimeLimit(Screen(), 500) if FIXED else Screen())]
)
vector.reset()
for _ in ticks(20):
    for _ in range(200):
        vector.step([0])
