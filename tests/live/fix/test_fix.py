"""`stanch fix` from end to end."""

import json
import signal
import subprocess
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
"""
SLICES = """
    import time
    import numpy as np
    actions, end = [], time.monotonic() + 50
    while time.monotonic() < end:
        out = np.random.rand(5000)
        actions.append(out[:4])
        time.sleep(0.02)
    print(np.stack(actions).mean())
    time.sleep(7)  # as a job that saves its model does
"""
CHECKPOINTS = """
    import time
    import numpy as np
    states = []
    for step in range(10**9):
        time.sleep(0.02)
        if step % 650 == 0:
            states.append(np.random.rand(10**6))
            print(np.mean(states[-3:]))
"""
SHARED_GRAPH = """
    import time
    import torch
    layer, mean, variance = torch.nn.Linear(64, 64), 0, 0
    while True:
        error = layer(torch.randn(128, 64)).tanh()
        mean = 0.9 * mean + 0.1 * error.mean()
        variance = 0.9 * variance + 0.1 * error.var()
        time.sleep(0.04)
"""
READ_WHOLE = """
    import os, time
    def main():
        frames = []
        for step in range(10**9):
            frames.append(os.urandom(20_000))
            time.sleep(0.02)
        print(sum(len(frame) for frame in frames))
    main()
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
SURPLUS_REFERENCES = """
    import ctypes, time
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
    script = workspace.write("job.py", SLICES)
    expected = script.read_text().replace("out[:4]", "out[:4].copy()")
    page, errors, code = fix(workspace, "--apply", sys.executable, "job.py")
    assert code == 0, page + errors
    assert "will run once to diagnose it" in errors.splitlines()[0] and "patch 1 of 1" in errors
    for text in ("PROVED", "an iteration", "It keeps the results. The array is new", "Written to"):
        assert text in page
    assert script.read_text() == expected


@pytest.mark.slow
def test_the_collector_is_turned_on_only_with_leave_to_change_results(workspace):
    script = workspace.write("job.py", CYCLES)
    page, errors, code = fix(workspace, "--apply", sys.executable, "job.py")
    assert code == 0 and "patch 1 of 2" in errors, page + errors
    for text in ("PROVED", "+gc.enable()", "It may change results", "--allow-behaviour-change"):
        assert text in page
    assert "gc.disable()" in script.read_text()


@pytest.mark.slow
def test_a_leak_of_once_a_checkpoint_gets_trials_that_span_checkpoints(workspace):
    workspace.write("job.py", CHECKPOINTS)
    output, errors, code = fix(workspace, "--json", sys.executable, "job.py")
    assert code == 0, output + errors
    result = json.loads(output)
    [trial] = result["trials"]
    assert "del states[:-3]" in trial["diff"] and trial["keeps_results"]
    assert result["before"]["bytes_per_iteration"] == pytest.approx(8e6, rel=0.3)


@pytest.mark.slow
def test_both_variables_that_share_a_graph_are_detached(workspace, framework_python):
    workspace.write("job.py", SHARED_GRAPH)
    output, errors, code = fix(workspace, "--json", framework_python, "job.py")
    assert code == 0, output + errors
    proved = json.loads(output)["trials"][-1]
    assert "+    mean = " in proved["diff"] and "+    variance = " in proved["diff"]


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


def recorded(workspace, source):
    script = workspace.write("job.py", source)
    workspace.start(sys.executable, "job.py")
    workspace.report_when(lambda report: report["verdict"] == "leak")
    workspace.close()
    return script


def fix_with_diff(workspace, script, new, *words, is_applied):
    old = script.read_text()
    workspace.write("old.py", old), script.write_text(new)
    diff = workspace.plain("diff", "-u", "old.py", "job.py").stdout
    script.write_text(new if is_applied else old)
    command = [workspace.command, "fix", "--json", "--patch", "-", *words, sys.executable, "job.py"]
    run = workspace.spawn(command, stdin=subprocess.PIPE)
    return json.loads(run.communicate(diff)[0]), run.returncode


def test_a_surplus_reference_gets_no_trial_but_an_edit_to_make_by_hand(workspace):
    workspace.write("job.py", SURPLUS_REFERENCES)
    output, _, code = fix(workspace, "--apply", "--json", sys.executable, "job.py")
    result = json.loads(output)
    [advice] = result["advice"]
    assert (code, result["trials"], advice["finding"]["cause"]) == (99, [], "refcount_leak")
    assert "gc.collect()" in advice["why_no_patch"] and "in a worker" in advice["edit"]


@pytest.mark.slow
def test_a_leak_that_is_declined_is_mended_by_hand_and_proved_against_the_recording(workspace):
    script = recorded(workspace, READ_WHOLE)
    page, _, code = fix(workspace, "--from", "rec", sys.executable, "job.py")
    assert code == 99 and "at job.py:7 may need any item" in " ".join(page.split())

    script.write_text(
        "\n" + script.read_text().replace("os.urandom(20_000)", "len(os.urandom(20_000))")
    )
    output, _, code = fix(
        workspace, "--from", "rec", "--edited", "--json", sys.executable, "job.py"
    )
    result = json.loads(output)
    [trial] = result["trials"]
    assert (code, trial["status"], trial["keeps_results"]) == (0, "proved", False), trial
    assert result["before"]["bytes_per_iteration"] == pytest.approx(20_000, rel=0.2)


@pytest.mark.slow
def test_an_edit_that_leaves_the_leak_is_rejected(workspace):
    script = recorded(workspace, READ_WHOLE)
    script.write_text(script.read_text().replace("20_000", "10_000"))
    page, _, code = fix(workspace, "--from", "rec", "--edited", sys.executable, "job.py")
    assert code == 99 and "REJECTED" in page and "still leaks" in page


@pytest.mark.slow
def test_an_applied_diff_is_proved_against_the_code_without_it(workspace):
    script = workspace.write("job.py", SLICES)
    new = "# Mended.\n" + script.read_text().replace("out[:4]", "out[:4].copy()")
    result, code = fix_with_diff(workspace, script, new, "--apply", is_applied=True)
    [trial] = result["trials"]
    assert (code, trial["keeps_results"], result["written"]) == (0, True, []), trial
    assert result["diagnosis"]["findings"][0]["lines"][0]["text"] == "actions.append(out[:4])"
    assert result["is_applied"] and script.read_text() == new


@pytest.mark.slow
def test_a_diff_is_written_with_leave_though_seeded_runs_convict_it(workspace):
    script = workspace.write("job.py", SLICES)
    new = script.read_text().replace("out[:4]", "out[:4] * 2")
    words = ["--apply", "--allow-behaviour-change"]
    result, code = fix_with_diff(workspace, script, new, *words, is_applied=False)
    assert code == 0 and "it changes `actions[" in result["trials"][0]["patches"][0]["effect"]
    assert script.read_text() == new


@pytest.mark.slow
def test_a_limit_that_takes_long_to_reach_is_measured_once_it_is_reached(workspace):
    script = workspace.write("job.py", READ_WHOLE)
    new = script.read_text().replace("time.sleep", "del frames[:-3500]\n        time.sleep")
    result, code = fix_with_diff(workspace, script, new, is_applied=False)
    assert code == 0 and result["trials"][0]["after"]["bytes_per_iteration"] < 2_000, result[
        "trials"
    ]


@pytest.mark.slow
def test_a_patch_that_slows_the_loop_is_rejected(workspace):
    script = workspace.write("job.py", READ_WHOLE)
    new = script.read_text().replace("frames.append(os.urandom(20_000))", "time.sleep(0.2)")
    result, code = fix_with_diff(workspace, script, new, "--apply", is_applied=False)
    [trial] = result["trials"]
    assert (code, trial["status"], result["written"]) == (99, "rejected", [])
    assert "slows the loop" in trial["reason"]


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
