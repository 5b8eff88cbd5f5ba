"""Leaves a hole in malloc's heap at each step, which no later request fits.

A short read shrinks its buffer in place, right behind a frame that is then freed. PyTorch's small
tensors do the like, but only where the heap happens to lie so.
"""

import itertools
import os
import time

reader, writer = os.pipe()
replies = []
for step in itertools.count():
    size = 100_000 + 16 * step
    frame = b"x" * size
    os.write(writer, b"done")
    replies.append(os.read(reader, size))
    del frame
    time.sleep(0.04)
