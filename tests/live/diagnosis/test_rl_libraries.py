"""What stanch reads from RLlib and Stable-Baselines3. No Ray cluster is started."""

import pytest


def test_a_buffers_own_setting_is_its_ceiling(workspace, framework_python):
    workspace.start(framework_python, workspace.job("rl_libraries.py"), "buffers")

    def sizes(report):
        found = {"episodes": 0, "batches": 0, "arrays": 0}
        for finding in report["findings"]:
            if finding["verdict"] == "bounded":
                found[finding["holder"].split()[2].split(".")[0]] += finding["bound_bytes"]
        return list(found.values())

    # A buffer's arrays are found one by one.
    full = pytest.approx([100e6] * 3, rel=0.25)
    report = workspace.report_when(lambda r: r["verdict"] == "bounded" and sizes(r) == full)
    reasons = " ".join(finding["why"] for finding in report["findings"])
    assert "its capacity" in reasons and "its buffer_size" in reasons
    assert report["alarms"] == []


def test_what_rllib_keeps_is_tied_to_the_environment_that_never_ends(workspace, framework_python):
    name = workspace.job("rl_libraries.py")
    workspace.start(framework_python, name, "endless")
    report = workspace.report_when(lambda r: r["verdict"] == "leak")
    [finding] = report["findings"]
    assert finding["cause"] == "unbounded_episode"
    assert "_ongoing_episodes_for_metrics" in finding["holder"]
    assert finding["lines"][0]["line"] == workspace.line_of(name, "False, False")
    assert [known["id"] for known in finding["known"]] == ["ray-rllib-ongoing-episodes"]
    # A rate by the step needs a job that keeps an even pace, so the replay set checks that.
    recording = workspace.recording_when(lambda r: r.snapshots)
    first, *_, last = (each.steps["Plant.steps"] for each in recording.snapshots[1] if each.steps)
    assert 0 <= first < last
