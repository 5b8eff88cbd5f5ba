# /// script
# requires-python = "==3.11.*"
# dependencies = ["keras==3.16.0", "tensorflow-cpu==2.22.0"]
# ///
"""Each pass builds a new functional model around one lasting layer."""

import argparse
import time

import keras


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    args = parser.parse_args()

    encoder = keras.layers.Dense(8)
    deadline = time.monotonic() + args.seconds
    while time.monotonic() < deadline:
        inputs = keras.Input((8,))
        keras.Model(inputs, keras.layers.Dense(8192)(encoder(inputs)))
        time.sleep(0.4)


if __name__ == "__main__":
    main()
