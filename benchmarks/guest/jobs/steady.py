"""Hold a little, and wait to be killed."""

import os
import sys
import time

sys.stdin.read()  # until the recording has begun
weights = bytearray(20 * 2**20)
time.sleep(3)
print(os.getpid(), flush=True)
time.sleep(60)
