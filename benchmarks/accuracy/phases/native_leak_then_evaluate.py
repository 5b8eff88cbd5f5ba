"""Training never frees a native buffer. An evaluation follows, which makes none."""

import argparse
import ctypes
import time

import numpy as np


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


LIBC = ctypes.CDLL(None)
LIBC.malloc.restype = ctypes.c_void_p


def update(fixed):
    scratch = ctypes.c_void_p(LIBC.malloc(30_000))  # CULPRIT
    ctypes.memset(scratch, 1, 30_000)
    if fixed:
        LIBC.free(scratch)


def main(seconds, fixed):
    for _ in ticks(seconds * 0.6, 50):
        update(fixed)
    for _ in ticks(seconds * 0.4, 50):
        np.random.default_rng(0).random(4096).mean()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=70)
    parser.add_argument("--fixed", action="store_true")
    main(**vars(parser.parse_args()))
