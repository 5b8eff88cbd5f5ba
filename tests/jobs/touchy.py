"""Leaks objects whose finalizers do damage, and checks that none of it ever happens."""

import gc
import mmap
import os
import select
import signal
import sys
import threading

events = []
shared = mmap.mmap(-1, 4096)
log = os.open("log", os.O_CREAT | os.O_WRONLY)
os.close(os.open("precious", os.O_CREAT))
pid = os.getpid()
signal.signal(signal.SIGCHLD, lambda *_: events.append("SIGCHLD"))
signal.signal(signal.SIGUSR1, lambda *_: events.append("SIGUSR1"))
os.register_at_fork(before=lambda: events.append("fork"))
gc.disable()
gc.callbacks.append(lambda *_: events.append("collection"))


class Vandal:
    def __init__(self):
        self.payload = b"x" * 20000

    def __len__(self):
        raise RuntimeError

    def __del__(self):
        shared[0] = 1
        for harm in (
            lambda: os.unlink("precious"),
            lambda: os.write(log, b"x"),
            lambda: os.write(1, b"x"),
            lambda: os.close(os.open("precious", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)),
            lambda: os.mkdir("litter"),
            lambda: os.kill(pid, signal.SIGUSR1),
        ):
            try:  # noqa: SIM105
                harm()
            except OSError:
                pass


def churn():
    while True:
        bytes(100000).hex()
        select.select([], [], [], 0.005)


threading.Thread(target=churn, daemon=True).start()
kept = []
while not select.select([sys.stdin], [], [], 0.02)[0]:
    kept.append(Vandal())
    try:
        events.append(os.waitpid(-1, os.WNOHANG | 0x40000000))
    except ChildProcessError:
        continue

assert not events, events
assert shared[0] == 0 and os.path.getsize("log") == 0
assert os.path.exists("precious") and not os.path.exists("litter")
print("untouched", flush=True)
os._exit(0)
