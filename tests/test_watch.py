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
    # From a user namespace of its own, stanch may not read this process.
    done = workspace.plain("unshare", "-r", workspace.command, "watch", str(os.getpid()))
    assert done.returncode == 2 and "with sudo" in done.stderr
