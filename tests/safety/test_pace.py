"""A job that rewrites its heap waits for its copy, so that the copy stays small."""

import os
import re
import signal
import sys
import time
from pathlib import Path

import pytest
from workspaces import PATIENCE_SECONDS

from stanch.collect.sampler.tables import SamplerTables
from stanch.collect.system.host import LOCAL
from stanch.recording.reader import read_parts

JOB = """
    import gc, os, random, sys, time
    def train():
        replay = [(n + 1000, [n * 0.5]) for n in range(2_000_000)]
        kept = []
        print(os.getpid(), flush=True)
        if os.path.exists("wait"):
            os.unlink("wait")
        while not os.path.exists("stop"):
            kept.append(b"k" * 20_000 + b"%d" % len(kept))
            if sys.argv[1] == "reads":
                errors = [action - state[0] for action, state in random.choices(replay, k=20_000)]
            elif sys.argv[1] == "collects":
                gc.collect()
            time.sleep(0.02)
        [str(n) for n in range(1_000_000)]  # for hours, if it were still held back
        open("done", "w").close()
    train()
"""


def holders_with_proof(report):
    return [f["holder"] for f in report["findings"] if f["verdict"] == "leak" and f["proof"]]


def bytes_migrated():
    """Return the bytes that the kernel has moved, as it does to make other tests' huge pages."""
    counts = re.findall(r"pgmigrate_success (\d+)", Path("/proc/vmstat").read_text())
    return 4096 * sum(map(int, counts))


def forced(workspace, habit):
    (workspace.folder / "wait").touch()
    workspace.forced(2, sys.executable, workspace.write("job.py", JOB), habit)
    return workspace.report()


def test_the_probe_does_not_build_a_locals_data_again(workspace):
    report = forced(workspace, "rests")
    assert 0 < report["footprint"]["snapshot_bytes"] < report["peak"]["held_bytes"] / 4


def test_the_probe_does_not_write_to_the_globals_of_libraries(workspace):
    """Each global here lies on a page of its own, as a framework's globals nearly do."""
    source = """
        import os, time
        vars(os).update({f"name_{n}": b"x" * 4096 + b"%d" % n for n in range(60_000)})
        os.unlink("wait")
        while not os.path.exists("stop"):
            [str(n) for n in range(100)]
            time.sleep(0.02)
    """
    (workspace.folder / "wait").touch()
    workspace.forced(2, sys.executable, workspace.write("job.py", source))
    report = workspace.report()
    assert 0 < report["footprint"]["snapshot_bytes"] < report["peak"]["held_bytes"] / 2


def test_a_job_that_reads_all_over_its_heap_gets_a_small_copy(workspace):
    """The aim is a quarter, which a late check can overshoot. `make wide` measures the size."""
    report = forced(workspace, "reads")
    assert 0 < report["footprint"]["snapshot_bytes"] < report["peak"]["held_bytes"] / 3
    [snapshots] = read_parts(workspace.folder / "rec")[0].snapshots.values()
    assert any(node.label == "train() local kept" for node in snapshots[-1].nodes)
    assert report["pauses"]["seconds"] > report["pauses"]["count"] * snapshots[-1].pause


def test_a_job_that_reads_all_over_its_heap_keeps_its_pages_where_they_are(workspace):
    """A page that the job writes to while a copy lives moves, and scattered pages are slower."""
    source = """
        import os, random, struct, time
        replay = [(n + 1000, [n * 0.5]) for n in range(2_000_000)]
        def frames():
            with open("/proc/self/pagemap", "rb", buffering=0) as pagemap:
                entries = [os.pread(pagemap.fileno(), 8, id(t) // 4096 * 8) for t in replay[::500]]
            return [struct.unpack("Q", entry)[0] % 2**55 for entry in entries]
        before = frames()
        os.unlink("wait")
        while not os.path.exists("stop"):
            errors = [action - state[0] for action, state in random.choices(replay, k=200)]
        moved = sum(old != new for old, new in zip(before, frames()))
        open("moved", "w").write(f"{moved / len(before)} {any(before)}")
    """
    (workspace.folder / "wait").touch()
    migrated = -bytes_migrated()
    workspace.forced(1, sys.executable, workspace.write("job.py", source))
    migrated += bytes_migrated()
    moved, has_frames = (workspace.folder / "moved").read_text().split()
    if has_frames == "False":
        pytest.skip("only root can see where a page lies")
    assert float(moved) < 0.05 + migrated / workspace.report()["peak"]["held_bytes"]


