"""`stanch fix` from end to end."""

import json
import signal
import sys

import psutil
import pytest

CYCLES = """
    import gc, os, time
    gc.disable()
    end = time.monotonic() + 50
    while time.monotonic() < end:
        node = {"data": os.urandom(2_000), "edges": [[] for _ in range(50)]}
        node["self"] = node
        time.sleep(0.005)
    time.sleep(7)  # as a job that saves its model does
"""
WORKERS = """
    import multiprocessing
    import explorer
    if __name__ == "__main__":
        multiprocessing.get_context("spawn").Process(target=explorer.explore).start()
"""
EXPLORER = """
    import os, time
    def explore():
        frames = []
        while True:
            frames.append(os.urandom(20_000))
            time.sleep(0.02)
"""
# With so many objects to go through, a collection on every step takes most of the time.
SURPLUS_REFERENCES = """
    import ctypes, time
    table = [[] for _ in range(1_500_000)]
    while True:
        screen = [bytearray(4_000)]
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(screen))
        time.sleep(0.005)
"""


def fix(workspace, *words):
    run = workspace.spawn([workspace.command, "fix", *words])
    return *run.communicate(), run.returncode


@pytest.mark.slow
def test_a_proved_patch_that_keeps_results_is_shown_and_written(workspace):
    script = workspace.write("job.py", CYCLES)
    expected = script.read_text().replace("disable", "enable")
    page, errors, code = fix(workspace, "--apply", sys.executable, "job.py")
    assert code == 0, page + errors
    assert "will run once to diagnose it" in errors.splitlines()[0] and "patch 1 of 2" in errors
    for text in ("PROVED", "+gc.enable()", "an iteration", "It keeps the results.", "Written to"):
        assert text in page
    assert script.read_text() == expected


@pytest.mark.slow
def test_a_workers_module_is_patched_but_a_change_of_behaviour_is_not_written(workspace):
    workspace.write("job.py", WORKERS)
    module = workspace.write("explorer.py", EXPLORER)
    before = module.read_bytes()
    run = workspace.start(sys.executable, "job.py")
    workspace.report_when(lambda report: report["verdict"] == "leak")
    workspace.close()
    assert run.returncode is not None

    output, _, code = fix(workspace, "--from", "rec", "--apply", "--json", sys.executable, "job.py")
    result = json.loads(output)
    [trial] = result["trials"]
    assert (code, trial["status"], trial["keeps_results"]) == (0, "proved", False)
    assert result["before"]["bytes_per_iteration"] == pytest.approx(20_000, rel=0.2)
    assert trial["after"]["bytes_per_iteration"] < 2_000
    assert "del frames[:-" in trial["diff"]
    assert (result["written"], module.read_bytes()) == ([], before)

    module.write_bytes(b"\n" + before)
    page, _, code = fix(workspace, "--from", "rec", sys.executable, "job.py")
    assert code == 98 and "has changed since the job was diagnosed" in " ".join(page.split())


@pytest.mark.slow
def test_a_patch_that_slows_the_loop_is_rejected(workspace):
    workspace.write("job.py", SURPLUS_REFERENCES)
    output, _, code = fix(workspace, "--apply", "--json", sys.executable, "job.py")
    result = json.loads(output)
    [trial] = result["trials"]
    assert (code, trial["status"], result["written"]) == (99, "rejected", [])
    assert "gc.collect()" in trial["diff"] and "slows the loop" in trial["reason"]
    assert result["advice"][0]["finding"]["cause"] == "refcount_leak"


def test_a_healthy_job_gets_no_patch(workspace):
    page, _, code = fix(
        workspace, "--for", "45", sys.executable, "-c", "import time; time.sleep(99)"
    )
    assert code == 0 and "Nothing leaks" in page


def test_a_job_that_fails_is_undecided_with_its_last_words(workspace):
    page, _, code = fix(workspace, sys.executable, "-c", "raise KeyError('learning rate')")
    assert code == 98 and "failed with code 1: KeyError: 'learning rate'" in page


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_the_job_does_not_outlive_the_command(workspace, number):
    run = workspace.spawn([workspace.command, "fix", "sh", "-c", "sleep 999 & wait"])
    assert any("diagnosing: " in line and " 0 s" not in line for line in run.stderr)
    started = psutil.Process(run.pid).children(recursive=True)
    assert "sleep" in [process.name() for process in started]
    run.send_signal(number)
    assert "Traceback" not in run.communicate()[1] and run.returncode
    alive = psutil.wait_procs(started, timeout=60)[1]
    assert [process for process in alive if process.status() != "zombie"] == []
