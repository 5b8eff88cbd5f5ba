"""Whole diagnoses of real jobs."""

import os
import signal
import sys
from dataclasses import replace as replace_fields

import pytest
from msgspec.structs import replace
from workspaces import next_said

from stanch.diagnose.diagnosis import diagnose
from stanch.recording.events import Alarm, End
from stanch.recording.reader import read_parts
from stanch.units import MB

HOLDERS = {
    "global history": "history.append",
    "global by_name['loss']": '["loss"].append',
    "global Registry.seen": "Registry.seen[",
    "global with_default -> default cache": "cache.append",
    "global cached": "return os.urandom",
    "main() local slotted.rows": "rows.append",
    "main() local closure -> closure captured": None,
    "main() local running -> generator() local kept": "kept.append",
    "main() local task -> coroutine() local awaited": "awaited.append",
    "main() local repeating -> list": None,
    "main() local backlog": "backlog.put",
    "main() local errors": "errors.append",
    "main() local unenforced.items": "items.append",
    "main() local head": None,
    "main() local transcripts": "transcripts.append",
    "side_thread() local in_thread": "in_thread.append",
}


def findings_when(workspace, verdict, count):
    def found(recording):
        return [f for f in diagnose(recording).findings if f.verdict == verdict]

    def is_ready(recording):
        snapshots = max(map(len, recording.snapshots.values()), default=0)
        return snapshots >= 3 and (len(found(recording)) >= count or snapshots > 4)

    return diagnose(workspace.recording_when(is_ready)).findings


def test_every_kind_of_holder_is_named_with_the_line_that_keeps(workspace, any_python):
    name = workspace.job("holders.py")
    workspace.start(any_python, name)
    findings = {f.holder: f for f in findings_when(workspace, "leak", len(HOLDERS))}
    assert set(findings) == set(HOLDERS)
    for holder, text in HOLDERS.items():
        assert findings[holder].verdict == "leak"
        if text:
            assert findings[holder].lines[0].line == workspace.line_of(name, text), holder
    assert findings["main() local backlog"].cause == "queue_backlog"
    assert "freed" in findings["global history"].proof


def test_every_spelling_of_a_limit_is_a_ceiling(workspace, any_python):
    workspace.start("--limit", "1G", any_python, workspace.job("ceilings.py"))
    findings = findings_when(workspace, "bounded", 16)
    assert {f.holder: f.verdict for f in findings if f.verdict != "bounded"} == {}
    assert len(findings) == 16
    # Sixteen buffers share one budget of samples, so a single estimate can be far out.
    sizes = sorted(finding.bound_bytes for finding in findings)
    assert sizes[2:-2] == pytest.approx([100e6] * 12, rel=0.25)
    assert sizes == pytest.approx([100e6] * 16, rel=0.6)
    workspace.recording_when(
        lambda recording: recording.alarms and recording.readings[-1].time > 35
    )
    report = workspace.report()
    assert (report["verdict"], report["forecast"]["fits"]) == ("bounded", False)
    assert [a["kind"] for a in report["alarms"] if a["kind"] != "running_out"] == ["too_large"]


def test_a_limit_that_keeps_rising_is_no_ceiling(workspace):
    job = """
        import itertools, time
        kept = []
        for step in itertools.count():
            if len(kept) < step // 2:
                kept.append(b"x" * 40_000)
            time.sleep(0.01)
    """
    workspace.start(sys.executable, workspace.write("job.py", job))
    [finding] = findings_when(workspace, "undecided", 1)
    assert (finding.verdict, finding.holder) == ("undecided", "global kept")
    assert "job.py:4 limits it, but that limit keeps rising" in finding.why


LEAK = """
    import select, sys
    kept = []
    while not select.select([sys.stdin], [], [], 0.02)[0]:
        kept.append(b"x" * 20_000)  # [bold]\x1b[2J
    sys.exit(int(input()))
"""


def await_alarm(workspace, process):
    """Wait for the alarm and a little longer, since a job's last moments count as its shutdown."""
    assert next_said(process).startswith("stanch: LEAK")
    workspace.recording_when(lambda r: r.alarms and r.readings[-1].time > r.alarms[0].time + 6)


def start_leaking(workspace, *options):
    workspace.write("leak.py", LEAK)
    process = workspace.start(*options, sys.executable, "leak.py")
    await_alarm(workspace, process)
    return process


@pytest.mark.parametrize(("own", "expected"), [(0, 99), (3, 3)])
def test_fail_on_leak_yields_to_the_jobs_own_failure(workspace, own, expected):
    process = start_leaking(workspace, "--fail-on-leak")
    process.communicate(f"{own}\n")
    assert process.returncode == expected


