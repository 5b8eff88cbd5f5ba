"""The probe starts whatever the job is importing, and tells of its own failures."""

import json
import sys

from stanch.recording.reader import read_parts

# The probe needs these modules too. Each of the job's two threads stalls while importing some.
HALF_IMPORTED = """
    import os, sys, threading, time
    from importlib.machinery import PathFinder

    WAITING = {"ast": "json", "json": None, "dis": "typing", "typing": None}
    arrived = threading.Barrier(2, action=lambda: os.unlink("wait"))

    class Stalling:
        def find_spec(self, name, path, target=None):
            if name in WAITING:
                spec = PathFinder.find_spec(name)
                spec.loader.exec_module = self.stall
                return spec

        def stall(self, module):
            if WAITING[module.__name__]:
                __import__(WAITING[module.__name__])
                return
            arrived.wait()
            while not os.path.exists("stop"):
                kept.append(bytes(100))
                time.sleep(0.002)

    kept = []
    for name in WAITING:
        sys.modules.pop(name, None)
    sys.meta_path.insert(0, Stalling())
    threading.Thread(target=__import__, args=["dis"]).start()
    import ast
    print("imported")
"""


def test_a_module_that_the_job_is_importing_does_not_stop_the_probe(workspace, any_python):
    workspace.write("wait", "")
    assert workspace.forced(3, any_python, workspace.write("job.py", HALF_IMPORTED)) == "imported\n"
    assert set(json.loads((workspace.folder / "tally.json").read_text())) == {"taken"}
    # Importlib's frames have stale slots on their stacks of values, which can look like objects.
    [inventories] = read_parts(workspace.folder / "rec")[0].inventories.values()
    assert [each.failures for each in inventories if each.failures] == []


# This job renames a thread pool's private attribute, as a later Python might.
UPGRADED = """
    import os, sys, time
    from concurrent.futures import ThreadPoolExecutor

    pool, kept = ThreadPoolExecutor(2), []
    if sys.argv[1] == "changed":
        pool._workers = vars(pool).pop("_threads")
    os.unlink("wait")
    while not os.path.exists("stop"):
        kept.append(bytes(100))
        time.sleep(0.002)
"""


def failures_told(workspace, library):
    workspace.write("wait", "")
    workspace.forced(2, sys.executable, workspace.write("job.py", UPGRADED), library)
    page = " ".join(workspace.stanch("report", "rec").stdout.split())
    notes = [note for note in workspace.report()["notes"] if "snapshot failed" in note]
    assert all(note in page for note in notes)
    return notes


def test_an_inspector_that_an_upgrade_has_broken_is_named(workspace):
    [note] = failures_told(workspace, "changed")
    assert "AttributeError in inspectors.stdlib.count (1)" in note


def test_a_snapshot_that_went_well_tells_of_no_failure(workspace):
    assert failures_told(workspace, "same") == []
