"""A small leak beside a corpus of ten million objects."""

import argparse
import os
import time

parser = argparse.ArgumentParser()
parser.add_argument("--seconds", type=float, default=60)
args = parser.parse_args()
deadline = time.time() + args.seconds

corpus = [[str(n), float(n), [n]] for n in range(2_000_000)]
mistakes = []
while time.time() < deadline:
    mistakes.append(os.urandom(20_000))  # CULPRIT
    time.sleep(0.03)
