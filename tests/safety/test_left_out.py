"""A copy leaves the job's plain data out, so a job near its limit still gets snapshots."""

import contextlib
import itertools
import json
import sys
import time

import card
import psutil
import pytest
from workspaces import PATIENCE_SECONDS

from stanch.collect.sampler.address_space import AddressSpace
from stanch.collect.system.host import LOCAL
from stanch.collect.system.limits import Limits
from stanch.recording.reader import read_parts
from stanch.supervise.command import SAMPLER
from stanch.units import GB, MB, Share

NEAR_ITS_LIMIT = """
    import collections, numpy, select, sys
    if sys.argv[1] == "one block":
        data = b"x" * (1760 << 20)
    else:
        data = [numpy.ones((4, 84, 84), "uint8") for _ in range(1760 * 2**20 // 28_400)]
    kept, window = [], collections.deque(maxlen=9000)
    while not select.select([sys.stdin], [], [], 0.02)[0]:
        kept.append(b"k" * 2000 + b"%d" % len(kept))
        window.append(b"w" * 2000 + b"%d" % len(kept))
"""
OUTGROWS_ITS_ROOM = """
    import os, select, sys
    kept = []
    while not select.select([sys.stdin], [], [], 0.02)[0]:
        kept.append(b"k" * 10_000 + b"%d" % len(kept))
        if os.path.exists("grow"):
            os.unlink("grow")
            slots = [0] * (50 << 20)
"""
MOVES_ITS_BREAK = """
    import ctypes
    data, sbrk = [b"x" * 20_000 + b"%d" % n for n in range(10_000)], ctypes.CDLL(None).sbrk
    print(flush=True)
    while True:
        sbrk(4096), sbrk(-4096)
"""
FORKS = """
    import ctypes, os, threading
    data, failures = bytearray(b"x") * (64 << 20), []
    def fork_again_and_again():
        while not os.path.exists("stop"):
            failures.append(library.forks_soundly(address, len(data)))
    library, address = ctypes.CDLL("./forks.so"), (ctypes.c_char * 1).from_buffer(data)
    thread = threading.Thread(target=fork_again_and_again)
    thread.start()
    while thread.is_alive():
        [str(n) for n in range(1000)]
    print(len(failures) > 10, any(failures))
"""
FORKS_IN_C = """
    #include <sys/wait.h>
    #include <unistd.h>
    int forks_soundly(char *data, int size) {
        int status = 0, pid;
        for (int round = 0; round < 5 && !status; round++) {
            if (!(pid = fork()))
                _exit(data[size / 2] != 'x');
            waitpid(pid, &status, 0);
        }
        return status;
    }
"""
# This job's items are freed only if a finalizer reads the right bytes from left-out pages.
READS_WHAT_IS_LEFT_OUT = """
    import os, time
    data, kept, rescued = bytearray(b"x") * (200 << 20), [], []
    class Item:
        def __init__(self):
            self.payload = b"p" * 50_000 + b"%d" % len(kept)
        def __del__(self):
            if data[(len(self.payload) * 4099 + id(self)) % len(data)] != ord("x"):
                rescued.append(self)
    while not os.path.exists("stop"):
        kept.append(Item())
        time.sleep(0.02)
"""


def most_summed_rss_until(run, is_done):
    most, deadline = 0, time.monotonic() + PATIENCE_SECONDS
    while not is_done():
        assert run.poll() is None and time.monotonic() < deadline
        for _ in range(200):
            with contextlib.suppress(psutil.Error):
                doctor = psutil.Process(run.pid)
                sizes = [p.memory_info().rss for p in (doctor, *doctor.children(recursive=True))]
                most = max(most, sum(sizes))
            time.sleep(0.02)
    return most


def verdicts(workspace):
    done = workspace.stanch("report", "rec", "--json")
    findings = json.loads(done.stdout)["findings"] if done.returncode == 0 else []
    return {f["holder"]: f for f in findings if f["proof"] or f["verdict"] == "bounded"}


@pytest.mark.parametrize(
    ("shape", "options", "variables"),
    [("one block", ["--limit", "2000M"], {}), ("frames", [], {"SLURM_MEM_PER_NODE": "2000"})],
    ids=["--limit", "Slurm"],
)
def test_at_nine_tenths_of_its_limit_a_job_gets_holder_ceiling_and_proof(
    workspace, shape, options, variables
):
    job = workspace.write("job.py", NEAR_ITS_LIMIT)
    run = workspace.start(*options, sys.executable, job, shape, env=workspace.env | variables)
    wanted = {"global kept", "global window"}
    most = most_summed_rss_until(run, lambda: wanted <= verdicts(workspace).keys())
    page = " ".join(run.communicate("\n")[1].split())
    assert 1800 * MB < most < 2000 * MB
    footprint = workspace.report()["footprint"]
    assert footprint["doctor_bytes"] > footprint["snapshot_bytes"] > 0
    assert "stanch took at most" in page