GROWING = """
    import collections, os, sys, time
    kept, rewards = eval(sys.argv[1]), []
    def step(n):
        transition = (n + 1000, [n * 0.5, n * 0.25], f"step {n}")
        kept.update({n: transition}) if type(kept) is dict else kept.append(transition)
        if n % 20 == 0:
            rewards.append(n * 1.5)
    for n in range(1_500_000):
        step(n)
    while not os.path.exists("stop"):
        for n in range(n + 1, n + 101):
            step(n)
        time.sleep(0.02)
"""


@pytest.mark.parametrize("container", ["[]", "{}", "collections.deque()"])
def test_most_of_a_heap_is_proved_by_a_part_if_other_objects_lie_between(workspace, container):
    workspace.start(sys.executable, workspace.write("job.py", GROWING), container)
    report = workspace.report_when(lambda report: "global kept" in holders_with_proof(report))
    [proof] = [f["proof"] for f in report["findings"] if f["holder"] == "global kept"]
    assert re.match(r"Releasing \d+% of it", proof)
    assert report["footprint"]["snapshot_bytes"] < report["peak"]["held_bytes"] / 4


def test_letting_go_of_a_few_items_does_not_write_to_all_the_others(workspace):
    """The ring keeps its length, so its items are what grows and what the probe releases."""
    source = """
        import os, time
        def transition(n, size):
            return (n + 1000, [n * 0.5] * 4, b"x" * size + b"%d" % n)
        ring = [transition(n, 1) for n in range(2_000_000)]
        os.unlink("wait")
        n = 0
        while not os.path.exists("stop"):
            n += 1
            ring[n] = transition(n, 50_000)
            time.sleep(0.02)
        os._exit(0)  # freeing the ring would write to it all
    """
    (workspace.folder / "wait").touch()
    workspace.forced(3, sys.executable, workspace.write("job.py", source))
    report = workspace.report()
    [snapshots] = read_parts(workspace.folder / "rec")[0].snapshots.values()
    assert any(proof.freed for snapshot in snapshots for proof in snapshot.proofs)
    assert report["footprint"]["snapshot_bytes"] < report["peak"]["held_bytes"] / 4


def test_a_job_that_cannot_be_held_back_still_gets_its_answer(workspace):
    workspace.start(sys.executable, workspace.write("job.py", JOB), "collects")
    workspace.report_when(lambda report: holders_with_proof(report) == ["train() local kept"])


@pytest.mark.parametrize("blow", [signal.SIGSTOP, signal.SIGKILL], ids=["stopped", "killed"])
def test_a_job_goes_on_if_the_doctor_fails_while_it_waits(workspace, blow):
    (workspace.folder / "wait").touch()
    run = workspace.spawn(
        workspace.forcing(1000, sys.executable, workspace.write("job.py", JOB), "reads")
    )
    pid = int(run.stdout.readline())
    tables, deadline = SamplerTables.find(LOCAL, pid), time.monotonic() + PATIENCE_SECONDS
    while not tables.header().held_ns:
        assert time.monotonic() < deadline
        time.sleep(0.01)
    os.kill(run.pid, blow)
    tables.close()
    (workspace.folder / "stop").touch()
    while not (workspace.folder / "done").exists():
        assert time.monotonic() < deadline
        time.sleep(0.1)
    os.kill(run.pid, signal.SIGCONT)
