"""What `--restart` needs before the job starts, and so before the doctor's heavy imports."""

import signal
from typing import NamedTuple


class RestartPlan(NamedTuple):
    signal: signal.Signals
    wait: float  # The job may take this many seconds to save and end.


def numbered(environment: dict[bytes, bytes], attempt: int) -> dict[bytes, bytes]:
    return environment | {b"STANCH_ATTEMPT": b"%d" % attempt}