def test_with_no_more_room_the_last_snapshot_is_used(workspace):
    job = workspace.write("job.py", OUTGROWS_ITS_ROOM)
    run = workspace.start("--limit", "700M", sys.executable, job)
    workspace.report_when(lambda r: any(f["proof"] for f in r["findings"]))
    (workspace.folder / "grow").touch()
    workspace.recording_when(lambda recording: recording.notes)
    page = " ".join(run.communicate("\n")[1].split())
    assert "The last one, at" in page and "Raising the limit by" in page
    assert "global kept" in verdicts(workspace)


def test_with_room_for_one_snapshot_only_its_holder_is_named(workspace):
    job = workspace.write("job.py", OUTGROWS_ITS_ROOM)
    run = workspace.start("--limit", "700M", sys.executable, job)
    workspace.recording_when(lambda recording: recording.snapshots)
    (workspace.folder / "grow").touch()
    report = workspace.report_when(lambda r: r["notes"] and r["findings"])
    run.communicate("\n")
    assert [finding["holder"] for finding in report["findings"]] == ["global kept"]
    assert "The last one, at" in report["notes"][0]


def test_a_heap_that_grows_while_it_is_listed_counts_once(workspace):
    run = workspace.spawn([sys.executable, workspace.write("job.py", MOVES_ITS_BREAK)])
    run.stdout.readline()
    for _ in range(50):
        spans = AddressSpace(LOCAL, run.pid).mapped
        assert all(one.end <= other.start for one, other in itertools.pairwise(spans))


def test_the_sampler_knows_its_own_tables_which_a_copy_must_inherit(workspace):
    """Python exports an `_end` too, and a look-up by the dynamic linker would find Python's."""
    listed = workspace.plain("readelf", "--relocs", "--wide", SAMPLER, check=True).stdout
    looked_up = [line.split() for line in listed.splitlines() if "_GLOB_DAT" in line]
    assert looked_up and [words[4] for words in looked_up if int(words[3], 16)] == []


def test_a_fork_on_another_thread_inherits_everything(workspace):
    source = workspace.write("forks.c", FORKS_IN_C)
    workspace.plain("cc", "-shared", "-fPIC", source, "-o", "forks.so", check=True)
    assert workspace.forced(20, sys.executable, workspace.write("job.py", FORKS)) == "True False\n"


def test_the_copy_fetches_what_it_touches_after_all(workspace, any_python):
    workspace.forced(8, any_python, workspace.write("job.py", READS_WHAT_IS_LEFT_OUT))
    [snapshots] = read_parts(workspace.folder / "rec")[0].snapshots.values()
    last = next(snapshot for snapshot in reversed(snapshots) if snapshot.proofs)
    [kept] = [node for node in last.nodes if node.label == "global kept"]
    [proof] = [proof for proof in last.proofs if proof.key == kept.key]
    # The copy may find one more item, which is made but not yet kept.
    items = {node.key for node in last.nodes if node.parent == kept.key}
    payloads = sum(sum(node.sites.values()) for node in last.nodes if node.parent in items)
    assert proof.freed >= payloads > 0


@pytest.mark.parametrize(
    ("release", "is_copied"),
    [("5.4.0-200-generic", False), ("5.15.167.4-microsoft-standard-WSL2", False), ("5.15.0", True)],
)
def test_a_process_with_the_driver_is_copied_only_where_pins_are_safe(
    workspace, release, is_copied
):
    workspace.write("release", release)
    script = 'mount --bind release /proc/sys/kernel/osrelease && exec "$@"'
    driver = str(card.BUILT / "libcuda.so.1")
    job = f"    import ctypes; ctypes.CDLL({driver!r}){OUTGROWS_ITS_ROOM}"
    within = ["unshare", "-rm", "sh", "-c", script, "sh"]
    workspace.start(sys.executable, workspace.write("job.py", job), within=within)
    recording = workspace.recording_when(lambda r: r.notes or r.snapshots)
    assert bool(recording.pauses.count) == is_copied
    assert is_copied or "pinned for a device" in recording.notes[0].text


def test_a_share_takes_no_room_from_snapshots(workspace):
    if (size := Limits(Share(0.01)).given) > 2 * GB:
        pytest.skip("1% of this machine is too much for a test")
    job = f"import time\nkept = [b'x' * {size}]\nwhile 1: kept += [b'x' * 20_000]; time.sleep(0.02)"
    workspace.start("--limit", "1%", sys.executable, workspace.write("job.py", job))
    [finding] = workspace.report_when(lambda report: report["verdict"] == "leak")["findings"]
    assert finding["proof"] and finding["holder"] == "global kept"
    assert not workspace.recording_when(bool).notes
