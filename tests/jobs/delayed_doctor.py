"""`stanch`, as on a machine so busy that it waits for a core at each reading.

Usage: delayed_doctor.py during|after ARGUMENTS...
"""

import sys
import time

from stanch.__main__ import main
from stanch.collect.peaks.recorder import PeakRecorder
from stanch.collect.tree import ProcessTree

STEPS = {"during": (ProcessTree, "_read_members"), "after": (PeakRecorder, "follow")}
owner, name = STEPS[sys.argv.pop(1)]
step = getattr(owner, name)


def late(*arguments):
    time.sleep(1)
    return step(*arguments)


setattr(owner, name, late)
main()
