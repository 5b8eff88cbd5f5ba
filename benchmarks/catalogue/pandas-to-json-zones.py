# /// script
# requires-python = "==3.11.*"
# dependencies = ["pandas==2.3.2", "numpy==1.26.4"]
# ///
"""A table with a column of times in a time zone is written as JSON."""

import pandas as pd
from pace import ticks

table = pd.DataFrame({"at": pd.date_range("2024-01-01", periods=1000, tz="UTC")})
for _ in ticks(12):
    table.to_json()
