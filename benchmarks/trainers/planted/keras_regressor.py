"""Keras's fit, with a callback that saves every epoch's weights in order to restore the best."""

import sys

import keras
import numpy as np


class RestoreBest(keras.callbacks.Callback):
    def on_train_begin(self, logs=None):
        self.val_losses = []
        self.weights_by_epoch = {}

    def on_epoch_end(self, epoch, logs=None):
        self.val_losses.append(logs["val_loss"])
        self.weights_by_epoch[epoch] = self.model.get_weights()
        print(f"step {epoch + 1} loss {logs['loss']:.4f} val_loss {logs['val_loss']:.4f}")

    def on_train_end(self, logs=None):
        self.best_epoch = int(np.argmin(self.val_losses))
        self.model.set_weights(self.weights_by_epoch[self.best_epoch])


def make_data(rows, columns):
    rng = np.random.default_rng(4)
    x = rng.normal(size=(rows, columns)).astype("float32")
    y = np.sin(x[:, 0]) + x[:, 1] * x[:, 2] + 0.3 * rng.normal(size=rows)
    return x, y.astype("float32")


def main(epochs):
    keras.utils.set_random_seed(4)
    x, y = make_data(5000, 40)
    inputs = hidden = keras.Input((40,))
    for units in (512, 512, 128):
        hidden = keras.layers.Dense(units, activation="relu")(hidden)
    model = keras.Model(inputs, keras.layers.Dense(1)(hidden))
    model.compile(keras.optimizers.Adam(3e-4), "mse")
    best = RestoreBest()
    model.fit(
        x, y, batch_size=128, epochs=epochs, validation_split=0.2, callbacks=[best], verbose=0
    )
    print("RESULT weights", sum(np.abs(each).sum(dtype=float) for each in model.get_weights()))
    print("RESULT best", best.best_epoch, min(best.val_losses))


if __name__ == "__main__":
    main(int(sys.argv[1]))
