"""A busy tabular learner that logs a tuple now and then: 2 MB a minute."""

import argparse
import random
import time
from collections import deque


def main(seconds, fixed):
    values, recent, log = [0.0] * 1000, deque(maxlen=2000), []
    start = time.monotonic()
    while (elapsed := time.monotonic() - start) < seconds:
        for _ in range(7500):
            state = random.randrange(1000)
            recent.append((state, values[state] + random.random()))
            values[state] += 0.1 * (recent[-1][1] - values[state] - 0.5)
        for state in range(13):
            log.append((elapsed + state, values[state] * 0.99))  # CULPRIT
        if fixed:
            log.clear()
        time.sleep(0.05 - elapsed % 0.05)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--fixed", action="store_true")
    main(**vars(parser.parse_args()))
