"""Softmax regression in a TensorFlow session."""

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
    rng = np.random.default_rng(14)
    images = tf.placeholder(tf.float32, [None, 196])
    labels = tf.placeholder(tf.int64, [None])
    weights, bias = tf.Variable(tf.zeros([196, 10])), tf.Variable(tf.zeros([10]))
    logits = images @ weights + bias
    loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits))
    train_op = tf.train.GradientDescentOptimizer(0.3).minimize(loss)
    test_x = rng.normal(size=(400, 196)).astype(np.float32)
    test_y = test_x[:, :10].argmax(1)
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        for step in ticks(seconds, 8):
            x = rng.normal(size=(64, 196)).astype(np.float32)
            _, value = sess.run([train_op, loss], {images: x, labels: x[:, :10].argmax(1)})
            if step % 8 == 0:
                predicted = sess.run(tf.argmax(tf.matmul(test_x, weights) + bias, 1))
                print(f"step {step} loss {value:.4f} test accuracy {np.mean(predicted == test_y):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))
