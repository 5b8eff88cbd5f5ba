"""A job is the same after a snapshot or an attachment. Speed is for `make overhead` to judge."""

import json
import platform
import re
import signal
import sys
from pathlib import Path

import pytest

HUGE_PAGES = Path("/sys/kernel/mm/transparent_hugepage/enabled")
HAS_HUGE_PAGES = HUGE_PAGES.exists() and "[never]" not in HUGE_PAGES.read_text()
KERNEL = [int(number) for number in re.findall(r"\d+", platform.release())[:2]]
CAN_JOIN = KERNEL >= [6, 1]
# These settings give an allocator the huge pages that it would have with THP at `always`.
FROM_MALLOC = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
BUFFERS = {
    "numpy": {},
    "torch": {"THP_MEM_ALLOC_ENABLE": "1"},
    "jax": FROM_MALLOC,
    "frames": FROM_MALLOC | {"MALLOC_TOP_PAD_": str(64 << 20)},
    "pointers": {},
}
FEW_FAULTS = 50  # The buffer has 65,536 pages.


def assert_same(output, buffer):
    result = json.loads(output.splitlines()[-1])
    before, after = result["before"], result["after"]
    print(f"a pass took {before.pop('seconds'):.4f} s before, {after.pop('seconds'):.4f} s after")
    huge = before.pop("huge"), after.pop("huge")
    if HAS_HUGE_PAGES and (CAN_JOIN or buffer != "pointers"):
        assert 0 < huge[0] <= huge[1]
    assert after.pop("faults") <= before.pop("faults") + FEW_FAULTS
    assert after == before
    assert result["fork"]


@pytest.fixture
def job(workspace, framework_python, buffer):
    workspace.env |= BUFFERS[buffer]
    (workspace.folder / "wait").touch()
    return [framework_python, workspace.job("self_examining.py"), buffer]


@pytest.mark.parametrize("buffer", BUFFERS)
def test_snapshots_leave_the_job_as_it_was(workspace, job, buffer):
    assert_same(workspace.forced(3, *job), buffer)


@pytest.mark.parametrize("buffer", ["numpy", "frames", "pointers"])
def test_attaching_leaves_the_job_as_it_was(workspace, job, buffer):
    run = workspace.spawn(job)
    assert run.stdout.readline() == "up\n", run.stderr.read()
    doctor = workspace.spawn([workspace.command, "attach", "--out", "rec", str(run.pid)])
    assert any(line.startswith("The job holds") for line in doctor.stderr)
    doctor.send_signal(signal.SIGINT)
    doctor.communicate()
    (workspace.folder / "stop").touch()
    output, errors = run.communicate()
    assert run.returncode == 0, errors
    assert_same(output, buffer)


COLD_HEAP = """
    import mmap, os, resource, time
    def faults():
        return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
    def resident():
        return int(open("/proc/self/statm").read().split()[1]) * mmap.PAGESIZE
    def work(seconds):
        time.sleep(seconds)
        [str(n) for n in range(5000)]
    parts = [[(n + 1000, n * 0.5) for n in range(20_000)] for _ in range(60)]
    holes = mmap.mmap(-1, 64 << 20, mmap.MAP_PRIVATE)
    holes.madvise(mmap.MADV_NOHUGEPAGE)
    holes[:: 8 * mmap.PAGESIZE] = bytes(len(holes) // 8 // mmap.PAGESIZE)
    before = resident()
    os.unlink("wait")
    while not os.path.exists("stop"):
        work(0.02)
    open("wait", "w").close()
    for part in parts:  # reading one makes it writable, so each try takes another
        for _ in range(10):
            work(0.05)
        added = -faults()
        sum(number for number, _ in part)
        added += faults()
        if added < 20:
            break
    for _ in range(40):
        work(0.05)
    print(added, (resident() - before) >> 20)
"""


@pytest.mark.skipif(KERNEL < [5, 14], reason="the kernel cannot be asked")
def test_objects_that_were_not_touched_are_writable_again_and_holes_stay_holes(workspace):
    """Read-only pages among writable ones slow down address translation for all of them."""
    (workspace.folder / "wait").touch()
    output = workspace.forced(1, sys.executable, workspace.write("job.py", COLD_HEAP))
    faults, grown_mb = map(int, output.split())
    assert faults < 20  # The part has 600 pages.
    assert grown_mb < 16
