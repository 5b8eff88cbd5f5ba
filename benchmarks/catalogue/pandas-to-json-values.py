# /// script
# requires-python = "==3.8.*"
# dependencies = ["pandas==1.3.3", "numpy==1.21.6"]
# ///
"""Each batch of scores is a new Series that is written as JSON."""

import json

import numpy as np
import pandas as pd
from pace import FIXED, ticks

for _ in ticks(15):
    scores = pd.Series(np.random.random(4000))
    text = json.dumps(scores.tolist()) if FIXED else scores.to_json(orient="records")
