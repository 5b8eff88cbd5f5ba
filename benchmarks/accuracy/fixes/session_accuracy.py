"""A TensorFlow 1 classifier that builds its accuracy inside the loop."""

import argparse
import time

import numpy as np
import tensorflow.compat.v1 as tf


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


def main(seconds):
    tf.disable_eager_execution()
    rng = np.random.default_rng(0)
    x, y = tf.placeholder(tf.float32, (None, 20)), tf.placeholder(tf.int64, (None,))
    logits = x @ tf.Variable(tf.zeros((20, 3)))
    loss = tf.losses.sparse_softmax_cross_entropy(y, logits)
    train = tf.train.GradientDescentOptimizer(0.1).minimize(loss)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for step in ticks(seconds, 2):
            feed = {x: rng.random((32, 20)), y: rng.integers(3, size=32)}
            session.run(train, feed)
            correct = tf.equal(tf.argmax(logits, 1), y)
            accuracy = session.run(tf.reduce_mean(tf.cast(correct, tf.float32)), feed)
    print("accuracy", accuracy)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))
