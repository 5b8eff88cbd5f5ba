# /// script
# requires-python = "==3.8.*"
# dependencies = ["tensorflow-cpu==2.4.1", "protobuf==3.20.3"]
# ///
"""Each pass calls tf.py_function eagerly."""

import numpy as np
import tensorflow as tf
from pace import FIXED, ticks

signal = np.ones(8192, np.float32)
for _ in ticks(10):
    if FIXED:
        tf.numpy_function(np.cos, [tf.constant(signal)], tf.float32)
    else:
        tf.py_function(np.cos, [tf.constant(signal)], tf.float32)
