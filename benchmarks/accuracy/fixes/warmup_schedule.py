"""A TensorFlow regression whose learning rate warms up."""

import argparse
import time

import tensorflow as tf


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


def main(seconds):
    tf.random.set_seed(0)
    weights = tf.Variable(tf.random.normal((32, 1)))

    @tf.function
    def train_step(features, targets, step):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(features @ weights - targets))
        rate = 0.01 * tf.minimum(1.0, tf.cast(step, tf.float32) / 1000)
        weights.assign_sub(rate * tape.gradient(loss, weights))
        return loss

    for step in ticks(seconds, 3):
        loss = train_step(tf.random.normal((16, 32)), tf.random.normal((16, 1)), step)
    print("loss", float(loss))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))
