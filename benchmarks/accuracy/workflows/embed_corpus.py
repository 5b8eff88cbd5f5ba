"""Embeds a corpus under tqdm, to stack the results afterwards."""

import argparse
import sys
import time

import numpy as np
from tqdm import tqdm

parser = argparse.ArgumentParser()
parser.add_argument("--seconds", type=float, default=60)
args = parser.parse_args()
deadline = time.time() + args.seconds


def embed(documents):
    vectors = []
    for document in tqdm(documents):
        vectors.append(np.full((16, 768), len(document), np.float32))
        time.sleep(0.04)
        if time.time() > deadline:
            sys.exit()
    return np.stack(vectors)


embed([f"text {n}" for n in range(8000)])
