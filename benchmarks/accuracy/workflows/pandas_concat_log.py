"""A pandas table is concatenated onto at each step."""

import argparse
import time

import numpy as np
import pandas as pd

parser = argparse.ArgumentParser()
parser.add_argument("--seconds", type=float, default=60)
args = parser.parse_args()
deadline = time.time() + args.seconds


class Log:
    def __init__(self):
        self.table = pd.DataFrame(np.zeros((1, 8)))

    def add(self, rows):
        self.table = pd.concat([self.table, pd.DataFrame(rows)], ignore_index=True)  # CULPRIT


log = Log()
while time.time() < deadline:
    log.add(np.random.rand(4096, 8))
    time.sleep(0.5)
