"""`stanch run`, but taking snapshots of every process, back to back.

Usage: forcing.py COUNT ARGUMENTS... It makes the file `stop` after COUNT snapshots, and keeps
its tally in `tally.json`. It takes none while there is a file `wait`.

It takes no more than COUNT, so that a test does not measure one of a job that is ending. With a
COUNT of 0, or with FORCE_TO_THE_END set, it goes on until the job has ended.
"""

import json
import os
import sys
from collections import Counter
from pathlib import Path

from stanch.__main__ import main
from stanch.doctor import watch
from stanch.doctor.snapshots import taking

wanted, tally, turns = int(sys.argv.pop(1)), Counter(), Counter()
is_to_the_end = not wanted or "FORCE_TO_THE_END" in os.environ
keep = taking.Snapshots._keep


def count(outcome):
    tally[outcome] += 1
    Path("tally.json").write_text(json.dumps(tally))
    if tally["taken"] >= wanted:
        Path("stop").touch()


def ask_in_turn(self, reading):
    if tally["taken"] >= wanted and not is_to_the_end:
        return
    sampled = [m for m in self._tree.processes.values() if m.sampled]
    processes = [m for m in sampled if m.process.id in reading.processes]
    if processes and self._snapshots.pending is None and not Path("wait").exists():
        watched = min(processes, key=lambda watched: turns[watched.process.id])
        turns[watched.process.id] += 1
        self._snapshots.ask(watched, reading.processes[watched.process.id], reading.time)


def taken(self, pending, *rest):
    keep(self, pending, *rest)
    kept = self._writer.recording.snapshots[pending.watched.process.id]
    count("taken")
    if not kept[-1].released_all:
        count("cut short")
    del kept[:-2]


def failed(self, watched, now, reason, remedy=""):
    count(reason or "busy")


assert hasattr(taking.Snapshots, "_fail")
assert hasattr(watch.Watch, "_ask_for_snapshot")
watch._READING_SECONDS = watch._CHECK_SECONDS = 0.03
watch._EARLY_SHARE, watch._LATER_SHARE, watch._DIAGNOSIS_SECONDS = 1, 1, 30
watch.Watch._ask_for_snapshot = ask_in_turn
taking.Snapshots._keep, taking.Snapshots._fail = taken, failed
main()
