# /// script
# requires-python = "==3.11.*"
# dependencies = ["gymnasium==1.2.2", "moviepy==2.2.1"]
# ///
"""RecordVideo films every episode of an environment that renders lists of frames."""

import tempfile

import gymnasium as gym
from pace import FIXED, ticks
from screen import Screen

with tempfile.TemporaryDirectory() as folder:
    screen = Screen() if FIXED else gym.wrappers.RenderCollection(Screen())
    env = gym.wrappers.RecordVideo(screen, folder, episode_trigger=lambda _: True)
    for step in ticks(15):
        if step % 30 == 0:
            env.reset()
        env.step(0)
    env.close()
