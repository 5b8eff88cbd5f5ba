"""A worker has a spike. Its parent carries on, and succeeds."""

import multiprocessing
import os
import sys
import time


def work():
    print(os.getpid(), flush=True)
    time.sleep(3)
    return bytearray(600 * 2**20)  # allocates


sys.stdin.read()  # until the recording has begun
weights = bytearray(20 * 2**20)
worker = multiprocessing.get_context("fork").Process(target=work)
worker.start()
worker.join()
time.sleep(4)
