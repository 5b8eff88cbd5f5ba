"""A Keras churn model that goes back to its best weights when it finishes."""

import argparse
import time

import keras
import numpy as np


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


class RestoreBest(keras.callbacks.Callback):
    def __init__(self):
        super().__init__()
        self.epochs = []

    def on_epoch_end(self, epoch, logs=None):
        self.epochs.append((logs["val_loss"], epoch, self.model.get_weights()))

    def on_train_end(self, logs=None):
        val_loss, epoch, weights = min(self.epochs, key=lambda entry: entry[0])
        self.model.set_weights(weights)
        print(f"restored epoch {epoch} with val_loss {val_loss:.4f}")


def customers(rng, count):
    x = rng.normal(size=(count, 200)).astype("float32")
    return x, (x[:, :8].sum(1, keepdims=True) > 0).astype("float32")


def main(seconds):
    keras.utils.set_random_seed(15)
    rng = np.random.default_rng(15)
    model = keras.Sequential(
        [
            keras.Input((200,)),
            keras.layers.Dense(320, activation="relu"),
            keras.layers.Dense(128, activation="relu"),
            keras.layers.Dense(1, activation="sigmoid"),
        ]
    )
    model.compile(keras.optimizers.SGD(0.1), "binary_crossentropy")
    callbacks = keras.callbacks.CallbackList([RestoreBest()], model=model)
    validation = customers(rng, 128)
    callbacks.on_train_begin()
    for epoch in ticks(seconds, 3):
        callbacks.on_epoch_begin(epoch)
        model.reset_metrics()
        loss = float(model.train_on_batch(*customers(rng, 128)))
        model.reset_metrics()
        val_loss = float(model.test_on_batch(*validation))
        callbacks.on_epoch_end(epoch, {"loss": loss, "val_loss": val_loss})
        if epoch % 15 == 0:
            print(f"epoch {epoch} loss {loss:.4f} val_loss {val_loss:.4f}")
    callbacks.on_train_end()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))
