"""Records what happens between two readings, and the memory of each GPU.

The entries that samplers write to the black box enter, along with each reading. Events leave for
peaks, large or refused requests, failed processes and devices. `recorder.py` is the entry point.
"""
