# /// script
# requires-python = "==3.10.*"
# dependencies = ["tensorflow-cpu==2.11.0", "numpy==1.23.5"]
# ///
"""Each pass makes a new data set from a generator over new data."""

import numpy as np
import tensorflow as tf
from pace import FIXED, ticks


def batches_of(rows):
    if FIXED:
        return tf.data.Dataset.from_tensor_slices(rows)
    return tf.data.Dataset.from_generator(lambda: iter(rows), tf.float64)


for _ in ticks(1.5):
    for _ in batches_of(np.ones((2, 20_000))):
        pass
