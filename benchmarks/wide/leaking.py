"""The loop of a wide job. It prints when the leak began, and at the end its longest stall."""

import json
import signal
import sys
import time


def leak(step):
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    kept, longest = [], 0
    began = last = time.monotonic()
    print(json.dumps({"began": began}), flush=True)
    try:
        while True:
            kept.extend(step())
            time.sleep(0.02)
            now = time.monotonic()
            longest, last = max(longest, now - last - 0.02), now
    finally:
        print(json.dumps({"longest_stall": longest}), flush=True)
