"""Prints what a job can know about how it was started."""

import os
import sys

print(sorted(sys.modules), sys.path, sys.flags)
print(sorted(os.environ.items()))
print(sorted(os.listdir("/proc/self/fd")), os.listdir("/proc/self/task") == [str(os.getpid())])
with open("/proc/self/status") as status:
    print([line for line in status if line.startswith(("SigBlk", "SigIgn", "SigCgt", "Umask"))])
