# /// script
# requires-python = "==3.7.*"
# dependencies = ["numpy==1.15.2"]
# ///
"""An array of a subclass of ndarray is indexed with a mask."""

import numpy as np
from pace import FIXED, ticks


class Field(np.ndarray):
    pass


field = np.ones(8192).view(Field)
mask = np.arange(8192) % 2 == 0
for _ in ticks(20):
    inside = np.asarray(field)[mask] if FIXED else field[mask]
