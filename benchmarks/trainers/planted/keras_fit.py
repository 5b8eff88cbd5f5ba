"""Keras's fit, with a callback that traces one more graph at each epoch."""

import sys

import keras
import numpy as np
import tensorflow as tf

keras.utils.set_random_seed(0)
tf.config.experimental.enable_op_determinism()
images = np.random.rand(4256, 16, 16, 1).astype("float32")
labels = images.reshape(len(images), 8, -1).sum(2).argmax(1)
model = keras.Sequential(
    [
        keras.Input((16, 16, 1)),
        keras.layers.Conv2D(16, 3, activation="relu"),
        keras.layers.BatchNormalization(),
        keras.layers.MaxPooling2D(),
        keras.layers.Conv2D(16, 3, activation="relu"),
        keras.layers.Flatten(),
        keras.layers.Dense(32, activation="relu"),
        keras.layers.Dense(8),
    ]
)
loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)


@tf.function
def attacked_accuracy(images, labels, strength):
    attacked = images
    for _ in range(3):
        with tf.GradientTape() as tape:
            tape.watch(attacked)
            value = loss(labels, model(attacked))
        attacked += strength / 3 * tf.sign(tape.gradient(value, attacked))
    return tf.reduce_mean(tf.cast(tf.argmax(model(attacked), 1) == labels, tf.float32))


class Robustness(keras.callbacks.Callback):
    def __init__(self):
        super().__init__()
        self.images, self.labels = tf.constant(images[:256]), tf.constant(labels[:256])

    def on_epoch_end(self, epoch, logs=None):
        strength = 0.03 * (epoch + 1) / (epoch + 20)
        logs["robust"] = float(attacked_accuracy(self.images, self.labels, strength))
        print(f"step {epoch} loss {logs['loss']:.4f} robust {logs['robust']:.4f}")


model.compile("adam", loss)
history = model.fit(
    images[256:], labels[256:], epochs=int(sys.argv[1]), verbose=0, callbacks=[Robustness()]
)
print("RESULT weights", sum(float(np.abs(each).sum(dtype=float)) for each in model.get_weights()))
print("RESULT robust", float(np.mean(history.history["robust"])))
