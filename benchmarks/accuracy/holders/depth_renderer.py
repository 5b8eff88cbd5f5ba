"""Regress distance from depth images drawn into page-aligned frame buffers."""

import argparse
import ctypes
import mmap
import time

import numpy as np

SIDE = 384
BYTES = SIDE * SIDE * 4
READ_WRITE = mmap.PROT_READ | mmap.PROT_WRITE
PRIVATE = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS

libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p
libc.mmap.argtypes = [
    ctypes.c_void_p,
    ctypes.c_size_t,
    *[ctypes.c_int] * 3,
    ctypes.c_long,
]
libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
Pixels = ctypes.c_float * (SIDE * SIDE)


class Camera:
    def __init__(self, unmap):
        self.unmap = unmap

    def __enter__(self):
        self.address = libc.mmap(None, BYTES, READ_WRITE, PRIVATE, -1, 0)  # CULPRIT
        self.image = np.frombuffer(Pixels.from_address(self.address), np.float32)
        return self

    def __exit__(self, *error):
        self.image = None  # CULPRIT
        if self.unmap:
            libc.munmap(self.address, BYTES)

    def draw(self, distance, rng):
        self.image[:] = distance  # CULPRIT
        return self.image[:: SIDE * 8] + rng.normal(0, 0.1, SIDE // 8)


def main(args):
    rng = np.random.default_rng(9)
    weights = np.zeros(SIDE // 8)
    begin = time.monotonic()
    while time.monotonic() - begin < args.seconds:
        with Camera(unmap=args.fixed) as camera:  # CULPRIT
            for distance in rng.random(8):
                scan = camera.draw(distance, rng)
                weights += 0.01 * (distance - scan @ weights) * scan
                time.sleep(0.04 - (time.monotonic() - begin) % 0.04)
    print(f"gain {weights.sum():.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--fixed", action="store_true")
    main(parser.parse_args())
