"""`stanch`, as on a machine so busy that it waits for a core after each reading."""

import time

from stanch.__main__ import main
from stanch.collect.peaks.recorder import PeakRecorder

follow = PeakRecorder.follow


def follow_late(*arguments):
    time.sleep(1)
    follow(*arguments)


PeakRecorder.follow = follow_late
main()
