"""A second pool beside host memory, added to a real recording's diagnosis."""

import pytest
import stored
from msgspec.structs import replace

from stanch.diagnose import settle
from stanch.diagnose.claims import Explanation
from stanch.diagnose.machines import diagnose_job
from stanch.diagnose.pools import Pool
from stanch.diagnose.timeline import Timeline
from stanch.recording.events import Limit
from stanch.units import GB, MB

CARD = Pool("card", 1 * GB, Limit(4 * GB, 1 * GB, "machine"))


class LeakOnTheCard:
    @staticmethod
    def explain(case):
        yield Explanation(
            process=case.processes[0],
            cause="native_leak",
            pool=CARD.name,
            bytes_per_second=8 * MB,
            why="",
            advice="",
        )


@pytest.fixture
def add_card(monkeypatch):
    def add(*causes):
        on_host = Timeline.pools.fget
        monkeypatch.setattr(Timeline, "pools", property(lambda self: [*on_host(self), CARD]))
        monkeypatch.setattr(settle, "ORDER", (*causes, *settle.ORDER))

    return add


def test_today_all_is_host_memory():
    diagnosis = diagnose_job(stored.parts_of("lidar_onpolicy"))
    assert diagnosis.machines[0].pools == [diagnosis.forecast]
    assert {diagnosis.forecast.pool, *(f.pool for f in diagnosis.findings)} == {"host"}


@pytest.mark.parametrize("name", ["lidar_onpolicy", "offpolicy_control", "demo_recorder"])
def test_a_leak_counts_against_its_own_pool_alone(add_card, name):
    alone = diagnose_job(stored.parts_of(name))
    add_card(LeakOnTheCard)
    diagnosis = diagnose_job(stored.parts_of(name))
    host, card = diagnosis.machines[0].pools
    assert host == alone.forecast and diagnosis.unexplained_share == alone.unexplained_share
    assert (card.pool, card.seconds_left, card.fits) == ("card", 128, False)
    assert diagnosis.forecast == card


def test_a_pool_in_which_nothing_grows_fits_beside_a_leak(add_card):
    add_card()
    diagnosis = diagnose_job(stored.parts_of("lidar_onpolicy"))
    host, card = diagnosis.machines[0].pools
    assert (host.fits, card.fits, diagnosis.forecast) == (False, True, host)


def test_runs_on_one_machine_share_each_pool(add_card):
    add_card(LeakOnTheCard)
    parts = stored.parts_of("demo_recorder") + stored.parts_of("demo_recorder")
    parts[1].start = replace(parts[1].start, unix_time=parts[0].start.unix_time + 1)
    [machine] = diagnose_job(parts).machines
    host, card = machine.pools
    assert (host.fits, card.held_bytes, card.seconds_left) == (True, 2 * GB, 64)
