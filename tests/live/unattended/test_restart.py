"""`stanch run --restart`."""

import json
import re
import signal
import socket
import sys

import pytest

from stanch.recording.reader import read_parts
from stanch.units import MB

OPTIONS = ["--restart", "--restart-signal", "usr1", "--limit", "100M"]
GOES_ON = """
    import os, signal, time
    signal.signal(signal.SIGUSR1, lambda *_: print("saving", flush=True))
    print("up", flush=True)
    kept = []
    while True:
        kept.append(os.urandom(150_000))
        time.sleep(0.02)
"""


@pytest.mark.slow
def test_a_trainer_that_leaks_three_times_its_limit_does_every_step(workspace):
    steps, leak = 7_000, 45_000
    assert steps * leak > 3 * 100 * MB
    # The launchers would die of the signal, and the shell must not write `done` too soon.
    launcher = workspace.write("launch.py", "import subprocess, sys; subprocess.run(sys.argv[1:])")
    script = (
        f'"$0" {launcher} "$0" {workspace.job("checkpointing.py")} {steps} {leak} 0; echo >>done'
    )
    run = workspace.start(*OPTIONS, "sh", "-c", script, sys.executable)
    output, page = run.communicate()
    assert run.returncode == 0, page
    done, _ = json.loads((workspace.folder / "checkpoint.json").read_text())
    assert done == list(range(steps)) and (workspace.folder / "done").read_text() == "\n"
    attempts = workspace.report()["job"]["attempts"]
    assert attempts >= 4 and output.split()[1::2] == [str(n + 1) for n in range(attempts)]
    [recording] = read_parts(workspace.folder / "rec")
    assert max(reading.held for reading in recording.readings) < 100 * MB
    assert f"over {attempts} attempts" in page and "read no file" not in page


def test_it_gives_up_when_restarts_come_too_fast_and_lets_the_job_run(workspace):
    job = [sys.executable, workspace.job("checkpointing.py"), "2800", "40000", "40000", "6"]
    done = workspace.run(*OPTIONS, *job)
    assert done.returncode == 0 and done.stdout.count("attempt") == 3
    assert "stanch: No more restarts: 2 attempts in a row came near the limit" in done.stderr
    # The first attempt looked steady while it saved, which must not cost the second its margin.
    _, second = re.findall(r"([\d.]+) MB left of", done.stderr)
    assert float(second) > 10


def test_a_job_that_will_not_end_is_ended_after_the_wait(workspace):
    run = workspace.start(
        *OPTIONS, "--restart-wait", "2", sys.executable, workspace.write("job.py", GOES_ON)
    )
    assert [run.stdout.readline() for _ in range(3)] == ["up\n", "saving\n", "up\n"]


def test_a_job_that_is_cancelled_while_it_saves_stays_ended(workspace):
    run = workspace.start(*OPTIONS, sys.executable, workspace.write("job.py", GOES_ON))
    assert run.stdout.readline() == "up\n"
    assert run.stdout.readline() == "saving\n"
    run.terminate()
    assert "No more restarts: the job was told to end" in run.communicate()[1]
    assert run.returncode == -signal.SIGTERM and workspace.report()["job"]["attempts"] == 1


def test_a_job_that_could_not_save_is_left_to_run(workspace):
    script = workspace.write("job.py", GOES_ON.replace("SIGUSR1", "SIGUSR2"))
    run = workspace.start(*OPTIONS, sys.executable, script)
    assert any("nothing in the job handles SIGUSR1" in line for line in run.stderr)
    assert run.poll() is None


def test_a_job_that_fails_by_itself_is_not_restarted(workspace):
    done = workspace.run(*OPTIONS, "sh", "-c", "echo $STANCH_ATTEMPT; exit 3")
    assert (done.returncode, done.stdout) == (3, "1\n")


STARTS_OVER = """
    import os, signal, socket, sys, time
    told = []
    signal.signal(signal.SIGUSR1, lambda *_: told.append(True))
    store = [socket.create_connection(("127.0.0.1", int(port))) for port in sys.argv[1:]]
    with open("log", "a+") as log:
        print("attempt", os.environ["STANCH_ATTEMPT"], file=log)
    kept = []
    while not told:
        kept.append(os.urandom(80_000))
        time.sleep(0.02)
    with open("never loaded", "w") as file:
        print(len(kept), file=file)
"""


def test_a_job_that_starts_over_each_time_is_left_to_run(workspace):
    run = workspace.start(*OPTIONS, sys.executable, workspace.write("job.py", STARTS_OVER))
    assert any("No more restarts: it makes no progress" in line for line in run.stderr)
    assert (workspace.folder / "log").read_text().count("attempt") == 3 and run.poll() is None


def test_a_job_that_may_save_over_a_connection_is_warned_and_restarted(workspace):
    with socket.create_server(("127.0.0.1", 0)) as store:
        script = workspace.write("job.py", STARTS_OVER)
        run = workspace.start(*OPTIONS, sys.executable, script, str(store.getsockname()[1]))
        assert any("Unless the job saves over the network" in line for line in run.stderr)
        assert any("starting attempt 4" in line for line in run.stderr)
