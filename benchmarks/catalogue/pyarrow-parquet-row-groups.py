# /// script
# requires-python = "==3.11.*"
# dependencies = ["pyarrow==27.0.0"]
# ///
"""Each step's metrics are written as a table of their own to one Parquet file."""

import os

import pyarrow as pa
import pyarrow.parquet as pq
from pace import FIXED, ticks

row = pa.table({f"metric_{n}": [0.5] for n in range(40)})
writer = pq.ParquetWriter(os.devnull, row.schema)
for step in ticks(20):
    writer.write_table(row)
    if FIXED and step % 20 == 0:
        writer.close()
        writer = pq.ParquetWriter(os.devnull, row.schema)
writer.close()
