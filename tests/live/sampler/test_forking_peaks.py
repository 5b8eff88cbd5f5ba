"""A page that forks share counts once, in every reading and at every peak."""

import sys
import textwrap

import pytest

from stanch.diagnose.machines import diagnose_job
from stanch.recording.events import PeakReading
from stanch.recording.reader import read_parts
from stanch.units import MB

HELD, SLACK = 200 * MB, 60 * MB
PRELUDE = f"""
import mmap, os, socket, subprocess, time

def fill(size={HELD}):
    return bytearray(b"x") * size

def fork(work):
    if pid := os.fork():
        return pid
    work()
    os._exit(0)

def in_forks(count, work):
    for pid in [fork(work) for _ in range(count)]:
        os.waitpid(pid, 0)

def for_a_while(seconds=6):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        yield

def little_work():
    fill(4 << 20)
    time.sleep(0.05)

time.sleep(1)
"""
SHARING = {
    "forks that come and go": """
        data = fill()
        for _ in for_a_while():
            in_forks(3, lambda: time.sleep(0.01))
    """,
    # The child searches this path while it still has its parent's memory.
    "subprocess": """
        data, path = fill(), ":".join(f"/none/{n}" for n in range(5000)) + ":/bin"
        for _ in for_a_while():
            subprocess.run(["true"], env={"PATH": path})
    """,
    "what the parent has just gained": """
        for _ in for_a_while():
            data = fill()
            in_forks(3, little_work)
            del data
    """,
    "an array that nobody has written": """
        data, unwritten = fill(), bytes(1 << 30)
        for _ in for_a_while():
            in_forks(2, little_work)
    """,
    "what the parent has let go": """
        for _ in for_a_while():
            data = fill()
            pids = [fork(lambda: time.sleep(0.7)) for _ in range(3)]
            del data
            for pid in pids:
                os.waitpid(pid, 0)
    """,
    "a spike just after a worker has gone": """
        for _ in for_a_while():
            in_forks(1, lambda: (fill(), time.sleep(1)))
            fill()
    """,
    "a spike just after a worker's": """
        for _ in for_a_while():
            in_forks(1, fill)
            fill()
            time.sleep(0.3)
    """,
    "a spike in a dip of its parent's": """
        ours, theirs = socket.socketpair()
        def serve():
            while theirs.recv(1) == b"x":
                fill()
                time.sleep(0.15)
                theirs.send(b"x")
        pid = fork(serve)
        for _ in for_a_while(12):
            data = fill()
            time.sleep(1.5)
            del data
            time.sleep(0.15)
            ours.send(b"x")
            ours.recv(1)
        ours.send(b"-")
        os.waitpid(pid, 0)
    """,
    "orphans": """
        data = fill()
        for _ in for_a_while():
            in_forks(2, lambda: fork(lambda: time.sleep(0.8)))
            time.sleep(1)
    """,
}
OWNING = {
    "a brief block": """
        data = fill()
        for _ in for_a_while():
            time.sleep(1)
            in_forks(1, fill)
    """,
    "a spike just before a worker goes": """
        ours, theirs = socket.socketpair()
        pid = fork(lambda: (fill(), theirs.send(b"x"), theirs.recv(1)))
        ours.recv(1)
        time.sleep(2)
        fill()
        ours.send(b"x")
        os.waitpid(pid, 0)
        time.sleep(1)
    """,
    "a spike just before a worker that has resized its block goes": """
        ours, theirs = socket.socketpair()
        def grow():
            data = fill()
            data += b"x"
            theirs.send(b"x")
            theirs.recv(1)
            os._exit(0)
        pid = fork(grow)
        ours.recv(1)
        time.sleep(2)
        fill()
        ours.send(b"x")
        os.waitpid(pid, 0)
        time.sleep(1)
    """,
    "a copy on write": """
        def write():
            data[:: mmap.PAGESIZE] = bytes(len(data) // mmap.PAGESIZE)
            time.sleep(4)
        data = fill()
        in_forks(1, write)
    """,
    "a block in each worker": """
        data = fill()
        in_forks(4, lambda: (fill(len(data) // 4), time.sleep(4)))
    """,
}


