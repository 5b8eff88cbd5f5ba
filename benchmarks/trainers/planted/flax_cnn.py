"""A Flax classifier of sounds, whose data set caches spectrograms under a random playback speed."""

import sys

import flax.linen as nn
import jax
import numpy as np
import optax
from flax.training.train_state import TrainState

CLASSES, SAMPLES, FRAME = 6, 2560, 64


class Tones:
    def __init__(self, count, seed):
        self.rng = np.random.default_rng(seed)
        self.labels = self.rng.integers(CLASSES, size=count)
        pitches = 0.3 * 1.4 ** self.labels[:, None]
        noise = self.rng.normal(scale=3, size=(count, SAMPLES))
        self.clips = (np.sin(pitches * np.arange(SAMPLES)) + noise).astype(np.float32)
        self._features = {}

    def spectrogram(self, index, speed):
        key = (index, speed)
        if key not in self._features:
            wave = np.interp(np.arange(32 * FRAME) * speed, np.arange(SAMPLES), self.clips[index])
            spectrum = np.fft.rfft(wave.reshape(-1, FRAME) * np.hanning(FRAME))
            self._features[key] = np.log1p(np.abs(spectrum)).astype(np.float16)
        return self._features[key]

    def batch(self, indices, augment):
        speeds = [self.rng.uniform(0.9, 1.1) if augment else 1.0 for _ in indices]
        features = [self.spectrogram(i, speed) for i, speed in zip(indices, speeds, strict=True)]
        return np.stack(features)[..., None], self.labels[indices]


class Listener(nn.Module):
    @nn.compact
    def __call__(self, x):
        for channels in (64, 96, 128):
            x = nn.relu(nn.Conv(channels, (3, 3), strides=2)(x))
        return nn.Dense(CLASSES)(x.mean(axis=1).reshape(len(x), -1))


@jax.jit
def train_step(state, features, labels):
    def loss_fn(params):
        logits = state.apply_fn(params, features)
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    loss, grads = jax.value_and_grad(loss_fn)(state.params)
    return state.apply_gradients(grads=grads), loss


@jax.jit
def accuracy_of(state, features, labels):
    return (state.apply_fn(state.params, features).argmax(-1) == labels).mean()


def main(steps):
    data, model, held_out = Tones(1000, seed=2), Listener(), np.arange(900, 1000)
    params = model.init(jax.random.key(2), data.batch(held_out[:1], augment=False)[0])
    state = TrainState.create(apply_fn=model.apply, params=params, tx=optax.adamw(3e-4))
    total = 0.0
    for step in range(1, steps + 1):
        state, loss = train_step(state, *data.batch(data.rng.integers(900, size=4), augment=True))
        total += float(loss)
        if step % 200 == 0:
            accuracy = float(accuracy_of(state, *data.batch(held_out, augment=False)))
            print(f"step {step} loss {total / step:.4f} accuracy {accuracy:.2f}")
    print("RESULT weights", float(optax.tree.norm(state.params)))
    print("RESULT loss", total / steps, "accuracy", accuracy)


if __name__ == "__main__":
    main(int(sys.argv[1]))
