"""`stanch run --heal`."""

import pytest
from interpreters import ROOT

from stanch.recording.reader import read_parts
from stanch.units import MB

CYCLES = """
    import gc, os, time
    gc.disable()
    while not os.path.exists("stop"):
        node = {"data": os.urandom(40_000)}
        node["self"] = node
        time.sleep(0.02)
    print(gc.isenabled())
"""


def healed(recording):
    return max((healing.times for healing in recording.healings.values()), default=0)


def test_cycles_are_collected_and_the_collector_stays_off(workspace, any_python):
    run = workspace.start("--heal", any_python, workspace.write("job.py", CYCLES))
    workspace.recording_when(lambda recording: healed(recording) >= 2)
    workspace.write("stop", "")
    output, page = run.communicate()
    assert output == "False\n" and "Healed: Collecting cycles" in page
    [cure] = workspace.report()["healed"]
    assert cure["saved_bytes"] > 20 * MB


@pytest.mark.parametrize(
    "script", ["benchmarks/accuracy/causes/tree_search.py", "tests/jobs/fragmenting.py"]
)
def test_a_healed_job_stays_level(workspace, framework_python, script):
    workspace.start("--heal", framework_python, ROOT / script, "--seconds", "600")
    first = workspace.recording_when(healed).readings[-1]
    workspace.recording_when(lambda recording: recording.readings[-1].time > first.time + 45)
    [recording] = read_parts(workspace.folder / "rec")
    [healing] = recording.healings.values()
    lowest = min(reading.held for reading in recording.readings if reading.time > first.time + 25)
    # Without healing, these two jobs gain 84 and 150 MB a minute.
    assert lowest < first.held + 4 * MB and healing.saved > 50 * MB
