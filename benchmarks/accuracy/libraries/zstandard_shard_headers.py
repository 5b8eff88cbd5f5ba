"""Samples compressed shards by the weights in their headers (zstandard 0.14.0)."""

import argparse
import os
import struct
import tempfile
import time

import numpy as np
import zstandard

HEADER = struct.Struct("<If")


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    print("training started", flush=True)
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1
    print("training finished", flush=True)


def write_shards(folder, rng):
    compressor = zstandard.ZstdCompressor()
    paths = [os.path.join(folder, f"{n:03}.zst") for n in range(24)]
    for path in paths:
        tokens = (rng.zipf(1.2, 200_000) % 50_000).astype(np.uint16)
        with open(path, "wb") as file:
            file.write(compressor.compress(HEADER.pack(len(tokens), rng.random()) + tokens.tobytes()))
    return paths


class Shards:
    def __init__(self, paths, fixed):
        self.paths, self.fixed = paths, fixed
        self.decompressor = zstandard.ZstdDecompressor()

    def unpack(self, n):
        with open(self.paths[n], "rb") as file:
            return self.decompressor.decompress(file.read())

    def weight(self, n):
        if self.fixed:
            return HEADER.unpack_from(self.unpack(n))[1]
        with open(self.paths[n], "rb") as file, self.decompressor.stream_reader(file) as reader:
            header = reader.read(HEADER.size)  # CULPRIT
        return HEADER.unpack(header)[1]

    def tokens(self, n):
        return np.frombuffer(self.unpack(n), np.uint16, offset=HEADER.size)


def main(seconds, fixed):
    rng = np.random.default_rng(0)
    counts = np.zeros(50_000, np.int64)
    with tempfile.TemporaryDirectory() as folder:
        shards = Shards(write_shards(folder, rng), fixed)
        for _ in ticks(seconds, 6):
            n = rng.integers(len(shards.paths))
            if rng.random() < shards.weight(n):
                counts += np.bincount(shards.tokens(n), minlength=len(counts))
    print(f"counted {counts.sum()} tokens")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--fixed", action="store_true")
    main(**vars(parser.parse_args()))
