"""Hold a little, then ask for COUNT blocks of MEGABYTES at once."""

import os
import sys
import time

count, megabytes = map(int, sys.argv[1:])
sys.stdin.read()  # until the recording has begun
weights = bytearray(20 * 2**20)
print(os.getpid(), flush=True)
time.sleep(3)
batch = [bytearray(megabytes * 2**20) for _ in range(count)]  # allocates
