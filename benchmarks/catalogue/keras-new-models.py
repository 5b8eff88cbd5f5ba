# /// script
# requires-python = "==3.11.*"
# dependencies = ["keras==3.13.2", "tensorflow-cpu==2.21.0"]
# tool.catalogue = { seconds = 120 }
# ///
"""A search builds, trains and drops one model after another."""

import keras
import numpy as np
from pace import ticks

rows = np.ones((4, 8), np.float32)
for _ in ticks(0.4):
    model = keras.Sequential([keras.Input([8]), keras.layers.Dense(8)])
    model.compile("sgd", "mse")
    model.fit(rows, rows, verbose=0)
    keras.backend.clear_session()
