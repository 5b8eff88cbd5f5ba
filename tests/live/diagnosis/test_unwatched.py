"""A job that stanch could not watch throughout is never reported as healthy."""

import os
import signal
import sys
import time

import pytest
import stored
from namespaces import after

from stanch.diagnose.machines import diagnose_job
from stanch.recording.events import Gap

# This job is level until a line of input tells it to leak, and it ends at the next line.
JOB = """
    import os, select, sys
    kept = []
    input()
    while not select.select([sys.stdin], [], [], 0.02)[0]:
        kept.append(os.urandom(20_000))
"""


def until_steady(workspace, *command):
    options = ["run", "--out", "rec", "--fail-on-leak", sys.executable]
    run = workspace.spawn([*command, *options, workspace.write("job.py", JOB)])
    workspace.report_when(lambda report: report["verdict"] == "steady")
    return run


def test_a_leak_behind_a_stopped_doctor_is_not_steady(workspace):
    run = until_steady(workspace, workspace.command)
    os.kill(run.pid, signal.SIGSTOP)
    print(file=run.stdin, flush=True)
    time.sleep(20)
    print(file=run.stdin, flush=True)
    time.sleep(1)
    os.kill(run.pid, signal.SIGCONT)
    said = run.communicate()[1]
    assert run.returncode == 98 and "UNDECIDED  Not watched for 2" in said
    report = workspace.report()
    assert report["verdict"] == "undecided" and report["job"]["unwatched_seconds"] >= 20


def test_a_leak_after_the_doctors_loop_has_failed_is_not_steady(workspace):
    run = until_steady(workspace, sys.executable, workspace.job("faulty_doctor.py"), "in-the-loop")
    workspace.write("broken", "")
    workspace.recording_when(lambda recording: recording.gaps)
    said = run.communicate("\n")[1]
    assert run.returncode == 98 and "UNDECIDED  Not watched from" in said
    assert "internal error: ZeroDivisionError" in workspace.report()["notes"][0]


def test_a_recording_that_a_full_disk_cuts_short_is_not_steady(workspace):
    (workspace.folder / "rec").mkdir()
    small = after("mount -t tmpfs -o size=1m none rec")
    run = workspace.start("cat", within=small)
    disk = f"/proc/{run.pid}/cwd/rec"
    while "STEADY" not in workspace.stanch("report", disk).stdout:
        time.sleep(2)
    workspace.plain("sh", "-c", f"cat /dev/zero > {disk}/checkpoint")
    assert any("stops early: No space left" in line for line in run.stderr)
    page = workspace.stanch("report", disk).stdout
    assert page.startswith("UNDECIDED  Not watched from") and "No space left" in page
    os.unlink(f"{disk}/checkpoint")
    assert "to see this again" in run.communicate()[1]


def test_a_recording_whose_doctor_was_killed_is_at_once_not_steady(workspace):
    run = until_steady(workspace, workspace.command)
    run.kill()
    run.wait()
    report = workspace.report()
    assert report["verdict"] == "undecided" and "before the job's end" in report["notes"][0]
    assert workspace.stanch("compare", "rec", "rec").returncode == 98


@pytest.mark.parametrize(
    ("name", "seconds", "verdict"),
    [
        ("lidar_onpolicy", 20, "leak"),
        ("lidar_onpolicy-fixed", 20, "undecided"),
        ("lidar_onpolicy-fixed", 0.1, None),
    ],
)
def test_a_gap_is_always_stated_and_decides_only_if_it_could_hide_a_leak(name, seconds, verdict):
    [part] = stored.parts_of(name)
    verdict = verdict or diagnose_job([part]).verdict
    part.add(Gap(5, 5 + seconds, "stanch was stopped"))
    diagnosis = diagnose_job([part])
    assert (diagnosis.verdict, diagnosis.job.unwatched_seconds) == (verdict, seconds)
    assert sum(note.startswith("Not watched for") for note in diagnosis.notes) == 1


@pytest.mark.parametrize(("job", "code"), [("true", 98), ("false", 1)])
def test_a_job_too_short_for_a_verdict_does_not_pass(workspace, job, code):
    assert workspace.run("--fail-on-leak", job).returncode == code


def test_a_peak_before_the_first_reading_counts(workspace):
    job = [sys.executable, "-c", "b'x' * (130 << 20); input()"]
    run = workspace.start("--max-peak", "50M", *job)
    workspace.recording_when(lambda recording: recording.readings[2:])
    run.communicate("\n")
    assert run.returncode == 97


def test_a_failed_diagnosis_does_not_pass(workspace):
    doctor = [sys.executable, workspace.job("faulty_doctor.py"), "everywhere"]
    assert workspace.plain(*doctor, "run", "--fail-on-leak", "sleep", "2").returncode == 98


@pytest.mark.slow
@pytest.mark.parametrize(
    ("size", "cap", "code", "verdict"),
    [(20_000, "1h", 99, "leak"), (0, "1h", 0, "steady"), (0, "5", 98, "undecided")],
)
def test_a_run_ends_once_it_is_decided_or_at_its_cap(workspace, size, cap, code, verdict):
    job = f"import time\nkept = bytearray()\nwhile 1: kept += b'x' * {size}; time.sleep(0.02)"
    options = ["--until-decided", "--for", cap, "--fail-on-leak"]
    done = workspace.run(*options, sys.executable, workspace.write("job.py", job))
    assert (done.returncode, workspace.report()["verdict"]) == (code, verdict)
