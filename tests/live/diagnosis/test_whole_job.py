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
    assert {what: sizes[what] for what in expected} == pytest.approx(expected, rel=0.1)
    assert sum(each["share"] for each in report["holders"]) >= 0.85


def loops_of(workspace, python, ways):
    """Return the names and totals of the loops of each way. All run side by side, as one job."""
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
        "timed": [("clock", 1000)],
        "endless": [("pass", None), ("step", 20_000)],
    }
    assert loops_of(workspace, sys.executable, expected) == expected


def test_a_librarys_loop_is_read(workspace, framework_python):
    expected = {
        "with_stable_baselines3": [("timestep", 20_000)],
        "with_tqdm": [("pass", 20_000)],
        "with_keras": [("epoch", 5), ("step", 4000)],
        "with_xgboost": [("boosting", 20_000)],
        "with_lightgbm": [("boosting", 20_000)],
    }
    assert loops_of(workspace, framework_python, expected) == expected


@pytest.mark.parametrize(
    ("library", "loop"), [("lightning", ("epoch", 5)), ("transformers", ("step", 20_000))]
)
def test_a_trainers_loop_is_read(workspace, framework_python, library, loop):
    [loops] = loops_of(workspace, framework_python, [f"with_{library}"]).values()
    assert loops[0] == loop


def finish_of(workspace, way, limit):
    workspace.start("--limit", limit, sys.executable, workspace.job("finishing.py"), way)
    finish = workspace.report_when(lambda report: report["finish"])["finish"]
    return finish, " ".join(workspace.stanch("report", "rec").stdout.split())


def test_a_leak_that_will_kill_the_loop_says_at_which_step(workspace):
    finish, told = finish_of(workspace, "counted", "1G")
    assert (finish["fits"], finish["total"]) == (False, 20_000)
    assert finish["needs_bytes"] == pytest.approx(20_000 * 100_000, rel=0.3)
    assert finish["dies_at"] == pytest.approx(1024 * MB / 100_000, rel=0.3)
    assert "of 20,000. It needs about" in told
    assert "to finish, and dies at step" in told


def test_a_leak_that_a_timed_loop_outlives_says_what_is_to_spare(workspace):
    finish, told = finish_of(workspace, "timed", "4G")
    assert finish["fits"]
    assert finish["spare_bytes"] + finish["needs_bytes"] == pytest.approx(4096 * MB, rel=0.05)
    assert "runs until a set time. It will finish in about" in told


def test_a_job_dies_at_a_checkpoint_before_its_baseline_is_at_the_limit(workspace):
    workspace.start("--limit", "400M", sys.executable, workspace.job("finishing.py"), "checkpoints")
    finish = workspace.report_when(lambda r: r["finish"] and r["forecast"]["spike_bytes"])["finish"]
    assert finish["dies_at"] == pytest.approx(290 * MB / 100_000, rel=0.15)


def test_a_buffer_that_will_not_fit_is_told_what_would(workspace):
    workspace.start("--limit", "1G", sys.executable, workspace.job("finishing.py"), "pixels")
    report = workspace.report_when(lambda r: any(f["capacity_that_fits"] for f in r["findings"]))
    [buffer] = report["findings"]
    assert 0.7 < buffer["capacity_that_fits"] * 84 * 84 * 4 / (1024 * MB) < 1
    assert "Storing float32 as uint8 would save" in buffer["advice"]