def record(workspace, source):
    workspace.write("job.py", PRELUDE + textwrap.dedent(source))
    done = workspace.run(sys.executable, "job.py")
    assert done.returncode == 0, done.stderr
    return read_parts(workspace.folder / "rec")[0]


def peak_when_delayed(workspace, when, source):
    workspace.write("job.py", PRELUDE + textwrap.dedent(source))
    doctor = [sys.executable, workspace.job("delayed_doctor.py"), when, "run", "--out", "rec"]
    workspace.spawn([*doctor, sys.executable, "job.py"]).communicate()
    return workspace.report()["peak"]["held_bytes"]


@pytest.mark.parametrize("name", SHARING)
def test_shared_pages_count_once(workspace, name):
    record(workspace, SHARING[name])
    peak = workspace.report()["peak"]
    assert HELD < peak["held_bytes"] < HELD + SLACK
    assert sum(line["bytes"] for line in peak["lines"]) < HELD + SLACK


def test_a_peak_has_no_line_of_a_worker_that_only_the_nearest_reading_saw(workspace):
    source = """
        in_forks(1, lambda: (fill(), time.sleep(4)))
        data = fill()
        time.sleep(4)
    """
    recording = record(workspace, source)
    readings = sorted(recording.readings, key=lambda reading: reading.held, reverse=True)
    with_worker, alone = (next(r for r in readings if len(r.processes) == n) for n in (2, 1))
    held = readings[0].held + MB
    recording.peak_readings[:] = [PeakReading(with_worker.time + 0.01, held, alone.processes)]
    peak = diagnose_job([recording]).peak
    assert peak.held_bytes == held and sum(line.bytes for line in peak.lines) < HELD + SLACK


def test_a_spike_after_a_reading_is_not_added_to_a_worker_that_was_in_it(workspace):
    source = """
        for _ in for_a_while(12):
            in_forks(1, lambda: (fill(), time.sleep(3.2)))
            fill()
    """
    assert HELD < peak_when_delayed(workspace, "after", source) < HELD + SLACK


def test_a_block_that_is_let_go_during_a_reading_is_not_added_to_the_fork_that_keeps_it(workspace):
    source = """
        for _ in for_a_while(12):
            data = fill()
            pid = fork(lambda: time.sleep(5))
            time.sleep(1.5)
            del data
            os.waitpid(pid, 0)
    """
    assert HELD < peak_when_delayed(workspace, "during", source) < HELD + SLACK


@pytest.mark.parametrize("wait", [2, 2.15, 2.3])
def test_a_parent_that_ends_in_its_last_dip_is_not_added_to_a_spike(workspace, wait):
    """The waits differ, so that in one of them no reading is likely to see the dip."""
    source = f"""
        ours, theirs = socket.socketpair()
        pid = fork(lambda: (theirs.recv(1), fill()))
        data = fill()
        time.sleep({wait})
        del data
        time.sleep(0.15)
        ours.send(b"x")
        os.waitpid(pid, 0)
    """
    record(workspace, source)
    assert HELD < workspace.report()["peak"]["held_bytes"] < HELD + SLACK


@pytest.mark.parametrize("name", OWNING)
def test_what_a_fork_has_of_its_own_counts_too(workspace, name):
    record(workspace, OWNING[name])
    assert 2 * HELD < workspace.report()["peak"]["held_bytes"] < 2 * HELD + SLACK


def test_a_job_never_holds_less_than_its_largest_process(workspace):
    for reading in record(workspace, SHARING["forks that come and go"]).readings:
        assert all(reading.held >= usage.anonymous for usage in reading.processes.values())


def most_in_lines(recording):
    mains = [key for key, process in recording.processes.items() if process.main]
    usages = [r.processes[key] for r in recording.readings for key in mains if key in r.processes]
    return max(sum(size for size, _ in usage.sites.values()) for usage in usages)


def test_what_a_parent_wrote_just_before_a_fork_is_still_its_own(workspace):
    source = """
        data = fill()
        in_forks(1, lambda: time.sleep(4))
    """
    assert HELD * 0.95 < most_in_lines(record(workspace, source)) < HELD + SLACK


def test_pages_that_were_only_read_count_for_nothing(workspace):
    source = """
        data = bytes(1 << 30)
        data.count(b"x")
        time.sleep(4)
    """
    assert most_in_lines(record(workspace, source)) < SLACK
