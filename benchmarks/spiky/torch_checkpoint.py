"""Saves a model to memory twice, as its latest and its best checkpoint."""

import io
import time

import torch

model = torch.nn.Sequential(*(torch.nn.Linear(2048, 2048) for _ in range(12)))
time.sleep(1.5)
uploads = {"latest": io.BytesIO(), "best": io.BytesIO()}
for upload in uploads.values():
    torch.save(model.state_dict(), upload)
time.sleep(0.3)
del uploads, upload
time.sleep(1)
