"""Attaches to a job again and again. A third of the doctors are killed, at random moments.

Usage: attaching.py COUNT PID. It goes on until COUNT doctors have attached, and prints a tally.
"""

import json
import os
import random
import signal
import sys
import time
import traceback
from collections import Counter
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"
from stanch.collect.sampler.tables import SamplerTables, Status
from stanch.collect.system.host import LOCAL
from stanch.doctor import attachment, watch

wanted, job = map(int, sys.argv[1:])
watch._READING_SECONDS = watch._CHECK_SECONDS = attachment._CHECK_SECONDS = 0.02
watch._EARLY_SHARE = 1
chance, tally = random.Random(0), Counter()


def be_a_doctor(folder):
    def say(text):
        assert text.startswith(("LEAK", "RUNNING OUT")), text

    try:
        target = attachment.target_to_enter(job, say)
        attachment.Attachment(target, folder, None, None, say).run(None, greets=False)
    except BaseException:
        traceback.print_exc()
    os._exit(0)


def is_inside(doctor):
    if not (tables := SamplerTables.find(LOCAL, job)):
        return False
    header = tables.header()
    tables.close()
    return header.status == Status.SAMPLING and header.heartbeat >> 32 == doctor


while tally["entered"] < wanted:
    if not (doctor := os.fork()):
        be_a_doctor(Path(f"rec{tally['begun']}"))
    tally["begun"] += 1
    is_killed = tally["begun"] % 3 == 2
    is_killed_early = is_killed and chance.random() < 0.5
    deadline = time.monotonic() + (chance.uniform(0, 0.1) if is_killed_early else 200)
    while not (has_entered := is_inside(doctor)) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert has_entered or is_killed_early, "it never got in"
    time.sleep(chance.uniform(0, 0.4) if has_entered else 0)  # By then a snapshot is under way.
    os.kill(doctor, signal.SIGKILL if is_killed else signal.SIGINT)
    assert os.waitpid(doctor, 0)[1] == (signal.SIGKILL if is_killed else 0)
    tally.update(entered=has_entered, killed=is_killed)
print(json.dumps(tally))
