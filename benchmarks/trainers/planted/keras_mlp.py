"""Repeated hold-out validation in Keras, which builds and compiles a new model for each split."""

import gc
import sys

import keras
import numpy as np
import tensorflow as tf
from sklearn.datasets import make_friedman1
from sklearn.model_selection import ShuffleSplit

keras.utils.set_random_seed(7)
tf.config.experimental.enable_op_determinism()
X, y = make_friedman1(4000, n_features=30, noise=1.0, random_state=7)
X, y = X.astype("float32"), y.astype("float32")


def build_model():
    features = keras.Input((X.shape[1],))
    hidden = features
    for units in (128, 128, 128, 64, 64, 32):
        hidden = keras.layers.Dense(units, activation="relu")(hidden)
        hidden = keras.layers.BatchNormalization(momentum=0.8)(hidden)
    model = keras.Model(features, keras.layers.Dense(1)(hidden))
    model.compile(optimizer=keras.optimizers.Adam(0.02), loss="mse", metrics=["mae"])
    return model


def main(repeats):
    scores = []
    splits = ShuffleSplit(repeats, test_size=0.25, random_state=7)
    for number, (train, test) in enumerate(splits.split(X)):
        gc.collect()
        model = build_model()
        model.fit(X[train], y[train], batch_size=100, epochs=2, verbose=0)
        _, mae = model.evaluate(X[test], y[test], batch_size=250, verbose=0)
        scores.append(mae)
        print(f"step {number} mae {mae:.3f}")
    print("RESULT weights", sum(float(np.abs(w).sum(dtype=float)) for w in model.get_weights()))
    print("RESULT mae", np.mean(scores), np.std(scores))


if __name__ == "__main__":
    main(int(sys.argv[1]))
