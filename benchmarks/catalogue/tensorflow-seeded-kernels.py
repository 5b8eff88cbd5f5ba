# /// script
# requires-python = "==3.11.*"
# dependencies = ["tensorflow-cpu==2.22.0"]
# ///
"""With a global seed set, each pass draws random numbers eagerly."""

import tensorflow as tf
from pace import FIXED, ticks

tf.random.set_seed(0)
for _ in ticks(20):
    tf.random.uniform([4], seed=1 if FIXED else None)
