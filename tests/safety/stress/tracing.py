"""`stanch run`, but with traced runs from the start, back to back.

Usage: tracing.py COUNT TYPE FILE:LINE ARGUMENTS... It makes the file `stop` after COUNT of them.
"""

import sys
from pathlib import Path

from stanch.__main__ import main
from stanch.collect.snapshot.pending import TracePlan
from stanch.doctor import watch
from stanch.recording.events import Place

wanted, kind, (file, line) = int(sys.argv.pop(1)), sys.argv.pop(1), sys.argv.pop(1).split(":")
plan, times = TracePlan([kind], [Place(file, int(line))]), set()


def run_traced(self, reading):
    times.update(each.time for each in self._writer.recording.traced_runs.values())
    if len(times) >= wanted:
        Path("stop").touch()
    elif Path("up").exists() and self._snapshots.pending is None:
        for watched in [each for each in self._tree.processes.values() if each.sampled][:1]:
            usage = reading.processes[watched.process.id]
            self._snapshots.ask(watched, usage, reading.time, plan=plan)


assert hasattr(watch.Watch, "_ask_for_snapshot")
watch.Watch._ask_for_snapshot = run_traced
main()
