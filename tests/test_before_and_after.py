"""A job is the same once a snapshot or a visit is over. Speed is for `make overhead` to judge."""

import json
import platform
import re
import signal
from pathlib import Path

import pytest

HUGE_PAGES = Path("/sys/kernel/mm/transparent_hugepage/enabled")
HAS_HUGE_PAGES = HUGE_PAGES.exists() and "[never]" not in HUGE_PAGES.read_text()
CAN_JOIN = [int(number) for number in re.findall(r"\d+", platform.release())[:2]] >= [6, 1]
# These give an allocator the huge pages that it would have with THP at `always`.
FROM_MALLOC = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
BUFFERS = {
    "numpy": {},
    "torch": {"THP_MEM_ALLOC_ENABLE": "1"},
    "jax": FROM_MALLOC,
    "frames": FROM_MALLOC | {"MALLOC_TOP_PAD_": str(64 << 20)},
    "pointers": {},
}
FEW_FAULTS = 50  # of 65,536 pages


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
def test_a_visit_leaves_the_job_as_it_was(workspace, job, buffer):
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
