"""Names each signal that it gets, until its input ends."""

import os
import signal

for number in (signal.SIGTERM, signal.SIGUSR1, signal.SIGINT):
    signal.signal(number, lambda got, _: os.write(1, signal.Signals(got).name.encode() + b"\n"))
print("ready", flush=True)
input()
