"""Each pass calls tf.py_function eagerly. It grows on TensorFlow 2.4."""

import argparse
import time

import numpy as np
import tensorflow as tf


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    args = parser.parse_args()

    signal = np.ones(8192, np.float32)
    deadline = time.monotonic() + args.seconds
    while time.monotonic() < deadline:
        tf.py_function(np.cos, [tf.constant(signal)], tf.float32)
        time.sleep(0.1)


if __name__ == "__main__":
    main()
