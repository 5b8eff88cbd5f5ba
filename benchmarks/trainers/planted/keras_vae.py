"""A Keras VAE, whose traced step takes a Python float that is new at each epoch."""

import sys

import keras
import numpy as np
import tensorflow as tf
from keras import layers

FEATURES, LATENT = 64, 8

keras.utils.set_random_seed(5)
rng = np.random.default_rng(5)
signals = np.tanh(rng.normal(size=(12800, 6)) @ rng.normal(size=(6, FEATURES))).astype("float32")
dataset = tf.data.Dataset.from_tensor_slices(signals).batch(64)

encoder = keras.Sequential(
    [
        keras.Input((FEATURES,)),
        layers.Dense(256, activation="relu"),
        layers.Dense(128, activation="relu"),
        layers.Dense(2 * LATENT),
    ]
)
decoder = keras.Sequential(
    [
        keras.Input((LATENT,)),
        layers.Dense(128, activation="relu"),
        layers.Dense(256, activation="relu"),
        layers.Dense(FEATURES),
    ]
)
variables = encoder.trainable_variables + decoder.trainable_variables
optimizer = keras.optimizers.Adam(1e-3)
noise = tf.random.Generator.from_seed(5)
mean_loss = keras.metrics.Mean()


@tf.function
def train_step(x, kl_weight):
    with tf.GradientTape() as tape:
        mean, log_var = tf.split(encoder(x, training=True), 2, axis=1)
        z = mean + tf.exp(0.5 * log_var) * noise.normal(tf.shape(mean))
        error = tf.reduce_sum(tf.square(x - decoder(z, training=True)), axis=1)
        kl = 0.5 * tf.reduce_sum(tf.square(mean) + tf.exp(log_var) - log_var - 1, axis=1)
        loss = tf.reduce_mean(error + kl_weight * kl)
    optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))
    mean_loss.update_state(loss)


epochs = int(sys.argv[1])
for epoch in range(1, epochs + 1):
    mean_loss.reset_state()
    kl_weight = epoch / epochs
    for batch in dataset:
        train_step(batch, kl_weight)  # CULPRIT
    print(f"step {epoch} loss {mean_loss.result():.4f}")

print("RESULT weights", sum(np.abs(each.numpy()).sum(dtype=float) for each in variables))
print("RESULT loss", float(mean_loss.result()))
