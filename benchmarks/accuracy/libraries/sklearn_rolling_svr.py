"""Refits a linear forecaster on a sliding window of readings (scikit-learn 1.5.2)."""

import argparse
import collections
import time

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVR

WINDOW, ARRIVALS = 8000, 250


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    print("training started", flush=True)
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1
    print("training finished", flush=True)


class Meters:
    def __init__(self):
        self.rng = np.random.default_rng(0)
        self.effect = self.rng.standard_normal(3)

    def read(self, count):
        self.effect += self.rng.normal(0, 0.002, 3)
        weather = self.rng.standard_normal((count, 3))
        return weather, weather @ self.effect + self.rng.normal(0, 0.1, count)


def refit(features, load, fixed):
    if fixed:
        model = Ridge()
    else:
        model = LinearSVR(loss="squared_epsilon_insensitive", dual=False, tol=0.01)
    return model.fit(features, load)  # CULPRIT


def main(seconds, fixed):
    meters = Meters()
    weather, load = meters.read(WINDOW)
    scaler = StandardScaler().fit(weather)
    errors = collections.deque(maxlen=50)
    for _ in ticks(seconds, 4):
        model = refit(scaler.transform(weather), load, fixed)
        new_weather, new_load = meters.read(ARRIVALS)
        errors.append(np.abs(model.predict(scaler.transform(new_weather)) - new_load).mean())
        weather = np.concatenate([weather[ARRIVALS:], new_weather])
        load = np.concatenate([load[ARRIVALS:], new_load])
    print(f"mean error {np.mean(errors):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--fixed", action="store_true")
    main(**vars(parser.parse_args()))
