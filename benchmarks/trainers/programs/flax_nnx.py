"""A Flax NNX loop with Optax, which keeps some steps' logits."""

import itertools

import ledger
import numpy as np
import optax
from flax import nnx


class Network(nnx.Module):
    def __init__(self, rngs):
        self.hidden = nnx.Linear(128, 512, rngs=rngs)
        self.norm = nnx.BatchNorm(512, rngs=rngs)
        self.out = nnx.Linear(512, 32, rngs=rngs)

    def __call__(self, inputs):
        return self.out(nnx.relu(self.norm(self.hidden(inputs))))


@nnx.jit
def train_step(model, optimizer, metrics, inputs, labels):
    def loss_of(model):
        logits = model(inputs)
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean(), logits

    (loss, logits), gradients = nnx.value_and_grad(loss_of, has_aux=True)(model)
    optimizer.update(model, gradients)
    metrics.update(loss=loss)
    return logits


def train():
    model = Network(nnx.Rngs(0))
    optimizer = nnx.Optimizer(model, optax.adamw(1e-3), wrt=nnx.Param)
    metrics = nnx.MultiMetric(loss=nnx.metrics.Average("loss"))
    random, predictions = np.random.default_rng(0), []
    for step in itertools.count():
        inputs, labels = random.random((128, 128), np.float32), random.integers(32, size=128)
        logits = train_step(model, optimizer, metrics, inputs, labels)  # CULPRIT
        if step % 4 == 0:
            if ledger.LEAKY:
                predictions.append(logits)  # CULPRIT
            ledger.step(logits.nbytes)
        if step % 500 == 0:
            print(step, metrics.compute())
            metrics.reset()


train()
