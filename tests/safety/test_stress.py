"""Snapshots and attaches, back to back. `make stress` runs 5,000 and 1,000 of them."""

import json
import os
import sys

import pytest
from interpreters import ROOT

from stanch.collect.snapshot.room import TOO_LARGE

STRESS = ROOT / "tests" / "safety" / "stress"
# Each job gets this percentage of the snapshots. With PyTorch, one takes twenty times as long.
SHARES = {
    "malloc_threads": 18,
    "locks_and_ports": 6,
    "openblas": 6,
    "openmp": 1,
    "grpc_calls": 4,
    "imports": 14,
    "forks": 16,
    "signal_handlers": 14,
    "finalizers": 10,
    "awkward_classes": 10,
    "data_loader": 1,
}
TOTAL = int(os.environ.get("STRESS_SNAPSHOTS", "0"))
ONLY_FOR_ATTACH = ["blocking_calls", "loader", "libc_as_data"]
ATTACHES = int(os.environ.get("STRESS_ATTACHES", "0"))
EXCUSES = {"taken", "busy", "cut short", "it made no Python object while it was asked"}
EXCUSES.add(TOO_LARGE)  # A full collection ran while the copy lived, as it does during imports.
# This is the outcome for a copy that is made while Python starts or ends.
NOT_STARTED = "the probe could not start"


def forced(workspace, count, *job):
    workspace.env["FORCE_TO_THE_END"] = "1"
    output = workspace.forced(count, *job)
    tally = json.loads((workspace.folder / "tally.json").read_text())
    print(tally)
    assert all(outcome in EXCUSES or outcome.startswith(NOT_STARTED) for outcome in tally)
    return output, tally["taken"]


@pytest.mark.parametrize("job", SHARES)
def test_a_hostile_job_is_unharmed(workspace, framework_python, job):
    workspace.env |= {"OMP_NUM_THREADS": "4", "OMP_WAIT_POLICY": "passive"}
    count = max(3, TOTAL * SHARES[job] // 100)
    output, taken = forced(workspace, count, framework_python, STRESS / "hostile.py", job)
    assert output == "unharmed\n" and taken >= count


def test_an_audit_hook_does_not_run_in_the_copy(workspace, any_python):
    output, taken = forced(workspace, 3, any_python, STRESS / "hostile.py", "audit_hook")
    assert output == "unharmed\n" and taken >= 3


@pytest.mark.parametrize("framework", ["numpy", "torch", "tensorflow", "jax"])
@pytest.mark.timeout(1400)
def test_seeded_training_gives_the_same_bits(workspace, framework_python, framework):
    job = [framework_python, STRESS / "seeded.py", framework]
    output, taken = forced(workspace, 0, *job, "watched")
    assert output == workspace.plain(*job, "plain", check=True).stdout
    assert len(output) == 65 and taken >= 2


def attached(workspace, count, *command):
    job = workspace.spawn(command)
    attachments = workspace.spawn(
        [sys.executable, STRESS / "attaching.py", str(count), str(job.pid)]
    )
    tally, errors = attachments.communicate(timeout=300 + 10 * count)
    (workspace.folder / "stop").touch()
    output, its_errors = job.communicate(timeout=300)
    print(tally)
    assert (job.returncode, attachments.returncode, errors) == (0, 0, ""), its_errors
    assert json.loads(tally)["entered"] >= count
    return output


@pytest.mark.parametrize("job", [*SHARES, *ONLY_FOR_ATTACH])
def test_a_hostile_job_is_unharmed_by_attaching(workspace, framework_python, job):
    workspace.env |= {"OMP_NUM_THREADS": "4", "OMP_WAIT_POLICY": "passive"}
    count = max(3, -(-ATTACHES // len([*SHARES, *ONLY_FOR_ATTACH])))
    assert attached(workspace, count, framework_python, STRESS / "hostile.py", job) == "unharmed\n"
