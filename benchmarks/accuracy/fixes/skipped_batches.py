"""A loader that skips bad recordings, and lists the errors at the end."""

import argparse
import time

import numpy as np


def ticks(seconds, hz):
    """Yield step numbers at a fixed rate until the time is up."""
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


def load(rng, index):
    waveform = rng.normal(size=32_000)
    if index % 4 == 0:
        raise ValueError(f"recording {index} is clipped")
    return waveform.reshape(-1, 100).std(axis=0)


def main(seconds):
    rng, errors, total = np.random.default_rng(0), [], 0.0
    for step in ticks(seconds, 16):
        try:
            total += load(rng, step).mean()
        except ValueError as error:
            errors.append(error)
    print("total", total, "skipped", len(errors))
    for error in errors:
        print(error)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    main(**vars(parser.parse_args()))
