# /// script
# requires-python = "==3.11.*"
# dependencies = ["torch==2.13.0", "numpy==2.4.6"]
# ///
"""Forked workers read a data set that is a list of Python objects."""

import numpy as np
from pace import FIXED, ticks
from torch.utils.data import DataLoader, Dataset


class Captions(Dataset):
    def __init__(self):
        texts = [f"{n:0200}" for n in range(600_000)]
        self.texts = np.array(texts, "S") if FIXED else texts

    def __len__(self):
        return len(self.texts)

    def __getitem__(self, index):
        return len(self.texts[index])


batches = iter(DataLoader(Captions(), batch_size=16, shuffle=True, num_workers=2))
for _ in ticks(15):
    next(batches)
