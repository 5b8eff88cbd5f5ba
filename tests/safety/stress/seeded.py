"""Seeded training in one framework. It prints a digest of the weights at every step."""

import hashlib
import os
import sys
import time

import numpy as np

STEPS = 300
rng = np.random.default_rng(0)


def batch():
    inputs = rng.normal(size=(32, 16)).astype(np.float32)
    return inputs, np.tanh(inputs.sum(axis=1, keepdims=True))


def with_numpy():
    weights = np.zeros((16, 1))
    while True:
        inputs, targets = batch()
        weights -= 0.01 * inputs.T @ (np.tanh(inputs @ weights) - targets)
        yield weights


def with_torch(is_on_host=True):
    import torch

    torch.manual_seed(0)
    layers = torch.nn.Linear(16, 64), torch.nn.Dropout(0.2), torch.nn.Linear(64, 1)
    device = "cpu" if is_on_host else torch.accelerator.current_accelerator()
    model = torch.nn.Sequential(*layers).to(device)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    while True:
        inputs, targets = (torch.from_numpy(part).to(device) for part in batch())
        optimizer.zero_grad()
        (model(inputs) - targets).square().mean().backward()
        optimizer.step()
        yield layers[0].weight.detach().cpu().numpy()


def with_accelerator():
    return with_torch(is_on_host=False)


def with_tensorflow():
    import tensorflow as tf

    tf.random.set_seed(0)
    weights = tf.Variable(tf.random.normal((16, 64)))

    @tf.function
    def step(inputs, targets):
        with tf.GradientTape() as tape:
            hidden = tf.nn.dropout(tf.tanh(inputs @ weights), 0.2)
            loss = tf.reduce_mean((tf.reduce_mean(hidden, 1, keepdims=True) - targets) ** 2)
        weights.assign_sub(0.1 * tape.gradient(loss, weights))

    while True:
        step(*batch())
        yield weights.numpy()


def with_jax():
    import jax

    def loss(weights, inputs, targets):
        return ((jax.numpy.tanh(inputs @ weights).mean(1, keepdims=True) - targets) ** 2).mean()

    weights, gradient = jax.random.normal(jax.random.key(0), (16, 64)), jax.jit(jax.grad(loss))
    while True:
        weights -= 0.1 * gradient(weights, *batch())
        yield np.asarray(weights)


def last_snapshot():
    return os.path.getmtime("tally.json") if os.path.exists("tally.json") else 0


digest, is_watched = hashlib.sha256(), sys.argv[2] == "watched"
for step, weights in zip(range(STEPS), globals()[f"with_{sys.argv[1]}"](), strict=False):
    digest.update(weights.tobytes())
    if is_watched:
        time.sleep(0.01)
    # However slow snapshots are, some must fall inside the run.
    before = last_snapshot()
    while is_watched and step % 100 == 50 and last_snapshot() == before:
        time.sleep(0.01)
print(digest.hexdigest())
