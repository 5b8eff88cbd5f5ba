"""The alarms that stanch gives while the job runs."""

import sys

import pytest
import stored
from workspaces import next_said

from stanch.diagnose.diagnosis import diagnose
from stanch.diagnose.running_out import find_running_out
from stanch.recording.events import Limit


def runs_out(recording, size):
    """Return whether the job would have been warned before it met a limit of this size."""
    readings, findings = recording.readings, diagnose(recording).findings
    for count, reading in enumerate(readings, 1):
        if reading.held >= size:
            break
        reading.limit, recording.readings = (
            Limit(size, size - reading.held, "cgroup"),
            readings[:count],
        )
        if (running_out := find_running_out(recording, findings)) and running_out.is_imminent:
            return True
    return False


@pytest.mark.parametrize("name", ["lidar_onpolicy", "cleanrl_dqn", "sb3_replay_too_large"])
@pytest.mark.parametrize(("limit_in_peaks", "is_told"), [(1.1, False), (0.98, True)])
def test_running_out_is_told_only_of_a_job_that_does_not_fit(name, limit_in_peaks, is_told):
    [recording] = stored.parts_of(name)
    peak = max(reading.held for reading in recording.readings)
    assert runs_out(recording, int(limit_in_peaks * peak)) == is_told


def test_a_leak_that_pauses_stays_the_verdict(workspace):
    source = """
        import os, time
        kept = []
        while True:
            if not os.path.exists("rest"):
                kept.append(os.urandom(20_000))
            time.sleep(0.02)
        """
    job = workspace.start(sys.executable, workspace.write("train.py", source))
    assert next_said(job).startswith("stanch: LEAK")
    (workspace.folder / "rest").touch()
    report = workspace.report_when(lambda report: any(f["is_paused"] for f in report["findings"]))
    assert report["verdict"] == "leak" and len(report["alarms"]) == 1


def test_a_warning_is_withdrawn_once_the_line_runs_and_the_holder_stays_level(workspace):
    source = """
        import os, time
        kept = []
        while True:
            kept.append(os.urandom(20_000))
            if os.path.exists("full"):
                getattr(kept, "pop")(0)
            time.sleep(0.02)
        """
    job = workspace.start(sys.executable, workspace.write("train.py", source))
    assert next_said(job).startswith("stanch: LEAK")
    (workspace.folder / "full").touch()
    assert next_said(job) == (
        "stanch: WITHDRAWN: global kept was called a leak, but it has levelled off.\n"
    )
    (workspace.folder / "full").unlink()
    assert next_said(job).startswith("stanch: LEAK")
