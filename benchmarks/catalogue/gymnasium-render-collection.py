# /// script
# requires-python = "==3.11.*"
# dependencies = ["gymnasium==1.2.2"]
# ///
"""An environment collects its frames, and nothing calls render() or reset()."""

import gymnasium as gym
from pace import FIXED, ticks
from screen import Screen

env = Screen() if FIXED else gym.wrappers.RenderCollection(Screen())
env.reset()
for _ in ticks(20):
    env.step(0)
