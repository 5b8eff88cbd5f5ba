"""Converts byte frames to doubles, to take their mean."""

import time

import numpy as np

frames = np.full((9000, 84, 84), 7, dtype=np.uint8)
time.sleep(3)
mean = frames.astype(np.float64).mean(axis=0)
time.sleep(2)
