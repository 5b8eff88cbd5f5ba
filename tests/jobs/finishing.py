"""Loops of a known length that leak 2 MB a second, one with checkpoints, and a buffer."""

import collections
import os
import sys
import time

kept = []


def leak():
    kept.append(os.urandom(100_000))
    time.sleep(0.05)


def counted():
    for step in range(100, 20_100):  # noqa: B007
        leak()


def epochs():
    batches = [None] * 4000
    for epoch in range(5):  # noqa: B007
        for index, _ in enumerate(batches):  # noqa: B007
            leak()


def until():
    done = 0
    while True:
        leak()
        done += 1
        if done >= 20_000:
            break


def timed():
    began = time.monotonic()
    while time.monotonic() - began < 1000:
        leak()


def endless():
    while True:
        counted()


def checkpoints():
    for step in range(10**6):
        leak()
        if step % 100 == 0:
            len(b"x" * 100 * 2**20)


def pixels():
    import numpy as np

    frames = collections.deque(maxlen=100_000)
    while True:
        frames.append(np.random.randint(256, size=(84, 84)).astype(np.float32))
        time.sleep(0.02)


def with_tqdm():
    from tqdm import tqdm

    batches = [None] * 20_000
    for _ in tqdm(batches, mininterval=10):
        leak()


def with_stable_baselines3():
    from stable_baselines3 import A2C

    A2C("MlpPolicy", "CartPole-v1").learn(20_000, callback=lambda *_: leak() or True)


def with_keras():
    import keras
    import numpy as np

    model = keras.Sequential([keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    each_step = keras.callbacks.LambdaCallback(on_train_batch_end=lambda *_, **__: leak())
    rows = np.zeros((4000, 1))
    model.fit(rows, rows, batch_size=1, epochs=5, verbose=0, callbacks=[each_step])


def with_xgboost():
    import numpy as np
    import xgboost

    class EachRound(xgboost.callback.TrainingCallback):
        def after_iteration(self, *_):
            leak()

    rows = xgboost.DMatrix(np.eye(8), label=np.arange(8))
    xgboost.train({"nthread": 1}, rows, 20_000, callbacks=[EachRound()])


def with_lightgbm():
    import lightgbm
    import numpy as np

    rows = lightgbm.Dataset(np.random.rand(100, 2), label=np.random.rand(100))
    lightgbm.train({"num_threads": 1, "verbose": -1}, rows, 20_000, callbacks=[lambda _: leak()])


def with_lightning():
    import lightning
    import torch

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(1, 1)

        def training_step(self, batch):
            leak()
            return self.layer(batch).sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters())

    trainer = lightning.Trainer(max_epochs=5, logger=False, enable_checkpointing=False)
    trainer.fit(Model(), torch.utils.data.DataLoader(torch.zeros(4000, 1)))


def with_transformers():
    import torch
    from transformers import Trainer, TrainingArguments

    class Model(torch.nn.Linear):
        def forward(self, rows):
            leak()
            return {"loss": super().forward(rows).sum()}

    options = TrainingArguments("out", max_steps=20_000, save_strategy="no", use_cpu=True)
    Trainer(Model(1, 1), options, train_dataset=[{"rows": torch.zeros(1)}] * 1000).train()


globals()[sys.argv[1]]()
