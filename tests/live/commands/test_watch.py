"""`stanch watch`, on a job that stanch did not start."""

import os
import signal
import sys

import pytest

from stanch.units import MB

JOB = """
    import os, time
    kept = []
    is_child = os.fork() == 0
    while True:
        kept.append(os.urandom(20_000) if is_child else None)
        time.sleep(0.02)
"""


def test_it_finds_the_process_that_grows_and_leaves_the_job_alone(workspace):
    job = workspace.spawn([sys.executable, workspace.write("job.py", JOB)])
    watch = workspace.spawn(
        [workspace.command, "watch", "--out", "rec", "--limit", "4G", str(job.pid)]
    )
    assert "watching job.py" in watch.stderr.readline()
    assert watch.stderr.readline().startswith("stanch: GROWING")
    watch.send_signal(signal.SIGINT)
    page = watch.communicate()[0]
    assert (watch.returncode, job.poll()) == (0, None)
    assert "malloc's main heap: small" in page and "Under `stanch run`" in page
    report = workspace.report()
    [finding] = report["findings"]
    assert (finding["verdict"], finding["process"]["main"]) == ("undecided", False)
    assert finding["bytes_per_second"] == pytest.approx(MB, rel=0.5)
    assert report["forecast"]["seconds_left"] > 0 and report["job"]["state"] == "unfinished"


def test_it_ends_with_the_job_and_claims_no_exit_code(workspace):
    job = workspace.spawn(["cat"])
    watch = workspace.spawn([workspace.command, "watch", "--out", "rec", str(job.pid)])
    watch.stderr.readline()
    job.stdin.close()
    assert "cat ended after" in watch.communicate()[0]
    assert workspace.report()["job"]["exit_code"] is None


def test_a_permission_failure_says_what_to_do(workspace):
    # From a user namespace of its own, stanch is not allowed to read this process.
    done = workspace.plain("unshare", "-r", workspace.command, "watch", str(os.getpid()))
    assert done.returncode == 2 and "with sudo" in done.stderr


EXECS_LATE = """
    import os, sys
    if os.fork() == 0:
        os.read(0, 1)
        os.execv(sys.executable, [sys.executable, "child.py"])
    os.wait()
"""


def test_a_child_that_was_seen_before_its_exec_is_no_fork_afterwards(workspace):
    # This also happens under `stanch run` on a busy machine, if the exec comes before the doctor
    # has opened the sampler's tables.
    workspace.write("child.py", "input()")
    job = workspace.spawn([sys.executable, workspace.write("launch.py", EXECS_LATE)])
    workspace.spawn([workspace.command, "watch", "--out", "rec", str(job.pid)])
    workspace.recording_when(lambda r: any(p.forked and p.parent for p in r.processes.values()))
    print(file=job.stdin, flush=True)
    recording = workspace.recording_when(
        lambda r: any(process.name == "child.py" for process in r.processes.values())
    )
    assert [p.forked for p in recording.processes.values() if p.name == "child.py"] == [False]
