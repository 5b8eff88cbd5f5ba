# /// script
# requires-python = "==3.11.*"
# dependencies = ["pandas==2.0.3", "numpy==1.26.4"]
# ///
"""Windows are cut from one table that lives on, and dropped."""

import pandas as pd
from pace import ticks

prices = pd.DataFrame({n: pd.array(range(100), "Int64") for n in range(30)})
for _ in ticks(20):
    for start in range(10):
        window = prices.iloc[start : start + 10]
