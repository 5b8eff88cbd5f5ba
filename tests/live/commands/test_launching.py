"""Whatever is wrong with its surroundings, the job runs, and stanch says what it could not do."""

import fcntl
import json
import os
import signal
import subprocess
import sys
import time

import pytest
from namespaces import after, as_init, on_host
from workspaces import next_said

from stanch.recording import MAGIC
from stanch.recording.reader import read_parts
from stanch.units import MB

JOB = [sys.executable, "-c", "import time; print('ran'); time.sleep(4); exit(7)"]


def run_after(workspace, commands, *words):
    return workspace.plain(*after(commands), workspace.command, "run", "--out", "rec", *words)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("second_host", ["alpha", "beta"])
def test_a_killed_run_is_followed_by_another_attempt(workspace, second_host):
    workspace.write("rec/notes.txt", "the user's own")
    workspace.start("cat", within=on_host("alpha"))
    workspace.recording_when(lambda recording: recording.readings[3:])
    workspace.close()
    before = contents(workspace.folder / "rec")

    second = workspace.start("sh", "-c", "cat; exit 7", within=on_host(second_host))
    assert second.stderr.readline() == f"stanch: recording in {workspace.folder / 'rec'}\n"
    assert "the last attempt, on alpha: The recording of cat stops" in second.stderr.readline()
    second.communicate()
    assert second.returncode == 7 and before.items() < contents(workspace.folder / "rec").items()
    report = workspace.report()
    assert [machine["name"] for machine in report["machines"]] == [second_host]
    assert report["job"]["exit_code"] == 7 and "attempt 2 of 2" in report["notes"][-1]
    first = json.loads(workspace.stanch("report", "rec", "--json", "--attempt", "1").stdout)
    assert (first["job"]["program"], first["job"]["host"]) == ("cat", "alpha")
    assert "has no attempt 3" in workspace.stanch("report", "rec", "--attempt", "3").stderr


def test_an_attempt_that_is_killed_at_once_is_one_of_its_own(workspace):
    workspace.run("sleep", "1", check=True)
    workspace.write("rec/next.stanch", "").write_bytes(MAGIC)
    run = workspace.start("cat")
    assert "the last attempt ended before it had recorded anything" in next_said(run)
    assert "attempt 3 of 3" in workspace.report()["notes"][-1]
    assert "Not watched" not in workspace.stanch("report", "rec", "--attempt", "1").stdout


@pytest.mark.parametrize(
    ("commands", "reason"),
    [
        ("mkdir rec && mount -t tmpfs -o ro none rec", "Read-only file system"),
        ("mkdir rec && mount -t tmpfs -o size=4k none rec && echo > rec/f", "No space left"),
        ("touch rec", "It is a file"),
    ],
)
def test_a_folder_that_takes_no_recording_is_passed_over(workspace, commands, reason):
    done = run_after(workspace, commands, *JOB)
    assert (done.returncode, done.stdout) == (7, "ran\n")
    assert f"stanch: cannot record in rec: {reason}" in done.stderr
    assert "exited with code 7" in workspace.stanch("report").stdout


def test_with_no_folder_at_all_the_job_is_still_diagnosed(workspace):
    folders = "$PWD /tmp /var/tmp"
    read_only = f"for f in {folders}; do mount --bind $f $f; mount -o remount,ro,bind $f; done"
    done = run_after(workspace, f"{read_only} && cd $PWD", *JOB)
    assert (done.returncode, done.stdout) == (7, "ran\n")
    assert "diagnosed, but not saved" in done.stderr and "exited with code 7" in done.stderr


@pytest.mark.parametrize(
    ("hidden", "said"),
    [
        ("import numpy; print(numpy.__path__[0] + '/_core')", "the job runs unwatched"),
        ("import rich; print(rich.__path__[0])", "the diagnosis cannot be shown"),
        ("import stanch; print(stanch.__path__[0] + '/sampler')", "without the sampler"),
        ("print('/proc')", "stanch stopped watching"),
    ],
    ids=["numpy", "rich", "sampler", "proc"],
)
def test_the_job_runs_when_a_part_of_stanch_is_missing(workspace, hidden, said):
    hide = f"mount -t tmpfs none {workspace.plain(sys.executable, '-c', hidden).stdout.strip()}"
    done = run_after(workspace, hide, *JOB)
    assert (done.returncode, done.stdout) == (7, "ran\n")
    assert said in done.stderr and "Traceback" not in done.stderr
    done = run_after(workspace, hide, "--fail-on-leak", "--for", "2", "sleep", "60")
    assert done.returncode == 98


