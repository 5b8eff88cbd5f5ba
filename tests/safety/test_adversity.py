"""The job runs on unharmed when things go wrong, and stanch says what it could not see."""

import contextlib
import ctypes.util
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from interpreters import find_python

from stanch.diagnose.measure.snapshot_tree import SnapshotTree

JOB = """
    import resource, select, sys
    kept = []
    if sys.argv[1:] == ["cramped"]:
        size = int(open("/proc/self/statm").read().split()[0]) * 4096
        resource.setrlimit(resource.RLIMIT_AS, (size + (200 << 20),) * 2)
    while not select.select([sys.stdin], [], [], 0.02)[0]:
        kept.append(b"x" * 10_000 + b"%d" % len(kept))
    assert all(item.endswith(b"x%d" % index) for index, item in enumerate(kept))
    print("unharmed")
"""


@pytest.fixture
def job(workspace):
    return workspace.write("job.py", JOB).name


def has_proof(recording):
    trees = [SnapshotTree(s) for snapshots in recording.snapshots.values() for s in snapshots]
    return any(c.path(key) == "global kept" and c.freed[key] for c in trees for key in c.freed)


def in_session(leader):
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, ProcessLookupError):
            if os.getsid(process.pid) == leader and process.status() != "zombie":
                found.append(process)
    return found


def assert_ends_unharmed(run):
    output, errors = run.communicate("\n")
    assert output == "unharmed\n", errors
    assert not psutil.wait_procs(in_session(run.pid), timeout=100)[1]
    return errors


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_the_doctor_is_lost_in_the_middle_of_a_snapshot(workspace, job, number):
    run = workspace.start(sys.executable, job)

    def has_copy():
        with contextlib.suppress(psutil.Error):
            return any(c.name() == "stanch-snapshot" for c in psutil.Process(run.pid).children())

    while not has_copy():
        assert run.poll() is None
        time.sleep(0.01)
    run.send_signal(number)
    time.sleep(3)
    print(file=run.stdin, flush=True)
    assert run.stdout.readline() == "unharmed\n"
    run.send_signal(signal.SIGCONT)
    assert run.wait() == (0 if number == signal.SIGSTOP else -number)
    assert not psutil.wait_procs(in_session(run.pid), timeout=100)[1]


def test_dev_shm_may_be_full_and_stays_empty(workspace, job):
    script = 'mount -t tmpfs -o size=4k,nr_inodes=1 none /dev/shm && exec "$@"'
    run = workspace.start(sys.executable, job, within=["unshare", "-rm", "sh", "-c", script, "sh"])
    workspace.recording_when(has_proof)
    assert_ends_unharmed(run)


@pytest.mark.parametrize(
    ("call", "reason"), [("clone", "it could not be copied"), ("seccomp", "could not be sandboxed")]
)
def test_a_refused_call_is_reported(workspace, job, call, reason):
    run = workspace.start(
        sys.executable, job, within=[sys.executable, workspace.job("refuse.py"), call]
    )
    workspace.recording_when(lambda recording: recording.notes)
    assert reason in assert_ends_unharmed(run)


def test_a_job_with_a_filter_of_its_own_is_not_copied(workspace, job):
    run = workspace.start(
        sys.executable, workspace.job("refuse.py"), "clone kills", sys.executable, job
    )
    workspace.recording_when(lambda recording: recording.notes)
    assert "seccomp filter of its own" in assert_ends_unharmed(run)


def test_a_job_near_its_limit_on_address_space(workspace, job):
    run = workspace.start(sys.executable, job, "cramped")
    workspace.recording_when(lambda recording: recording.notes or has_proof(recording))
    assert_ends_unharmed(run)


@pytest.mark.parametrize("name", ["jemalloc", "tcmalloc_minimal"])
def test_another_allocator(workspace, job, name):
    library = ctypes.util.find_library(name) or pytest.skip(f"{name} is not installed")
    run = workspace.start("env", f"LD_PRELOAD={library}", sys.executable, job)
    workspace.recording_when(has_proof)
    assert_ends_unharmed(run)


