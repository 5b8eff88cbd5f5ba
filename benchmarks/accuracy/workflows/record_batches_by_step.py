"""Keeps an Arrow record batch of each step in a dict."""

import argparse
import time

import pyarrow as pa
import pyarrow.compute as pc

parser = argparse.ArgumentParser()
parser.add_argument("--seconds", type=float, default=60)
args = parser.parse_args()
deadline = time.time() + args.seconds

base, by_step = pa.array(range(8192), pa.float64()), {}
while time.time() < deadline:
    scaled = pc.multiply(base, len(by_step))  # CULPRIT
    by_step[len(by_step)] = pa.record_batch([scaled], ["value"])  # CULPRIT
    time.sleep(0.07)
