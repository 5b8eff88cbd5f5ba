# /// script
# requires-python = "==3.8.*"
# dependencies = ["tf-agents==0.7.1"]
# tool.catalogue = { environment = "tf24" }
# ///
"""A replay buffer in Python is written, one step at a time."""

import numpy as np
from pace import ticks
from tf_agents.replay_buffers.py_uniform_replay_buffer import PyUniformReplayBuffer
from tf_agents.specs import ArraySpec

buffer = PyUniformReplayBuffer(ArraySpec((84, 84, 4), np.uint8), capacity=20_000)
for _ in ticks(25):
    buffer.add_batch(np.ones((1, 84, 84, 4), np.uint8))