@pytest.mark.parametrize("way", ["debian", "nested", "uv"])
def test_another_way_to_start_python(workspace, job, framework_python, way):
    uv = [
        os.path.dirname(framework_python) + "/uv",
        "run",
        "--no-project",
        "--offline",
        "--no-cache",
    ]
    command = {
        "uv": [*uv, "--python", sys.executable],
        "debian": [os.path.exists("/usr/bin/python3") and "/usr/bin/python3", "-I"],
        "nested": [workspace.command, "run", "--out", "inner", sys.executable],
    }[way]
    run = workspace.start(command[0] or pytest.skip("it is not installed"), *command[1:], job)
    workspace.recording_when(has_proof)
    assert "internal error" not in assert_ends_unharmed(run)


def test_a_user_without_privileges(workspace, job):
    as_user = ["unshare", "--map-user=1000", "--map-group=1000"]
    run = workspace.start(sys.executable, job, within=as_user)
    workspace.recording_when(has_proof)
    assert "CapEff:\t0000000000000000" in Path(f"/proc/{run.pid}/status").read_text()
    assert "longest pause for a snapshot" in assert_ends_unharmed(run)


@pytest.mark.skipif(os.getuid() != 0, reason="only root can act as another user")
def test_another_user_can_neither_read_nor_command(workspace, job):
    run = workspace.start(sys.executable, job)
    [process] = workspace.recording_when(has_proof).processes.values()
    # The tables and orders are in the job's memory, and requests are the doctor's descriptors.
    ways = [f": {mode}/proc/{process.pid}/mem" for mode in "<>"] + [f"ls /proc/{run.pid}/fd"]
    for way in ways:
        done = subprocess.run(["/bin/sh", "-c", way], user=65534, cwd="/", capture_output=True)
        assert b"Permission denied" in done.stderr
    assert psutil.Process(run.pid).net_connections("all") == []
    assert_ends_unharmed(run)


def test_no_snapshot_is_taken_when_memory_is_nearly_gone(workspace, job):
    workspace.write("meminfo", "MemTotal: 8000000 kB\nMemFree: 90000 kB\nMemAvailable: 90000 kB\n")
    script = 'mount --bind meminfo /proc/meminfo && exec "$@"'
    run = workspace.start(sys.executable, job, within=["unshare", "-rm", "sh", "-c", script, "sh"])
    assert workspace.recording_when(lambda recording: recording.notes).pauses.count == 0
    assert "too little free memory" in assert_ends_unharmed(run)


@pytest.mark.parametrize(
    "way", [["--limit", "700M"], {"SLURM_MEM_PER_NODE": "700"}], ids=["--limit", "Slurm"]
)
def test_no_copy_takes_summed_rss_over_a_limit(workspace, job, way):
    options, variables = (way, {}) if isinstance(way, list) else ([], way)
    script = workspace.write("large.py", f"slots = [0] * (50 << 20)\nexec(open({job!r}).read())")
    run = workspace.start(*options, sys.executable, script, env=workspace.env | variables)
    assert workspace.recording_when(lambda recording: recording.notes).pauses.count == 0
    assert "summed RSS could cross the limit of 700 MB" in " ".join(
        assert_ends_unharmed(run).split()
    )


def test_a_job_50_000_frames_deep_gets_its_snapshots(workspace, job):
    deep = f"""
        import sys
        sys.setrecursionlimit(60_000)
        def descend(depth):
            return descend(depth - 1) if depth else exec(open({job!r}).read(), globals())
        descend(50_000)
    """
    python = find_python("3.12") or pytest.skip("no Python 3.12 was found")
    run = workspace.start(python, workspace.write("deep.py", deep))
    assert not workspace.recording_when(lambda r: r.notes or has_proof(r)).notes
    assert_ends_unharmed(run)


def test_a_limit_on_file_size_is_named(workspace, job):
    run = workspace.start(sys.executable, job, within=["prlimit", "--fsize=60000"])
    workspace.recording_when(lambda recording: recording.notes)
    assert "(ulimit -f)" in " ".join(assert_ends_unharmed(run).split())
