# /// script
# requires-python = "==3.8.*"
# dependencies = ["pandas==1.5.3", "numpy==1.21.6"]
# ///
"""A table with a column of times is written as JSON, with ISO dates."""

import pandas as pd
from pace import FIXED, ticks

table = pd.DataFrame({"at": pd.date_range("2024-01-01", periods=1000)})
for _ in ticks(12):
    table.to_json(orient="records", date_format="epoch" if FIXED else "iso")
