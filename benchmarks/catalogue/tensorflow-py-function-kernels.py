# /// script
# requires-python = "==3.11.*"
# dependencies = ["tensorflow-cpu==2.22.0"]
# ///
"""Each pass calls tf.py_function eagerly, on a small tensor."""

import numpy as np
import tensorflow as tf
from pace import FIXED, ticks

signal = np.ones(64, np.float32)
for _ in ticks(15):
    if FIXED:
        tf.numpy_function(np.cos, [tf.constant(signal)], tf.float32)
    else:
        tf.py_function(np.cos, [tf.constant(signal)], tf.float32)
