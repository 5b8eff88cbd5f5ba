"""The table of verdicts, declared growth, and that the diagnosis keeps its numbers in one place."""

import ast
import re

import lengths
import pytest
import stored
from interpreters import ROOT
from msgspec.structs import replace

from stanch.diagnose.diagnosis import examine
from stanch.diagnose.judge.table import CEILINGS, TABLE
from stanch.diagnose.machines import diagnose_job
from stanch.errors import StanchError
from stanch.intents import intents_here
from stanch.recording.events import Ceiling, Intent, Place, Proof
from stanch.report.alarms import alarms_in, is_same_leak
from stanch.units import GB, MB

DIAGNOSE = ROOT / "src" / "stanch" / "diagnose"


def test_the_manual_prints_the_table():
    rows = [("", *CEILINGS), *((course, *verdicts) for course, verdicts in TABLE.items())]
    manual = (ROOT / "docs" / "diagnosis.md").read_text()
    printed = [re.findall(r"\| ?([^|]*?) (?=\|)", line) for line in manual.splitlines()]
    assert all([*row] in [[cell.strip("`*") for cell in each] for each in printed] for row in rows)


def declared(holder, size):
    [part] = stored.parts_of("lidar_onpolicy")
    [leak] = diagnose_job([part]).findings
    part.add(Intent(holder or leak.holder.rpartition(".")[2], size))
    return leak, diagnose_job([part])


def test_intended_growth_counts_in_the_forecast_and_raises_no_alarm():
    leak, diagnosis = declared(None, None)
    [finding], forecast = diagnosis.findings, diagnosis.forecast
    assert (diagnosis.verdict, finding.is_intended, finding.bound_bytes) == ("bounded", True, None)
    assert forecast.seconds_left == pytest.approx(forecast.room_bytes / leak.bytes_per_second, 0.1)
    assert not list(alarms_in(diagnosis, False, False))
    assert "Declared intended" in stored.rendered(diagnosis)


@pytest.mark.parametrize(
    ("holder", "size", "verdict", "fits"),
    [
        (None, GB, "bounded", True),
        (None, 9000 * GB, "bounded", False),
        (None, MB, "leak", False),
        ("another", None, "leak", False),
    ],
)
def test_an_intent_holds_only_for_its_holder_and_up_to_its_size(holder, size, verdict, fits):
    _, diagnosis = declared(holder, size)
    assert (diagnosis.verdict, diagnosis.forecast.fits) == (verdict, fits)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_intents_come_from_the_nearest_project_and_the_flags(tmp_path, monkeypatch, encoding):
    text = '[tool.stanch]\r\nintended = ["history", " replay = 8 GiB", "cache=1G"]\r\n'
    (tmp_path / "pyproject.toml").write_bytes(text.encode(encoding))
    (tmp_path / "scripts").mkdir()
    monkeypatch.chdir(tmp_path / "scripts")
    assert intents_here(["cache"]) == {"history": None, "replay": 8 * GB, "cache": None}


@pytest.mark.parametrize(
    ("setting", "cause"),
    [('intended = ["a=lots"]', "is not a size"), ("intend = []", "intend"), ("intended = [", "")],
)
def test_a_wrong_setting_names_its_file(tmp_path, monkeypatch, setting, cause):
    (tmp_path / "pyproject.toml").write_text(f"[tool.stanch]\n{setting}\n")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(StanchError, match=f"pyproject.toml: .*{cause}"):
        intents_here()


def test_every_threshold_has_its_reason_above_it():
    for path in (DIAGNOSE / "thresholds").glob("*.py"):
        lines = path.read_text().splitlines()
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Assign | ast.AnnAssign):
                assert lines[node.lineno - 2].lstrip().startswith("# "), f"{path}:{node.lineno}"


def test_no_comparison_outside_thresholds_has_a_bare_number():
    # Zero, one and two are arithmetic: nothing, all, a pair, the later half.
    found = {
        f"{path.name}: {ast.unparse(comparison)}"
        for path in DIAGNOSE.rglob("*.py")
        if path.parent.name != "death"
        for comparison in ast.walk(ast.parse(path.read_text()))
        if isinstance(comparison, ast.Compare)
        for node in ast.walk(comparison)
        if isinstance(node, ast.Constant)
        and type(node.value) in (int, float)
        and node.value not in (0, 1, 2)
    }
    # These two comparisons affect only the wording.
    assert found == {"ceilings.py: share < 0.01", "machines.py: len(names) < 4"}


@pytest.mark.parametrize("limit", ["ceiling", "unread_guard"])
def test_what_lies_in_a_limited_container_is_no_leak(limit):
    [part] = stored.parts_of("lidar_onpolicy")
    [entry] = examine(part).case.processes[0].explained
    key, limits = entry.growth.holder.node.parent, {"ceiling": Ceiling(9, 9, "maxlen")}
    for snapshot in (each for taken in part.snapshots.values() for each in taken):
        [outer] = (node for node in snapshot.nodes if node.key == key)
        outer.length = 9
        setattr(outer, limit, limits.get(limit, Place("train.py", 1)))
    [finding] = diagnose_job([part]).findings
    assert finding.verdict == "undecided" and "part of a buffer" in finding.why


def test_a_leak_is_not_told_again_once_its_call_is_known():
    parts = stored.parts_of("onnx_strings")
    cuts = ([lengths.as_it_stood(part, seconds) for part in parts] for seconds in range(30, 75, 3))
    alarms = {a.key: a for cut in cuts for a in alarms_in(diagnose_job(cut), False, False)}
    assert len(alarms) == 2 and is_same_leak(*alarms.values())


def test_a_holder_keeps_what_it_was_proved_to_hold_until_it_changes():
    """Here only a release sees its bytes, and every second snapshot finds it unchanged."""
    [part] = stored.parts_of("best_checkpoints")
    [(key, taken)] = part.snapshots.items()
    [entry] = examine(part).case.processes[0].explained
    holder, [site], part.snapshots[key] = entry.growth.holder.node.key, entry.growth.shares, []
    for snapshot in taken[:2]:
        native = {site: sum(node.sites.pop(site, 0) for node in snapshot.nodes)}
        proved = replace(snapshot, unowned=native, proofs=[Proof(holder, native[site], native)])
        part.snapshots[key] += [proved, replace(proved, time=proved.time + 1, proofs=[])]
    [finding] = diagnose_job([part]).findings
    assert (finding.verdict, finding.holder) == ("leak", entry.finding.holder)


@pytest.mark.parametrize(("swing", "is_leak"), [(10 * MB, True), (80 * MB, False)])
def test_a_heap_may_have_holes_of_a_few_times_what_each_step_frees(swing, is_leak):
    [part] = stored.parts_of("retrieval_scoring")
    for reading in part.readings[::2]:
        for usage in reading.processes.values():
            usage.sites[max(part.sites)] = (swing, 0)
    assert (diagnose_job([part]).verdict == "leak") == is_leak


def test_a_snapshot_is_brought_forward_only_once_it_can_show_more():
    [part] = stored.parts_of("unread_guard")
    [taken] = part.snapshots.values()
    cuts = (lengths.as_it_stood(part, taken[-1].time + wait) for wait in (0, 8))
    assert [examine(cut).case.processes[0].is_as_last_seen for cut in cuts] == [True, False]
