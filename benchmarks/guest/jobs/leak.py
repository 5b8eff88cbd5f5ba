"""Leak 2 MB a second by the clock, however slow the CPU is, and print the age reached."""

import itertools
import os
import time

kept, started = [], time.monotonic()
for step in itertools.count(1):
    kept.append(bytearray(2**19))  # allocates
    age = time.monotonic() - started
    print(os.getpid(), f"{age:.1f}", flush=True)
    time.sleep(max(0, step / 4 - age))
