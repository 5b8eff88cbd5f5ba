"""The options and the clock that the catalogue's programs share."""

import argparse
import time

_parser = argparse.ArgumentParser()
_parser.add_argument("--seconds", type=float, default=60)
_parser.add_argument("--fixed", action="store_true", help="apply the entry's remedy")
_options = _parser.parse_args()

SECONDS = _options.seconds
FIXED = _options.fixed


def ticks(per_second):
    """Yields step numbers at a steady rate until the time is up."""
    start, step = time.monotonic(), 0
    while time.monotonic() - start < SECONDS:
        time.sleep(max(0.0, start + step / per_second - time.monotonic()))
        yield step
        step += 1
