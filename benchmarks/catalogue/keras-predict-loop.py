# /// script
# requires-python = "==3.10.*"
# dependencies = ["tensorflow-cpu==2.11.0", "numpy==1.23.5"]
# ///
"""predict() is called once a step."""

import numpy as np
from pace import FIXED, ticks
from tensorflow import keras

model = keras.Sequential([keras.Input([4096]), keras.layers.Dense(2)])
for _ in ticks(3):
    state = np.ones((8, 4096), np.float32)
    action = model(state, training=False) if FIXED else model.predict(state, verbose=0)
