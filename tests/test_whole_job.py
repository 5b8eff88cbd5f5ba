"""What a snapshot says of a whole job: its largest holders, and how far its loop has come."""

import shlex
import sys

import pytest

from stanch.units import MB


def test_a_steady_trainers_memory_goes_by_the_users_words(workspace, framework_python):
    workspace.start(framework_python, workspace.job("holding.py"), "with_torch")
    report = workspace.report_when(
        lambda r: any(
            each["what"] == "optimizer state" and each["bytes"] > 120 * MB for each in r["holders"]
        )
    )
    sizes = {each["what"]: each["bytes"] / MB for each in report["holders"]}
    expected = {"weights": 64, "gradients": 64, "optimizer state": 128, "the data set": 96}
    assert {what: sizes[what] for what in expected} == pytest.approx(expected, rel=0.2)
    assert sum(each["share"] for each in report["holders"]) >= 0.85


def loops_of(workspace, python, ways):
    """The names and totals of each way's loops. They run side by side, as one job."""
    for way in ways:
        workspace.job("finishing.py", saved_as=f"{way}.py")
    workspace.start(
        "sh", "-c", "".join(f"{shlex.quote(python)} {w}.py {w} & " for w in ways) + "wait"
    )

    def loops(recording):
        return {
            recording.processes[key].name.removesuffix(".py"): [
                (loop.name.partition(" ")[0], loop.total) for loop in taken[-1].progress
            ]
            for key, taken in recording.inventories.items()
            if taken[-1].progress
        }

    return loops(workspace.recording_when(lambda recording: loops(recording).keys() == set(ways)))


def test_the_users_own_loops_are_read(workspace):
    expected = {
        "counted": [("step", 20_000)],
        "epochs": [("epoch", 5), ("pass", 4000)],
        "until": [("pass", 20_000)],
        "endless": [("pass", None), ("step", 20_000)],
    }
    assert loops_of(workspace, sys.executable, expected) == expected


def test_a_librarys_loop_is_read(workspace, framework_python):
    expected = {"with_stable_baselines3": [("timestep", 20_000)]}
    assert loops_of(workspace, framework_python, expected) == expected
