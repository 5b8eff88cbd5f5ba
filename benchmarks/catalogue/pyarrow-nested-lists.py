# /// script
# requires-python = "==3.9.*"
# dependencies = ["pyarrow==13.0.0", "pandas==1.5.3", "numpy==1.23.5"]
# ///
"""A column of dicts that hold lists is converted to Arrow."""

import pandas as pd
import pyarrow as pa
from pace import ticks

schema = pa.schema([("sample", pa.struct([("tokens", pa.list_(pa.string()))]))])
text = " ".join(["token" * 25] * 150)
for _ in ticks(20):
    pa.Table.from_pandas(pd.DataFrame({"sample": [{"tokens": text.split()}]}), schema=schema)
