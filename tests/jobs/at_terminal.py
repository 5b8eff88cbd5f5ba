"""Uses the terminal in the way that its argument names."""

import contextlib
import getpass
import os
import signal
import subprocess
import sys
import time


def ready():
    print("ready", os.getpid(), flush=True)


def stop_itself():
    ready()
    os.kill(os.getpid(), signal.SIGSTOP)


def save_on_ctrl_z():
    def save(*_):
        time.sleep(3)
        print("saved", flush=True)
        signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        os.kill(os.getpid(), signal.SIGTSTP)

    signal.signal(signal.SIGTSTP, save)
    ready()
    while signal.getsignal(signal.SIGTSTP) is save:
        time.sleep(0.05)


def ask_for_password():
    print("got", getpass.getpass("password: "))


def ask_in_own_group():
    with contextlib.suppress(PermissionError):  # it leads the session
        os.setpgrp()
    for _ in range(2):
        ready()
        print("got", input(), flush=True)


def lead_workers():
    os.setpgrp()
    worker = subprocess.Popen(["sleep", "100"])
    try:
        ready()
        # Python misses a signal that lands just before a sleep until that sleep ends.
        for _ in range(1000):
            time.sleep(0.1)
    except KeyboardInterrupt:
        print("worker ended with", worker.wait(20))


globals()[sys.argv[1]]()
print("finished")
