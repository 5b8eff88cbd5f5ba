"""Ceilings that no test in the code spells out, and growth that the user has declared."""

import sys

import pytest
from interpreters import find_python

from stanch.units import MB

FULL_MB = 20_000 * 20_000 / MB
BUFFERS = ("examples", "records", "decoded", "episodes", "pending")


def by_name(report):
    holders = ((finding["holder"] or "", finding) for finding in report["findings"])
    return {holder.replace(".", " ").rpartition(" ")[2]: finding for holder, finding in holders}


# Each of these versions compiles a generator's loops in another way.
@pytest.mark.parametrize("version", ["3.8", "3.11", "3.14"])
def test_a_source_a_set_of_keys_or_a_trial_shows_the_ceiling(workspace, version):
    python = find_python(version) or pytest.skip(f"no Python {version} was found")
    workspace.start(python, workspace.job("hidden_ceilings.py"))
    verdicts = {"endless": "leak", "values": "undecided", **dict.fromkeys(BUFFERS, "bounded")}

    def is_settled(report):
        found = by_name(report)
        return all(name in found for name in verdicts) and all(
            found[name]["verdict"] != "undecided" for name in (*BUFFERS, "endless")
        )

    report = workspace.report_when(is_settled)
    found = by_name(report)
    assert {name: found[name]["verdict"] for name in verdicts} == verdicts
    assert "limited set" in found["values"]["why"]
    for name in BUFFERS:
        assert found[name]["bound_bytes"] / MB == pytest.approx(FULL_MB, rel=0.35), name
    leaks = [alarm["text"] for alarm in report["alarms"] if alarm["kind"] == "leak"]
    assert all("endless" in text for text in leaks)


def test_a_rollout_of_over_an_hour_is_no_leak(workspace):
    source = """
        import os, time
        while True:
            rollout = []
            for step in range(300_000):
                rollout.append(os.urandom(20_000))
                time.sleep(0.02)
        """
    workspace.start(sys.executable, workspace.write("train.py", source))
    report = workspace.report_when(lambda report: "rollout" in by_name(report))
    [finding] = report["findings"]
    assert finding["verdict"] == "undecided" and "empties it" in finding["why"]


def test_only_what_each_episode_renews_is_put_down_to_the_episode(workspace):
    source = """
        import os, time
        scores = []
        def play():
            steps, done = [], False
            while not done:
                steps.append(os.urandom(20_000))
                scores.append(os.urandom(20_000))
                time.sleep(0.02)
        while True:
            play()
        """
    workspace.start(sys.executable, workspace.write("train.py", source))
    report = workspace.report_when(lambda r: [f["verdict"] for f in r["findings"]] == ["leak"] * 2)
    causes = {name: finding["cause"] for name, finding in by_name(report).items()}
    assert causes == {"steps": "unbounded_episode", "scores": "container_growth"}


def test_a_job_whose_steps_are_long_native_calls_gets_its_holder(workspace):
    """It has enough objects to need a survey, so it must answer twice, a whole step apart."""
    source = """
        import os, time
        words, states = [str(number) for number in range(1_500_000)], []
        while True:
            states.append(os.urandom(8_000_000))
            time.sleep(7)
        """
    workspace.start(sys.executable, workspace.write("train.py", source))
    [finding] = workspace.report_when(lambda report: report["verdict"] == "leak")["findings"]
    assert finding["holder"] == "global states"


def test_growth_that_the_project_declares_passes_the_gate(workspace):
    source = """
        import os, time
        history = []
        while True:
            history.append(os.urandom(20_000))
            time.sleep(0.02)
        """
    workspace.write("pyproject.toml", '[tool.stanch]\nintended = ["history"]\n')
    script = workspace.write("train.py", source)
    done = workspace.stanch("run", "--for", "75s", "--fail-on-leak", sys.executable, script)
    assert done.returncode == 0, done.stderr
    assert "Declared intended" in done.stderr and "stanch: LEAK" not in done.stderr
