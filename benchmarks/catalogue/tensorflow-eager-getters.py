# /// script
# requires-python = "==3.8.*"
# dependencies = ["tensorflow-cpu==2.4.1", "protobuf==3.20.3"]
# ///
"""Each pass enters nested name scopes eagerly. It grows on TensorFlow 2.4."""

import argparse
import time

import tensorflow as tf


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    args = parser.parse_args()

    outer, inner = "policy" * 50, "distribution"
    deadline = time.monotonic() + args.seconds
    while time.monotonic() < deadline:
        for _ in range(100):
            with tf.name_scope(outer), tf.name_scope(inner):
                pass
        time.sleep(0.1)


if __name__ == "__main__":
    main()
