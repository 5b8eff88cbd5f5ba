"""Keras's fit on TensorFlow, with a callback that keeps the weights after each tenth batch."""

import keras
import ledger
import numpy as np

images = np.random.rand(8000, 16, 16, 1).astype("float32")
labels = np.random.randint(10, size=len(images))
model = keras.Sequential(
    [
        keras.Input((16, 16, 1)),
        keras.layers.Conv2D(16, 3, activation="relu"),
        keras.layers.MaxPooling2D(),
        keras.layers.Flatten(),
        keras.layers.Dense(32, activation="relu"),
        keras.layers.Dense(10),
    ]
)


class Trajectory(keras.callbacks.Callback):
    def __init__(self):
        super().__init__()
        self.points = []

    def on_train_batch_end(self, batch, logs=None):
        if batch % 10 == 0:
            weights = self.model.get_weights()  # CULPRIT
            if ledger.LEAKY:
                self.points.append(weights)  # CULPRIT
            ledger.step(sum(each.nbytes for each in weights))


loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
model.compile("adam", loss, metrics=["accuracy"])
model.fit(images, labels, epochs=100_000, validation_split=0.1, callbacks=[Trajectory()])