def test_a_leak_is_reported_live_and_after_the_job_is_killed(workspace):
    process = start_leaking(workspace, "--limit", "1 GiB")
    live = workspace.report()
    [finding], forecast = live["findings"], live["forecast"]
    assert (live["verdict"], live["job"]["state"]) == ("leak", "unfinished")
    assert finding["bytes_per_second"] == pytest.approx(MB, rel=0.5)
    room = forecast["limit_bytes"] - forecast["held_bytes"]
    assert forecast["seconds_left"] == pytest.approx(room / finding["bytes_per_second"], rel=0.01)

    os.kill(finding["process"]["pid"], signal.SIGKILL)
    page = process.communicate()[1]
    assert 'leak.py:4   kept.append(b"x" * 20_000)  # [bold]\\x1b[2J' in page
    assert "holder  global kept (list of" in page
    assert "leak.py was killed by SIGKILL" in page
    (workspace.folder / "leak.py").unlink()
    assert workspace.stanch("report", "rec").stdout in page


def test_a_leak_stays_the_verdict_if_the_job_ends_as_it_is_announced(recordings):
    [recording] = read_parts(recordings / "leaky")
    first = next(
        r.time for r in recording.readings if diagnose(recording.until(r.time)).verdict == "leak"
    )
    ended = replace_fields(recording.until(first), alarms=[], end=End(first, 0))
    assert diagnose(ended).verdict != "leak"
    ended.add(Alarm(first, "LEAK"))
    assert diagnose(ended).verdict == "leak"


def test_a_leaking_process_that_died_is_the_answer_though_its_launcher_runs_on(workspace):
    # The loop makes only large objects, which pymalloc's countdown does not see.
    workspace.write(
        "leak.py",
        "import time\nkept, n = [], 20_000\nwhile 1: kept.append(b'x' * n); time.sleep(0.02)",
    )
    process = workspace.start("sh", "-c", f"{sys.executable} leak.py; sleep 18")
    await_alarm(workspace, process)
    os.kill(workspace.report()["findings"][0]["process"]["pid"], signal.SIGKILL)
    process.communicate()
    report = workspace.report()
    assert [finding["holder"] for finding in report["findings"]] == ["global kept"]
    assert "leak.py ended at" in report["notes"][-1]


def test_a_thread_pool_and_an_object_array_that_fill_are_no_leak(workspace):
    workspace.write(
        "pool.py",
        """
        import time
        from concurrent.futures import ThreadPoolExecutor
        import numpy as np
        pool, slots = ThreadPoolExecutor(200), np.zeros(5000, object)
        for step in range(900):
            slots[step] = (np.ones(2500), step)
            if step % 25 == 0:
                pool.submit(time.sleep, 1000)
            time.sleep(0.05)
        time.sleep(1000)
        """,
    )
    workspace.start(sys.executable, "pool.py")
    recording = workspace.recording_when(lambda r: r.readings and r.readings[-1].time > 42)
    [finding] = diagnose(recording).findings
    assert (finding.verdict, finding.holder, recording.alarms) == ("bounded", "global slots", [])
    assert finding.bound_bytes == pytest.approx(100e6, rel=0.25)


def test_a_snapshot_taken_during_shutdown_does_not_hide_the_holder(workspace):
    workspace.write(
        "leak.py",
        """
        import select, sys
        def main():
            kept = []
            while not select.select([sys.stdin], [], [], 0.02)[0]:
                kept.append(b"x" * 20_000)
        main()
        """,
    )
    process = workspace.start(sys.executable, "leak.py")
    await_alarm(workspace, process)
    process.communicate("\n")
    [recording] = read_parts(workspace.folder / "rec")
    [snapshots] = recording.snapshots.values()
    snapshots.append(replace(snapshots[-1], time=recording.end.time - 0.2, nodes=[], proofs=[]))
    assert [finding.holder for finding in diagnose(recording).findings] == ["main() local kept"]


@pytest.mark.slow
def test_a_slow_compile_warm_up_raises_no_alarm(workspace, framework_python):
    workspace.write(
        "warm_up.py",
        """
        import time, jax, numpy as np
        step = jax.jit(jax.grad(lambda x: jax.nn.softmax(x @ x.T).std()))
        for length in range(10, 90, 10):
            for _ in range(100):
                step(np.ones((length, 8), np.float32))
                time.sleep(0.05)
        """,
    )
    workspace.run(framework_python, "warm_up.py", check=True)
    assert workspace.report()["alarms"] == []


def test_an_autograd_graph_too_large_to_count_keeps_its_holder(workspace, framework_python):
    workspace.write(
        "deep.py",
        """
        import time, torch
        weight = torch.ones(1, requires_grad=True)
        total = weight * 1
        for _ in range(310_000):
            total = total + weight
        while True:
            total = total + (weight * torch.ones(10_000)).sum()
            time.sleep(0.02)
        """,
    )
    workspace.start(framework_python, "deep.py")
    report = workspace.report_when(lambda report: report["verdict"] == "leak")
    assert {(f["cause"], f["holder"]) for f in report["findings"]} == {
        ("autograd_retention", "global total")
    }
