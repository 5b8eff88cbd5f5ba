# /// script
# requires-python = "==3.11.*"
# dependencies = ["gymnasium==1.2.2", "moviepy==2.2.1"]
# ///
"""RecordVideo films an episode that does not end."""

import tempfile

import gymnasium as gym
from pace import FIXED, ticks
from screen import Screen

with tempfile.TemporaryDirectory() as folder:
    env = gym.wrappers.RecordVideo(Screen(), folder, video_length=20 if FIXED else 0)
    env.reset()
    for _ in ticks(15):
        env.step(0)
