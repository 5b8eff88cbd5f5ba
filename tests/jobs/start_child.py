"""Starts a child, in the way named, that holds a block of an odd size."""

import multiprocessing
import os
import subprocess
import sys
import time


def child():
    block = b"x" * 12_345_678
    time.sleep(200)
    return block


if __name__ == "__main__":
    way, again = sys.argv[1], [sys.executable, __file__, "child"]
    if way == "child":
        child()
    elif way == "subprocess":
        subprocess.run(again, env={})
    elif way == "system":
        os.system(" ".join(again))
    elif way == "exec":
        time.sleep(1)
        os.execv(sys.executable, again)
    else:
        worker = multiprocessing.get_context(way).Process(target=child)
        worker.start()
        worker.join()
