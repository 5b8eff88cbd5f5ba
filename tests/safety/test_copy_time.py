"""How long a copy may last."""

import os
import signal
import sys
import time

from stanch.collect.snapshot.channels import DoctorsFiles
from stanch.collect.system import proc
from stanch.collect.system.host import LOCAL

BUSY = "print('ready', flush=True)\nwhile True: [object() for _ in range(9)]"
ENDLESS = b"import os\nos.write(4, b'begun')\nwhile True: pass"


def test_a_copy_is_ended_for_the_cpu_time_it_took_and_not_for_waiting(workspace):
    job = workspace.sampled(sys.executable, "-c", BUSY, until="ready")
    files = DoctorsFiles(LOCAL, ENDLESS)
    job.tables.allow_syscalls(True)
    job.tables.ask(files.request_path, files.reply_path, seconds=2)
    while not files.read():
        time.sleep(0.01)
    copy = job.tables.header().copy_pid
    os.kill(copy, signal.SIGSTOP)
    time.sleep(2.5)
    ticks = 0
    os.kill(copy, signal.SIGCONT)
    while (found := proc.identities(LOCAL, [copy]).get(copy)) and found.state != "Z":
        ticks = found.cpu_ticks
        time.sleep(0.02)
    files.close(0)
    job.tables.close()
    assert 1 < ticks / os.sysconf("SC_CLK_TCK") < 3
