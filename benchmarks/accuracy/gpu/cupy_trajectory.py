"""CuPy: every state of a simulation is kept."""

import argparse
import time

import cupy


def ticks(seconds, hz):
    start, step = time.monotonic(), 0
    while (now := time.monotonic() - start) < seconds:
        time.sleep(max(0.0, step / hz - now))
        yield step
        step += 1


def main(seconds, fixed):
    state, trajectory = cupy.ones((256, 256), "float32"), []
    for _ in ticks(seconds, 8):
        state = cupy.sin(state) + 1  # CULPRIT
        trajectory.append(state)  # CULPRIT
        if fixed:
            del trajectory[:-3]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--fixed", action="store_true")
    main(**vars(parser.parse_args()))
