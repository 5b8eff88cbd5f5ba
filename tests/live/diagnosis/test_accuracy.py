"""A quick part of the accuracy benchmark, with one case for each framework and kind of growth."""

import sys

import pytest
from interpreters import ROOT

BENCHMARK = ROOT / "benchmarks" / "accuracy"


@pytest.mark.parametrize(
    "case",
    [
        "arcade_q_learning",
        "batch_handoff",
        "demo_recorder",
        "grasping_workers",
        "lidar_onpolicy",
        "offline_rl_workers",
        "tf_softmax_policy",
        "tree_search",
        "value_regression",
    ],
)
def test_case_and_its_healthy_twin(workspace, framework_python, case):
    done = workspace.plain(
        *(sys.executable, BENCHMARK / "score.py", BENCHMARK / "causes", case),
        *("--stanch", workspace.command, "--env", f"modern={framework_python}", "--jobs", "2"),
        # A rate depends on how much CPU the job gets, so only the benchmark scores it.
        *("--checks", "verdict", "line", "process", "cause", "holder", "bound"),
    )
    assert done.returncode == 0, done.stdout + done.stderr
