"""Real processes that die for lack of memory, or for another reason."""

import signal
import sys

import pytest
from namespaces import after

from stanch.diagnose.machines import diagnose_job
from stanch.recording.reader import read_parts
from stanch.units import GB, MB

SMALL_SHM = after("mount -t tmpfs -o size=32m none /dev/shm")


def begin(workspace, way, *options, python=sys.executable, before=(), within=()):
    name = workspace.job("dying.py")
    run = workspace.start(*options, *before, python, name, way, within=within)

    def has_weights(recording):
        return sum(reading.held > 40 * MB for reading in recording.readings) > 1

    workspace.recording_when(has_weights)
    print(file=run.stdin, flush=True)
    return run


def to_its_end(workspace, way, *options, **more):
    run = begin(workspace, way, *options, **more)
    said = run.communicate()[1]
    return run.returncode, said, workspace.report()


def first_line(workspace, told):
    return (workspace.folder / "dying.py").read_text().splitlines()[told["lines"][0]["line"] - 1]


def test_a_kill_at_the_limit_leads_the_report(workspace):
    code, said, report = to_its_end(workspace, "one_block", "--limit", "300M")
    death = report["death"]
    assert code == -signal.SIGKILL
    assert "\n\nDIED  The main process was killed, out of memory (your limit" in said
    assert (death["cause"], death["is_inferred"]) == ("out_of_memory", True)
    assert "the one block" in first_line(workspace, death)
    assert death["requested_bytes"] == pytest.approx(260 * MB, rel=0.01)
    assert death["held_bytes"] == report["peak"]["held_bytes"] == pytest.approx(308 * MB, rel=0.05)
    assert death["rest"][0]["line"]["text"].startswith("weights =")
    assert report["forecast"]["fits"] is False


def test_small_objects_kill_too_behind_a_shell(workspace):
    shell = ["sh", "-c", '"$@"; exit $?', "sh"]
    code, _, report = to_its_end(workspace, "small_objects", "--limit", "300M", before=shell)
    assert code == 128 + signal.SIGKILL
    assert (report["death"]["cause"], report["death"]["process"]["name"]) == (
        "out_of_memory",
        "dying.py",
    )
    assert "the small objects" in first_line(workspace, report["death"])


@pytest.mark.parametrize("way", ["far_from_the_limit", "long_after_a_peak"])
def test_another_kill_is_no_such_death(workspace, way):
    code, _, report = to_its_end(workspace, way, "--limit", "300M")
    assert (code, report["death"]) == (-signal.SIGKILL, None)


def test_a_fork_that_lives_for_a_moment_is_explained(workspace):
    code, _, report = to_its_end(workspace, "worker_reaped", "--limit", "300M")
    assert (code, report["death"]["process"]["main"]) == (0, False)
    assert "the one block" in first_line(workspace, report["death"])


def test_a_workers_death_is_told_while_its_parent_hangs(workspace):
    begin(workspace, "worker_left_a_zombie", "--limit", "300M")
    report = workspace.report_when(lambda r: any(a["kind"] == "death" for a in r["alarms"]))
    assert report["job"]["state"] == "unfinished"
    assert (
        f"dying.py:{workspace.line_of('dying.py', 'the one block')}" in report["alarms"][-1]["text"]
    )


def test_a_refusal_is_explained_on_any_python(workspace, any_python):
    code, _, report = to_its_end(workspace, "refused", python=any_python)
    death = report["death"]
    assert (code, death["cause"], death["is_inferred"]) == (1, "allocation_failed", False)
    assert (death["limit_source"], death["limit_bytes"]) == ("RLIMIT_AS", GB)
    assert death["requested_bytes"] == pytest.approx(5000 * MB, rel=0.01)
    assert "the refused" in first_line(workspace, death)


def test_bad_alloc_is_a_refusal(workspace):
    code, _, report = to_its_end(workspace, "refused_in_native_code")
    death = report["death"]
    assert (code, death["limit_source"]) == (-signal.SIGABRT, "RLIMIT_DATA")
    assert "operator new" in first_line(workspace, death)


def test_a_refusal_that_is_survived_is_only_noted(workspace):
    code, _, report = to_its_end(workspace, "refused_and_survived")
    assert (code, report["death"]) == (1, None)
    assert any("asked for 4.9 GB and was refused" in note for note in report["notes"])


def test_a_full_dev_shm_is_named(workspace):
    code, _, report = to_its_end(workspace, "shared_memory_full", within=SMALL_SHM)
    death = report["death"]
    assert (code, death["cause"]) == (-signal.SIGBUS, "shared_memory_full")
    assert (death["limit_bytes"], death["requested_bytes"]) == (32 * MB, 100 * MB)
    assert "the segment" in first_line(workspace, death)


def test_a_fork_that_forbids_itself_system_calls_is_unharmed(workspace):
    code, said, _ = to_its_end(workspace, "sandboxed_fork")
    assert code == 0, said


def test_a_brief_peak_has_its_size_and_line(workspace):
    _, said, report = to_its_end(workspace, "brief_peak")
    peak = report["peak"]
    assert "the brief peak" in first_line(workspace, peak)
    assert peak["lines"][0]["bytes"] == pytest.approx(150 * MB, rel=0.02)
    assert peak["held_bytes"] == pytest.approx(198 * MB, rel=0.05)
    assert "Peak: 19" in said or "Peak: 20" in said


def test_memory_that_is_never_written_is_no_peak(workspace):
    assert to_its_end(workspace, "untouched_block")[2]["peak"]["held_bytes"] < 60 * MB


@pytest.mark.parametrize(("budget", "code"), [("150M --fail-on-leak", 97), ("250M", 0)])
def test_a_peak_over_its_budget_fails_the_run(workspace, budget, code):
    assert to_its_end(workspace, "brief_peak", "--max-peak", *budget.split())[0] == code


def test_fast_growth_is_told_before_any_verdict(workspace):
    begin(workspace, "climb_fast", "--limit", "250M", "--on-alarm", "touch ran")
    [alarm, *_] = workspace.report_when(lambda report: report["alarms"])["alarms"]
    assert alarm["kind"] == "running_out"
    assert f"dying.py:{workspace.line_of('dying.py', 'the fast climb')}" in alarm["text"]
    assert not (workspace.folder / "ran").exists()


def test_a_recording_that_stops_at_the_limit_is_a_death_once_nothing_writes_to_it(workspace):
    begin(workspace, "climb_fast", "--limit", "100M")
    workspace.recording_when(lambda recording: recording.readings[-1].held > 95 * MB)
    workspace.close()
    [recording] = read_parts(workspace.folder / "rec")
    recording.is_abandoned = False
    assert diagnose_job([recording]).death is None
    recording.is_abandoned = True
    death = diagnose_job([recording]).death
    assert death.is_inferred and "the fast climb" in death.lines[0].text
