"""Cgroup limits, read from folders laid out as the kernel lays them out."""

import signal
import subprocess
import sys
from unittest.mock import ANY

import psutil
import pytest

from stanch.collect.snapshot.guard import Guard
from stanch.collect.snapshot.room import Room
from stanch.collect.system.host import LOCAL
from stanch.collect.system.limits import Limits
from stanch.collect.system.watchdog import Watchdog
from stanch.recording.events import Limit, Reading, SharedMemory, Usage
from stanch.units import GB, MB, Share


def lay_out(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(str(text))
    return Limits(None, root / "proc")


def test_version_2_takes_the_tightest_ancestor_and_discounts_the_page_cache(tmp_path):
    limits = lay_out(
        tmp_path,
        {
            "proc/cgroup": "0::/slurm/job/step\n",
            "proc/mountinfo": f"30 1 0:2 / {tmp_path}/c\\040g rw shared:4 - cgroup2 cgroup2 rw\n",
            "c g/slurm/job/step/memory.max": "max\n",
            "c g/slurm/job/memory.max": 64 * MB,
            "c g/slurm/job/memory.current": 50 * MB,
            "c g/slurm/job/memory.stat": f"anon 1\nactive_file {4 * MB}\ninactive_file {6 * MB}\n",
        },
    )
    assert limits.real() == Limit(64 * MB, 24 * MB, "cgroup", group=ANY)


def test_version_1_in_a_container_whose_mount_is_its_own_group(tmp_path):
    limits = lay_out(
        tmp_path,
        {
            "proc/cgroup": "5:cpu:/other\n4:memory:/docker/abc\n0::/\n",
            "proc/mountinfo": f"30 1 0:2 /docker/abc {tmp_path}/mem ro - cgroup cgroup rw,memory\n",
            "mem/memory.limit_in_bytes": 32 * MB,
            "mem/memory.usage_in_bytes": 12 * MB,
            "mem/memory.stat": f"inactive_file 1\ntotal_inactive_file {2 * MB}\n",
        },
    )
    assert limits.real() == Limit(32 * MB, 22 * MB, "cgroup", group=ANY)


V2 = {"proc/cgroup": "0::/pod/app\n", "cg/pod/app/memory.current": 30 * MB}


def lay_out_v2(root, files):
    mount = f"30 1 0:2 / {root}/cg rw - cgroup2 cgroup2 rw\n"
    return lay_out(root, V2 | {"proc/mountinfo": mount} | files)


def test_memory_high_comes_first_but_does_not_kill_and_slab_is_room(tmp_path):
    files = {"memory.max": 64 * MB, "memory.high": 48 * MB, "memory.stat": f"slab_reclaimable {MB}"}
    limits = lay_out_v2(tmp_path, {f"cg/pod/app/{name}": text for name, text in files.items()})
    assert limits.real() == Limit(48 * MB, 19 * MB, "memory.high", group=ANY)
    assert (limits.oom_limit().size, limits.lowest_of_cgroups()) == (64 * MB, 64 * MB)


def test_a_share_is_of_the_least_that_the_job_was_granted(tmp_path, workspace):
    lay_out_v2(tmp_path, {"cg/pod/app/memory.max": 100 * MB})
    assert Limits(Share(0.8), tmp_path / "proc").for_forecast(0) == Limit(
        80 * MB, 80 * MB, "--limit"
    )
    workspace.env["SLURM_MEM_PER_NODE"] = "1000"
    workspace.start("--limit", "80%", "cat")
    assert workspace.recording_when(lambda r: r.readings).readings[0].limit.size == 800 * MB


@pytest.mark.parametrize(
    ("environment", "limit"),
    [
        ("A=1\0KUBERNETES_SERVICE_HOST=x\0", Limit(70 * MB, 50 * MB, "kubelet")),
        ("A=1\0", Limit(400 * MB, 350 * MB, "cgroup", group=ANY)),
    ],
)
def test_in_a_pod_the_active_page_cache_is_no_room(tmp_path, environment, limit):
    files = {
        "proc/environ": environment,
        "proc/cgroup": "0::/kubepods/app\n",
        "cg/kubepods/memory.max": 400 * MB,
        "cg/kubepods/memory.current": 350 * MB,
        "cg/kubepods/memory.stat": f"active_file {200 * MB}\ninactive_file {100 * MB}\n",
    }
    limits = lay_out_v2(tmp_path, files)
    assert limits.for_forecast(20 * MB) == limit and limits.oom_limit().source == "cgroup"


def test_version_1_knows_of_an_ancestor_that_is_out_of_sight(tmp_path):
    files = {
        "proc/cgroup": "4:memory:/pod/app\n",
        "proc/mountinfo": f"30 1 0:2 /pod/app {tmp_path}/mem ro - cgroup cgroup rw,memory\n",
        "mem/memory.limit_in_bytes": 2**63 - 4096,
        "mem/memory.usage_in_bytes": 12 * MB,
        "mem/memory.stat": f"hierarchical_memory_limit {32 * MB}\n",
        "mem/memory.oom_control": "oom_kill_disable 0\nunder_oom 0\noom_kill 3\n",
    }
    limits = lay_out(tmp_path, files)
    assert (limits.real(), limits.kills()) == (Limit(32 * MB, 20 * MB, "cgroup", group=ANY), 3)


def test_kills_are_counted_by_the_nearest_cgroup_that_counts(tmp_path):
    assert lay_out_v2(tmp_path, {"cg/pod/memory.events": "oom 1\noom_kill 7\n"}).kills() == 7


def test_slurms_allocation_is_the_limit_until_the_job_outlives_it(workspace):
    script = workspace.write("job.py", "import time; kept = b'x' * 2**25; time.sleep(600)")
    workspace.start(sys.executable, script, env=workspace.env | {"SLURM_MEM_PER_NODE": "300"})
    forecast = workspace.report_when(lambda r: r["forecast"]["held_bytes"] > 2**25)["forecast"]
    assert (forecast["limit_source"], forecast["limit_bytes"]) == ("slurm", 300 * MB)
    watchdog = Watchdog(LOCAL, None, None, {"SLURM_MEM_PER_NODE": "300"})
    for time in (0, 600):
        assert watchdog.allowance == 300 * MB
        usages = {1: Usage(GB, GB, resident=GB)}
        watchdog.follow(Reading(time, usages, SharedMemory(), Limit(0, 0, "machine")), [])
    assert watchdog.allowance is None


def test_without_a_cgroup_limit_the_machine_is_the_limit(tmp_path):
    limit = Limits(None, tmp_path).for_forecast(held=0)
    assert (limit.size, limit.source) == (psutil.virtual_memory().total, "machine")


def test_a_given_limit_counts_only_what_the_job_holds(tmp_path):
    assert Limits(80 * MB, tmp_path).for_forecast(30 * MB) == Limit(80 * MB, 50 * MB, "--limit")


def test_the_limit_on_threads_is_the_cgroups_if_that_is_lowest(tmp_path):
    mount = f"30 1 0:2 / {tmp_path}/cg rw - cgroup2 cgroup2 rw\n"
    files = {"proc/cgroup": "0::/pod/app\n", "proc/mountinfo": mount}
    files |= {"cg/pod/app/pids.max": "max\n", "cg/pod/pids.max": "77\n"}
    assert lay_out(tmp_path, files).tasks(4096) == 77


def room_in(folder, given=None, used=300 * MB):
    files = {
        "proc/cgroup": "0::/\n",
        "proc/mountinfo": f"30 1 0:2 / {folder}/cg rw - cgroup2 cgroup2 rw\n",
        "cg/memory.max": 600 * MB,
        "cg/memory.current": used,
        "cg/memory.stat": "",
    }
    return Room(lay_out(folder, files), Watchdog(LOCAL, given, None, {}), given)


def test_a_copy_needs_room_within_the_limit(tmp_path):
    """With no guard, the job may rewrite all that the copy inherits."""
    room = room_in(tmp_path)
    assert 100 * MB < room.tightest(is_guarded=False).most_inherited < 300 * MB
    assert room.tightest(is_guarded=True).most_inherited > 300 * MB
    room.recent_peak_excess = 280 * MB
    assert room.tightest(is_guarded=True).most_inherited < MB


def test_a_guarded_copy_is_tried_where_it_may_fit(tmp_path):
    """A copy that only might fit is tried, but the remedy asks for enough room to be sure."""
    bound = room_in(tmp_path, used=500 * MB).tightest(is_guarded=True)
    assert bound.most_inherited > 1800 * MB
    assert bound.lack_for(4000 * MB) > 100 * MB


def test_the_guard_ends_a_copy_when_the_room_is_used_up(tmp_path, workspace):
    copy = workspace.spawn(["sleep", "300"])
    guard = Guard(LOCAL, room_in(tmp_path), lambda: copy.pid, lambda _: copy.kill())
    with pytest.raises(subprocess.TimeoutExpired):
        copy.wait(1)
    (tmp_path / "cg/memory.current").write_text(str(595 * MB))
    assert copy.wait(100) == -signal.SIGKILL
    guard.close()
    assert "Raising the limit of 600 MB by 50 MB" in guard.crossed.remedy_for(50 * MB)


def seen_from_a_sibling(folder, is_mounted_there):
    """Return the job's limits as seen from a sibling cgroup that has far more room."""
    mount = "30 1 0:2 {} {}/cg rw - cgroup2 cgroup2 rw\n"
    files = {"self/cgroup": "0::/\n", "self/mountinfo": mount.format("/", folder)}
    files |= {"proc/cgroup": "0::/../x\n"}
    files |= {"proc/mountinfo": mount.format("/../x", "") if is_mounted_there else ""}
    for group, size in ("cg", GB), ("x", GB), ("proc/root/cg", 600 * MB):
        files |= {f"{group}/memory.max": size, f"{group}/memory.current": 500 * MB}
    lay_out(folder, files)
    return Limits(None, folder / "proc", viewer=folder / "self")


def test_a_sibling_container_reads_the_jobs_limit_through_its_mounts(tmp_path):
    limits = seen_from_a_sibling(tmp_path, is_mounted_there=True)
    assert limits.real() == Limit(600 * MB, 100 * MB, "cgroup", group=ANY)
    assert not limits.is_hidden


def test_a_limit_that_cannot_be_seen_leaves_little_room(tmp_path):
    limits = seen_from_a_sibling(tmp_path, is_mounted_there=False)
    assert limits.real().source == "machine"
    room = Room(limits, Watchdog(LOCAL, None, None, {}), None)
    room.held = 2 * GB
    bound = room.tightest(is_guarded=True)
    assert 0 < bound.most_inherited < 0.05 * room.held
    assert "cannot be seen" in bound.objection and "--limit" in bound.remedy


@pytest.mark.parametrize(
    ("given", "cgroup_limit", "variables", "summed_rss", "seconds", "limit"),
    [
        (None, None, {}, GB, 1, None),
        (2 * GB, None, {}, GB, 1, 2 * GB),
        (8 * GB, None, {}, GB, 1, 8 * GB),
        (8 * GB, None, {"SLURM_MEM_PER_NODE": "2048"}, GB, 1, 2 * GB),
        (None, None, {"SLURM_MEM_PER_CPU": "512", "SLURM_CPUS_ON_NODE": "4"}, GB, 1, 2 * GB),
        (None, None, {"SLURM_MEM_PER_GPU": "1024", "SLURM_GPUS_ON_NODE": "2"}, GB, 1, 2 * GB),
        (None, None, {"SLURM_MEM_PER_NODE": "0"}, GB, 1, None),  # Zero means the whole node.
        (None, 2 * GB, {"SLURM_MEM_PER_NODE": "2048"}, GB, 1, None),
        (None, 64 * GB, {"SLURM_MEM_PER_NODE": "2048"}, GB, 1, 2 * GB),
        (2 * GB, None, {}, GB, 600, 2 * GB),
        (2 * GB, None, {}, 3 * GB, 60, 2 * GB),
        (2 * GB, None, {}, 3 * GB, 600, None),  # A watchdog would have killed the job by now.
    ],
)
def test_which_limit_a_copy_must_keep_summed_rss_under(
    given, cgroup_limit, variables, summed_rss, seconds, limit
):
    watchdog = Watchdog(LOCAL, given, cgroup_limit, variables)
    usage = Usage(GB, GB, resident=summed_rss)
    for time in range(seconds + 1):
        watchdog.follow(Reading(time, {1: usage}, SharedMemory(), Limit(0, 0, "machine")), [])
    assert watchdog.limit == limit