@pytest.mark.parametrize("megabytes", [50, 80, 110, 140, 190, 320])
def test_the_job_ends_as_it_would_under_any_limit_on_address_space(workspace, megabytes):
    done = run_after(workspace, f"ulimit -v {megabytes * 1024}", "sh", "-c", "sleep 4; exit 7")
    assert done.returncode == 7 and "Traceback" not in done.stderr, done.stderr


def test_restarts_and_readings_go_on_while_stderr_is_a_full_pipe(workspace):
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    options = ["--restart", "--restart-signal", "usr1", "--limit", "100M"]
    job = [sys.executable, workspace.job("checkpointing.py"), "3000", "45000", "0"]
    run = workspace.start(*options, *job, stderr=writer)
    output = run.communicate()[0]
    os.close(reader), os.close(writer)
    assert run.returncode == 0 and "attempt 2" in output
    report = workspace.report()
    assert 70 * MB < report["peak"]["held_bytes"] < 100 * MB
    assert report["job"]["unwatched_seconds"] == 0


def test_lines_that_had_to_wait_arrive_in_order(workspace):
    reader, writer = os.pipe()
    size = os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    os.set_blocking(writer, False)
    run = workspace.start("--limit", "2M", sys.executable, "-c", "input()", stderr=writer)
    os.close(writer)
    workspace.recording_when(lambda recording: recording.alarms)
    with open(reader) as log:
        log.read(size)
        assert log.readline().startswith("stanch: recording in")
        assert log.readline().startswith("stanch: OVER LIMIT")
        run.communicate("\n")
        assert "exited with code 0" in log.read()


def test_with_stderr_closed_nothing_is_said_into_the_recording(workspace):
    assert run_after(workspace, "exec 2>&-", "--limit", "2M", *JOB).returncode == 7
    [part] = read_parts(workspace.folder / "rec")
    assert part.end.exit_code == 7 and not part.gaps


def children_of(pid):
    with open(f"/proc/{pid}/task/{pid}/children") as file:
        return [*map(int, file.read().split())]


def held_up_in_its_imports(workspace, *words, within=()):
    """Start stanch, and return it paused just before it imports its command line."""
    source = """
        import sys, types
        from stanch.__main__ import main

        def hold_up(name, *_):
            if name == "stanch.cli.main":
                print("importing", flush=True)
                input()

        sys.meta_path.insert(0, types.SimpleNamespace(find_spec=hold_up))
        main()
    """
    run = workspace.spawn([*within, sys.executable, workspace.write("early.py", source), *words])
    assert run.stdout.readline() == "importing\n"
    return run


def test_as_pid_1_it_obeys_a_signal_that_comes_before_the_job(workspace):
    run = held_up_in_its_imports(workspace, "run", "touch", "started", within=as_init())
    os.kill(*children_of(run.pid), signal.SIGTERM)
    assert run.wait(60) == 128 + signal.SIGTERM and not (workspace.folder / "started").exists()


def test_ctrl_c_at_any_moment_of_an_attach_shows_no_traceback(workspace):
    job = workspace.spawn([sys.executable, "-c", "import time\nwhile 1: object(); time.sleep(.01)"])
    early = held_up_in_its_imports(workspace, "attach", str(job.pid))
    early.send_signal(signal.SIGINT)
    assert (early.wait(60), early.stderr.read()) == (-signal.SIGINT, "")
    for library in ("_core", "numpy", "psutil"):
        doctor = workspace.spawn([workspace.command, "attach", str(job.pid)])
        while library not in subprocess.getoutput(f"cat /proc/{doctor.pid}/maps"):
            time.sleep(0.005)
        doctor.send_signal(signal.SIGINT)
        assert "Traceback" not in doctor.communicate()[1]
    assert job.poll() is None
