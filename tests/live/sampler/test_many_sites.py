"""Jobs that allocate at more lines than a reading or a profile has room for."""

import sys

import pytest
from interpreters import ROOT

from stanch.diagnose.fit.envelope import slope_between
from stanch.diagnose.measure.timeline import Timeline
from stanch.recording.reader import read_parts

WIDE = ROOT / "benchmarks" / "wide" / "call_sites.py"
# The pauses keep the sampling fine, so that each of the 300 parts outweighs the leaking line.
YOUNG_LEAK = """
    import time
    held, kept = [], []
    parts = [compile("b'x' * 500_000", f"part_{n}.py", "eval") for n in range(300)]
    for part in parts:
        held.append(eval(part))
        time.sleep(0.025)
    for _ in range(8):
        kept.append(b"x" * 40_000)
        time.sleep(0.2)
    print(flush=True)
    input()
"""


def test_a_leak_spread_over_light_sites_is_one_leak_at_its_whole_rate(workspace):
    workspace.start(sys.executable, WIDE, "leaking_sites", "0.5")
    report = workspace.report_when(lambda report: report["verdict"] == "leak")
    leak = report["findings"][0]
    assert leak["holder"] == "leak() local kept" and leak["proof"]
    [series] = Timeline(read_parts(workspace.folder / "rec")[0]).processes
    grown = slope_between(series.times, series.own, series.times[-1] / 2)
    assert leak["bytes_per_second"] == pytest.approx(grown, rel=0.35)


def test_a_young_leak_has_its_own_series_among_heavier_sites(workspace):
    workspace.start(sys.executable, workspace.write("job.py", YOUNG_LEAK)).stdout.readline()
    recording = workspace.recording_when(lambda recording: recording.readings)
    count = len(recording.readings)
    recording = workspace.recording_when(lambda recording: len(recording.readings) > count)
    [usage] = recording.readings[-1].processes.values()
    stacks = [recording.sites[site].stack for site in usage.sites if site in recording.sites]
    lines = [place.line for stack in stacks for place in stack[:1] if place.file.endswith("job.py")]
    assert len(stacks) >= 256 and workspace.line_of("job.py", "kept.append") in lines


def test_a_peak_does_not_charge_its_heaviest_sites_with_all_the_rest(workspace):
    workspace.start(sys.executable, WIDE, "steady_sites", "0.5").stdout.readline()
    recording = workspace.recording_when(
        lambda r: r.peak_readings and r.peak_readings[-1].time > 10
    )

    def heaviest(moment):
        [usage] = moment.processes.values()
        return max(size for site, (size, _) in usage.sites.items() if site in recording.sites)

    assert heaviest(recording.peak_readings[-1]) < 1.5 * heaviest(recording.readings[-1])
