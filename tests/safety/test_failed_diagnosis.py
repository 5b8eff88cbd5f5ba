"""A fault in the diagnosis costs the diagnosis, and nothing else."""

import json
import sys

from workspaces import next_said

from stanch.recording.reader import read_parts
from stanch.units import MB

FAILED = "The diagnosis failed with an internal error: ZeroDivisionError"


def start_faulty(workspace, where, *words):
    doctor = [sys.executable, workspace.job("faulty_doctor.py"), where]
    return workspace.spawn([*doctor, "run", "--out", "rec", *words])


def test_recording_and_restarts_go_on_with_no_diagnosis_at_all(workspace):
    steps, leak = 3000, 45_000
    assert steps * leak > 100 * MB
    options = ["--restart", "--restart-signal", "usr1", "--limit", "100M"]
    job = [sys.executable, workspace.job("checkpointing.py"), str(steps), str(leak), "0"]
    run = start_faulty(workspace, "everywhere", *options, *job)
    errors = run.communicate()[1]
    assert run.returncode == 0, errors
    assert errors.count(FAILED) == 1 and "Traceback" not in errors
    assert "there is no diagnosis of this run" in errors and "stanch report" in errors
    assert json.loads((workspace.folder / "checkpoint.json").read_text())[0] == list(range(steps))

    [recording] = read_parts(workspace.folder / "rec")
    assert recording.restarts and recording.readings[-1].time > recording.restarts[-1].time
    assert max(reading.held for reading in recording.readings) < 100 * MB
    assert sum(FAILED in note for note in workspace.report()["notes"]) == 1


def test_a_level_job_near_its_limit_is_not_restarted_for_lack_of_a_diagnosis(workspace):
    job = """
        import signal, time
        signal.signal(signal.SIGTERM, lambda *_: print("told to save"))
        kept = b"x" * (200 << 20)
        time.sleep(20)
    """
    script = workspace.write("job.py", job)
    run = start_faulty(
        workspace, "everywhere", "--restart", "--limit", "200M", sys.executable, script
    )
    output, errors = run.communicate()
    assert (run.returncode, output) == (0, "") and FAILED in errors


def test_snapshots_go_on_and_the_alarm_comes_once_the_fault_has_passed(workspace):
    job = "import os, time\nkept = []\nwhile 1: kept.append(os.urandom(20_000)); time.sleep(0.02)"
    run = start_faulty(workspace, "in-one-cause", sys.executable, workspace.write("job.py", job))
    assert FAILED in next_said(run)
    workspace.recording_when(lambda r: any(len(taken) >= 2 for taken in r.snapshots.values()))
    workspace.write("mended", "")
    assert "held by global kept" in next_said(run)
