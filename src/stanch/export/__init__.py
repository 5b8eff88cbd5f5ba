"""Writes a recording in the formats of other tools, one module for each format.

The `ChartData` of a recording enters. A pprof profile, Prometheus gauges or TensorBoard event files
leave. protobuf.py is the encoder that the first and the last share.
"""
