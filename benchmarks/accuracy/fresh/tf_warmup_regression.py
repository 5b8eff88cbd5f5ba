"""A TensorFlow regression with a custom step and a decaying learning rate."""

import argparse
import time

import numpy as np
import tensorflow as tf


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


class Regressor(tf.Module):
    def __init__(self, sizes=(256, 32, 32, 1)):
        super().__init__()
        self.projection = np.random.default_rng(13).normal(0, 0.05, (320, sizes[0])).astype(np.float32)
        self.kernels = [tf.Variable(tf.random.normal([a, b], stddev=a**-0.5)) for a, b in zip(sizes, sizes[1:])]
        self.biases = [tf.Variable(tf.zeros([b])) for b in sizes[1:]]

    def __call__(self, x):
        x = tf.tanh(tf.matmul(x, self.projection))
        for kernel, bias in zip(self.kernels[:-1], self.biases[:-1]):
            x = tf.nn.relu(x @ kernel + bias)
        return x @ self.kernels[-1] + self.biases[-1]


@tf.function
def train_step(model, x, y, rate):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.square(model(x) - y))
    variables = model.trainable_variables
    for variable, gradient in zip(variables, tape.gradient(loss, variables)):
        variable.assign_sub(rate * gradient)
    return loss


def main(seconds):
    tf.random.set_seed(13)
    model = Regressor()
    for step in ticks(seconds, 0.6):
        x = tf.random.normal([128, 320])
        y = tf.reduce_sum(x[:, :3], axis=1, keepdims=True)
        loss = train_step(model, x, y, 0.05 * 0.99**step)
        if step % 5 == 0:
            print(f"step {step} loss {float(loss):.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))
