"""On a crowded machine, a finding that awaits a snapshot still gets one soon."""

from stanch.doctor.snapshots.schedule import Schedule
from stanch.units import MB


def after(times, walk=30, pause=0.25):
    schedule = Schedule()
    for cloned in times:
        schedule.succeed(cloned, cloned + walk, pause, work=3, size=500 * MB)
        schedule.count_pause(pause, 500 * MB)
    return schedule


def test_time_spent_waiting_for_a_core_does_not_delay_an_urgent_snapshot():
    crowded, quiet = after([200, 230, 260, 290]), after([200, 230, 260, 290], walk=3, pause=0.02)
    assert crowded.next_snapshot(needed=True) == quiet.next_snapshot(needed=True) < 320
    assert crowded.next_snapshot(needed=False) > quiet.next_snapshot(needed=False)


def test_a_job_that_waited_for_its_copies_earns_that_back_before_a_spare_one():
    waited, free = after([10, 20, 30], walk=2, pause=0.02), after([10, 20, 30], walk=2, pause=0.02)
    waited.count_pause(0, 500 * MB, held=5)
    assert waited.next_snapshot(needed=False) > 1000 > free.next_snapshot(needed=False)
    assert waited.next_snapshot(needed=True) == free.next_snapshot(needed=True)
    for now in range(40, 44):
        waited.fail(now)
        waited.count_pause(0, 500 * MB, held=1)
    assert waited.next_snapshot(needed=True) > 1000


def test_a_snapshot_that_a_device_needs_comes_when_due_and_no_sooner():
    waited, free = after([10, 20, 30], walk=2, pause=0.02), after([10, 20, 30], walk=2, pause=0.02)
    waited.count_pause(0, 500 * MB, held=5)
    waited.has_too_few = True
    assert waited.next_snapshot(needed=False) == free.next_snapshot(needed=False) == 50


def test_a_try_that_was_refused_at_once_does_not_put_off_the_next_for_long():
    schedule = after([10, 20, 30], walk=2, pause=0.02)
    schedule.count_pause(0, 500 * MB, held=60)
    for now in range(40, 44):
        schedule.fail(now)
    assert schedule.next_snapshot(needed=True) < 100


def test_a_spare_snapshot_waits_only_if_it_would_be_in_the_way():
    needed = after([200, 230, 260, 290])
    assert after([50, 100, 150]).would_hold_up(needed, now=300)
    assert not after([50, 100, 150], walk=2).would_hold_up(needed, now=300)
    assert not after([50, 100]).would_hold_up(needed, now=300)


def test_a_process_that_stays_undecided_or_fails_keeps_no_other_waiting():
    other, failing = after([50, 100, 150]), after([200, 230, 260, 290])
    failing.fail(295)
    assert not other.would_hold_up(failing, now=300)
    assert not other.would_hold_up(after(range(200, 600, 35)), now=5000)
