"""The program's own record of when it trained and what it kept. It is the right answer."""

import os
import time

LEAKY = os.environ["TRAINER_LEAKS"] == "1"
_PATH = os.environ["TRAINER_LEDGER"]
_kept = 0
_written = 0.0


def step(size):
    """Call it at each step, with the bytes that the leaky twin keeps there."""
    global _kept, _written
    _kept += size
    if time.time() - _written >= 1:
        _written = time.time()
        with open("/proc/self/statm") as statm:
            _, resident, shared, *_ = map(int, statm.read().split())
        anonymous = (resident - shared) * os.sysconf("SC_PAGE_SIZE")
        with open(_PATH, "a") as file:
            file.write(f"{_written} {os.getpid()} {_kept} {anonymous}\n")
