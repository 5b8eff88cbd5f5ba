"""Phases, a slow machine and sparse readings never hide a leak, and never make one."""

import zlib

import numpy as np
import phases
import pytest
import simulated
import stored

from stanch.diagnose.machines import diagnose_job

TRIES = 2
each_change = pytest.mark.parametrize("change", phases.CHANGES, ids=lambda change: change.__name__)


def rng_for(*words):
    return np.random.default_rng(zlib.crc32(repr(words).encode()))


def fault_after(change, parts, before, is_healthy, *seed):
    changed = [change(part, rng_for(*seed)) for part in parts]
    after = diagnose_job(changed)
    if is_healthy:
        return after.verdict == "leak" and f"a leak appears: {after.findings[0].cause}"
    if any("let go of it" in note for note in before.notes):
        return False  # What the job has freed is no leak once it lives on.
    # `steady` states its floor, and is true of a leak that has been slowed to under that.
    slowed = parts[0].last_read / changed[0].last_read if change is phases.slower_clock else 1
    rate = slowed * max(f.bytes_per_second / f.process_count for f in before.findings)
    return after.verdict == "steady" and rate > after.floor_bytes_per_second and "the leak is lost"


@pytest.mark.parametrize("name", stored.names())
def test_a_recorded_job_keeps_its_verdict(name):
    parts = [*map(phases.while_it_ran, stored.parts_of(name))]
    before, is_healthy = diagnose_job(parts), "leak" not in stored.answer_of(name).verdicts
    assert is_healthy == (before.verdict != "leak")
    faults = {
        (change.__name__, attempt): fault
        for change in phases.CHANGES
        for attempt in range(TRIES)
        if (fault := fault_after(change, parts, before, is_healthy, name, change.__name__, attempt))
    }
    assert not faults


@pytest.mark.parametrize("name", ["cache_of_few_keys", "gpu_kept_outputs_async"])
def test_a_pause_may_fall_between_any_two_snapshots(name):
    """These verdicts rest on the pace from one snapshot to the next."""
    parts = [*map(phases.while_it_ran, stored.parts_of(name))]
    before = diagnose_job(parts)
    for attempt in range(20):
        seed = name, "pause", attempt
        assert not fault_after(phases.pause, parts, before, before.verdict != "leak", *seed), seed


@each_change
@pytest.mark.parametrize("hours", [3, 12, 72])
@pytest.mark.parametrize("kind", simulated.KINDS)
def test_a_long_life_keeps_its_verdict(kind, hours, change):
    for attempt in range(2 * TRIES):
        seed = kind, hours, change.__name__, attempt
        recording, _ = simulated.life_of(kind, hours, rng_for(*seed))
        before, is_healthy = diagnose_job([recording]), kind not in simulated.LEAKS
        assert is_healthy == (before.verdict != "leak"), attempt
        assert not fault_after(change, [recording], before, is_healthy, *seed), attempt


@pytest.mark.parametrize("seed", range(20))
def test_a_rate_is_over_whole_cycles(seed):
    recording, rate = simulated.life_of("leak", 12, rng_for(seed))
    [finding] = diagnose_job([recording]).findings
    assert finding.bytes_per_second == pytest.approx(rate, rel=0.25)
    assert finding.rate_range[0] <= finding.bytes_per_second <= finding.rate_range[1]
