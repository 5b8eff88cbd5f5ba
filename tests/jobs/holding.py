"""Large steady jobs. Each model has 64 MB of weights, and each data set has 96 MB."""

import sys
import time

import numpy as np

WIDTH, LAYERS, ROWS = 1024, 16, 24_576


def with_torch(workers=0):
    import torch

    class Texts(torch.utils.data.Dataset):
        def __init__(self):
            self.rows = [[float(n)] * 8 + [str(n)] for n in range(500_000)]

        def __len__(self):
            return len(self.rows)

        def __getitem__(self, index):
            return torch.tensor(self.rows[index][:1] * WIDTH)

    def tensors():
        return torch.utils.data.TensorDataset(torch.rand(ROWS, WIDTH))

    data = Texts() if workers else tensors()
    # Every block of this size is sampled, so the sizes in the report are certain.
    shapes = [(WIDTH, 4 * WIDTH), (4 * WIDTH, WIDTH)] * (LAYERS // 8)
    model = torch.nn.Sequential(*(torch.nn.Linear(*shape) for shape in shapes))
    optimizer = torch.optim.Adam(model.parameters())
    batches = data
    if workers:

        def touch_all(_):
            sum(len(row[-1]) + row[0] for row in data.rows)

        batches = torch.utils.data.DataLoader(data, num_workers=workers, worker_init_fn=touch_all)
    for batch in batches:
        optimizer.zero_grad(set_to_none=False)
        model(batch[0]).sum().backward()
        optimizer.step()
        time.sleep(3)


def with_workers():
    with_torch(workers=3)


def with_keras():
    import keras

    rows = np.random.default_rng(0).random((ROWS, WIDTH), np.float32)
    model = keras.Sequential([keras.layers.Dense(WIDTH) for _ in range(LAYERS)])
    model.compile("adam", "mse")
    while True:
        model.train_on_batch(rows[:1], rows[:1])
        time.sleep(2)


def with_jax():
    import jax
    import optax

    rows = np.random.default_rng(0).random((ROWS, WIDTH), np.float32)
    params = [jax.random.normal(jax.random.key(n), (WIDTH, WIDTH)) for n in range(LAYERS)]
    adam = optax.adam(1e-3)
    state = adam.init(params)

    @jax.jit
    def step(params, state, row):
        gradients = jax.grad(lambda all_: sum((row @ each).sum() for each in all_))(params)
        updates, state = adam.update(gradients, state)
        return optax.apply_updates(params, updates), state

    while True:
        params, state = step(params, state, rows[0])
        time.sleep(2)


globals()[sys.argv[1]]()
