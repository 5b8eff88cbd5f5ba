"""A patch that "keeps the results" does so: a sample of benchmarks/claims."""

import json
import subprocess
import sys

from interpreters import ROOT

PROGRAMS = 120
TEXTBOOK = {"a kept loss": "detach", "a running total": "detach", "a slice": "copy"}


def test_no_cleared_patch_changes_what_a_generated_program_prints(framework_python, tmp_path):
    script, saved = ROOT / "benchmarks" / "claims" / "run.py", tmp_path / "outcomes.json"
    options = ["--python", framework_python, "--count", str(PROGRAMS), "--json", saved]
    done = subprocess.run([sys.executable, script, *options], capture_output=True, text=True)
    assert saved.exists(), done.stderr
    outcomes = {outcome["program"]: outcome for outcome in json.loads(saved.read_text())}
    trials = [trial for outcome in outcomes.values() for trial in outcome["trials"]]
    cleared = [trial for trial in trials if trial["effect"] is None]

    for program, patch in TEXTBOOK.items():
        effects = [(trial["patch"], trial["effect"]) for trial in outcomes[program]["trials"]]
        assert (patch, None) in effects, program
    # The test would prove nothing if no patch were cleared, or if no change could be seen.
    assert len(cleared) >= PROGRAMS / 5
    assert sum(trial["is_changed"] for trial in trials if trial["effect"]) >= PROGRAMS / 10
    assert not any(trial["is_changed"] for trial in cleared), done.stdout
    assert done.returncode == 0, done.stdout
