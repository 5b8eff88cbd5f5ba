"""Causes that rest on what only the kernel or a library knows, each found in a running job."""

import math
import sys

import pytest
from interpreters import ROOT
from namespaces import OWN_NETWORK

CASES = ROOT / "benchmarks" / "accuracy" / "causes"


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        ("tf1_target_network", "graph_growth"),
        ("periodic_validation", "thread_leak"),
        ("hyperparameter_sweep", "process_leak"),
        ("caption_loader", "copy_on_write"),
    ],
)
def test_it_is_named_with_its_line(workspace, framework_python, case, cause):
    workspace.start(framework_python, CASES / f"{case}.py", "--seconds", "300")
    report = workspace.report_when(lambda report: report["verdict"] == "leak")
    [leak] = [finding for finding in report["findings"] if finding["verdict"] == "leak"]
    assert leak["cause"] == cause
    source = (CASES / f"{case}.py").read_text().splitlines()
    assert any("# CULPRIT" in source[line["line"] - 1] for line in leak["lines"][:2])


def test_rays_records_of_tasks_are_a_note_and_no_finding(workspace, framework_python):
    workspace.env["RAY_USAGE_STATS_ENABLED"] = "0"
    workspace.start(framework_python, workspace.job("ray_tasks.py"), within=OWN_NETWORK)
    report = workspace.report_when(lambda r: any("record of each task" in n for n in r["notes"]))
    assert "gcs_server" not in [finding["process"]["name"] for finding in report["findings"]]


def test_object_refs_that_are_kept_are_a_leak_in_rays_store(workspace, framework_python):
    workspace.env["RAY_USAGE_STATS_ENABLED"] = "0"
    workspace.start(framework_python, workspace.job("ray_tasks.py"), "refs", within=OWN_NETWORK)
    report = workspace.report_when(lambda report: report["verdict"] == "leak")
    leak = report["findings"][0]
    assert (leak["holder"], leak["process"]["main"]) == ("global kept", True)
    assert leak["lines"][0]["line"] == workspace.line_of("ray_tasks.py", "kept.append")
    forecast = report["forecast"]  # Ray's object store is far smaller than the machine.
    if_endless = forecast["room_bytes"] / leak["bytes_per_second"]
    assert (forecast["seconds_left"] or math.inf) > 2 * if_endless


@pytest.mark.parametrize("kind", ["greenlets", "coroutines"])
def test_holders_and_ceilings_are_found_in_frames_that_wait(workspace, kind):
    workspace.start(sys.executable, workspace.job("waiting.py"), kind)
    report = workspace.report_when(
        lambda report: report["verdict"] == "leak" and len(report["findings"]) > 1
    )
    found = {(f["verdict"], f["holder"].rpartition(" local ")[2]) for f in report["findings"]}
    assert found == {("leak", "log"), ("bounded", "window")}
    assert report["findings"][0]["proof"]
