"""A snapshot costs the job, so slight growth must go on for a while to earn one."""

import pytest

from stanch.diagnose.measure.timeline import Timeline
from stanch.diagnose.screening import suspects
from stanch.recording.events import Limit, Reading, SharedMemory, Usage
from stanch.units import GB, MB


@pytest.mark.parametrize(
    ("mb_a_minute", "earliest", "latest"), [(60, 6, 7), (9, 8, 15), (2, 20, 25)]
)
def test_the_slower_the_growth_the_later_its_first_snapshot(
    workspace, mb_a_minute, earliest, latest
):
    workspace.start("sleep", "100")
    recording = workspace.recording_when(lambda recording: recording.readings)
    [process] = recording.processes
    recording.readings.clear()
    for half_seconds in range(2 * latest + 1):
        now = half_seconds / 2
        grown = int(now * mb_a_minute * MB / 60)
        usage = Usage(100 * MB + grown, 100 * MB + grown, sites={1: (grown, 10_000)})
        limit = Limit(8 * GB, 7 * GB, "machine")
        recording.readings.append(Reading(now, {process: usage}, SharedMemory(), limit))
        if suspects(Timeline(recording)):
            assert now >= earliest
            return
    pytest.fail("it was never suspected")
