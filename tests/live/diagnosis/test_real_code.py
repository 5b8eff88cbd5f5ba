"""What real training code does: it is installed, loads data, is edited, and has drivers."""

import json
import sys

import pytest
from interpreters import find_python

from stanch.collect.system.host import LOCAL
from stanch.collect.system.installed import Installed, installed_job
from stanch.collect.system.plugins import plugins_in
from stanch.diagnose.measure.snapshot_tree import SnapshotTree
from stanch.units import MB

SITE = "lib/python3/site-packages"
TRAINER = """
    import multiprocessing, time
    import numpy as np

    def train():
        batches, replay = [], []
        while True:
            batches.append(np.stack([np.ones(1250)] * 2))
            replay.append(np.ones(2500))
            if len(replay) > 10_000:
                replay.pop(0)
            time.sleep(0.02)

    def main():
        multiprocessing.get_context("spawn").Process(target=train).start()
        train()

    if __name__ == "__main__":
        main()
"""
CONSOLE_SCRIPT = f"""
    #!{sys.executable}
    import sys
    from trainer.train import main
    if __name__ == '__main__':
        sys.exit(main())
"""
EDITED = """
    import ctypes, mmap, os, time
    libc, size = ctypes.CDLL(None), ctypes.c_size_t(32 << 20)
    libc.aligned_alloc.restype = ctypes.c_void_p
    registered = ctypes.c_void_p(libc.aligned_alloc(ctypes.c_size_t(4096), size))
    ctypes.memset(registered, 1, size)
    assert libc.madvise(registered, size, mmap.MADV_DONTFORK) == 0

    def train():
        replay = []
        while True:
            replay.append(os.urandom(20_000))
            if len(replay) > 10_000:
                replay.pop(0)
            time.sleep(0.02)

    train()
"""
TABLES = """
    import collections, time
    import numpy as np, polars as pl, pyarrow as pa, pyarrow.compute as pc
    with open("corpus", "wb") as file:
        file.truncate(10 << 20)
    corpus = pa.memory_map("corpus").read_buffer()
    mapped = pa.Array.from_buffers(pa.uint8(), len(corpus), [None, corpus])
    window, summaries = collections.deque(maxlen=4000), []
    while True:
        rewards = np.random.rand(8192)
        window.append(pa.table({"return": pc.cumulative_sum(pa.array(rewards))}))
        summaries.append(pl.DataFrame({"reward": rewards}).select(pl.col("reward").cum_sum()))
        time.sleep(0.1)
"""


def decided(report, count):
    findings = [finding for finding in report["findings"] if finding["verdict"] != "undecided"]
    return len(findings) >= count


@pytest.mark.parametrize("command", [[sys.executable, "-m", "trainer.train"], ["./train"]])
def test_an_installed_trainer_gets_its_own_lines_and_ceilings(workspace, command):
    (workspace.folder / SITE).mkdir(parents=True)
    workspace.write(f"{SITE}/trainer/__init__.py", "")
    name = workspace.write(f"{SITE}/trainer/train.py", TRAINER)
    workspace.write("train", CONSOLE_SCRIPT).chmod(0o755)
    workspace.start("env", f"PYTHONPATH={SITE}", *command)
    findings = workspace.report_when(lambda report: decided(report, 4))["findings"]
    told = {(f["verdict"], f["holder"], f["process"]["main"]) for f in findings}
    held = [("leak", "train() local batches"), ("bounded", "train() local replay")]
    assert told == {(*each, is_main) for each in held for is_main in (True, False)}
    assert findings[0]["lines"][0]["line"] == workspace.line_of(name, "batches.append")
    assert {line["file"] for finding in findings for line in finding["lines"]} == {str(name)}


QUICK_START = """
    import itertools, os, random, signal, time
    kept = []
    for step in itertools.count():
        kept.append(random.randbytes(100_000))
        if step == 50:
            os.kill(os.getppid(), signal.SIGCONT)
        time.sleep(0.02)
"""


def test_an_installed_trainer_that_starts_before_the_doctor_looks_keeps_its_lines(workspace):
    (workspace.folder / SITE).mkdir(parents=True)
    name = workspace.write(f"{SITE}/quick.py", QUICK_START)
    script = f'kill -STOP $PPID; PYTHONPATH={SITE} exec "$0" -m quick'
    workspace.start("sh", "-c", script, sys.executable)
    recording = workspace.recording_when(lambda recording: len(recording.readings) > 5)
    line = str(name), workspace.line_of(name, "kept.append")
    stacks = {
        (site.in_user_code, *((place.file, place.line) for place in site.stack))
        for site in recording.sites.values()
        if line in [(place.file, place.line) for place in site.stack]
    }
    assert stacks == {(True, line)}


@pytest.mark.parametrize(
    ("words", "package"),
    [
        ("-u -X faulthandler -m zoo.train --algo ppo", "zoo"),
        ("-Bmzoo", "zoo"),
        ("/env/lib/python3.11/site-packages/zoo/train.py", "zoo"),
        ("-m torch.distributed.run -m zoo", "parent"),
        ("-c pass -m zoo", "parent"),
        ("train.py -m zoo", "parent"),
    ],
)
def test_the_package_is_the_one_that_was_run_or_else_the_parents(words, package):
    found = installed_job(LOCAL, 1, ["python", *words.split()], Installed("parent"))
    assert found.package == package


PLUGGED = """
    import importlib, itertools, sys, time
    import keeper
    plugin = importlib.import_module(sys.argv[1].partition(":")[0])
    store, tracker = keeper.Store(), keeper.Tracker(every=20_000)
    for step in itertools.count(1):
        plugin.on_step()
        tracker.after(step)
        store.remember()
        time.sleep(0.02)
"""
PLUGIN = """
    import os
    frames = []

    def on_step():
        frames.append(os.urandom(20_000))
"""
KEEPER = """
    class Store:
        def __init__(self):
            self.rows = []

        def remember(self):
            self.rows.append(b"x" * (10_000 + len(self.rows) % 2))

    class Tracker:
        def __init__(self, every):
            self.every, self.scalars = every, []

        def track(self, step):
            self.scalars.append(b"x" * (5000 + step % 2))

        def write(self):
            self.scalars.clear()

        def after(self, step):
            self.track(step)
            if not step % self.every:
                self.write()
"""


def install(workspace, name, source="", **metadata):
    (workspace.folder / SITE).mkdir(parents=True, exist_ok=True)
    workspace.write(f"{SITE}/{name}.py", source)
    metadata |= {"RECORD": f"{name}.py,,\n", "METADATA": f"Name: {name}\n"}
    for file, text in metadata.items():
        workspace.write(f"{SITE}/{name}-1.2.dist-info/{file}", text)


def test_installed_packages_get_their_lines_versions_and_ceilings(workspace):
    install(workspace, "mazes", PLUGIN)
    install(workspace, "keeper", KEEPER)
    script = workspace.write("job.py", PLUGGED)
    workspace.start("env", f"PYTHONPATH={SITE}", sys.executable, script, "mazes:Maze-v0")
    named, imported, flushed = workspace.report_when(lambda report: decided(report, 3))["findings"]
    assert (flushed["verdict"], flushed["capacity"]) == ("bounded", 20_000)
    assert [line["role"] for line in named["lines"]] == ["keeps"]
    assert named["lines"][0]["text"].startswith("frames.append")
    assert list(named["releases"].values()) == ["mazes 1.2"]
    assert [line["text"][:14] for line in imported["lines"]] == ["self.rows.appe", "store.remember"]
    assert "keeper.py is in keeper 1.2." in workspace.stanch("report", "rec").stdout


def test_a_plugin_is_named_built_from_source_or_hooked_in(workspace):
    def built_in(folder):
        return {"direct_url.json": json.dumps({"url": f"file://{folder}", "dir_info": {}})}

    for name in ("listed", "also", "dotted", "gymnasium", "plain"):
        install(workspace, name)
    install(workspace, "own", **built_in(workspace.folder))
    install(workspace, "from_conda", **built_in("/no/such/feedstock"))
    install(workspace, "hooked", **{"entry_points.txt": "[zoo.callbacks]\na = hooked:A\n"})
    words = "--gym-packages listed also -p wrapper:dotted.a.B,gymnasium.wrappers.C --log plain.txt"
    found = plugins_in([workspace.folder / SITE], words.split(), "zoo")
    assert found == {"listed", "also", "dotted", "own", "hooked"}


# From Python 3.12 on, a comprehension has no frame.
@pytest.mark.parametrize("version", ["3.8", "3.13"])
def test_a_loop_that_ends_is_bounded_if_its_results_are_used(workspace, version):
    python = find_python(version) or pytest.skip(f"no Python {version} was found")
    workspace.start(python, workspace.job("collecting.py"))
    report = workspace.report_when(lambda report: decided(report, 5))
    by_function = {finding["lines"][0]["function"]: finding for finding in report["findings"]}
    leaks = {name for name, finding in by_function.items() if finding["verdict"] == "leak"}
    assert leaks == {"never_read", "for_days"}
    for name, items in (("by_name", 10_000), ("by_number", 15_000), ("at_once", 8000)):
        assert by_function[name]["bound_bytes"] / MB == pytest.approx(items * 20_000 / MB, rel=0.25)


# Each of these versions has a different frame layout.
@pytest.mark.parametrize("version", ["3.8", "3.11", "3.13", "3.15"])
def test_a_result_that_has_no_name_yet_is_bounded_by_its_iterators(workspace, version):
    python = find_python(version) or pytest.skip(f"no Python {version} was found")
    workspace.start(python, workspace.job("unnamed_results.py"))
    report = workspace.report_when(lambda report: decided(report, 7))
    found = {finding["lines"][0]["function"]: finding for finding in report["findings"]}
    endless = found.pop("endless")
    assert (endless["verdict"], endless["cause"]) == ("leak", "container_growth")
    assert endless["holder"] == "the list that endless() is building"
    ways = ("keyed", "filtered", "nested", "mapped", "generated", "listed")
    capacities = {name: finding["capacity"] for name, finding in found.items()}
    assert capacities == pytest.approx(dict.fromkeys(ways, 10_000), rel=0.02)


def test_tables_in_a_librarys_own_allocator_have_their_holder(workspace, framework_python):
    workspace.start(framework_python, workspace.write("job.py", TABLES))
    report = workspace.report_when(
        lambda report: report["verdict"] == "leak" and decided(report, 2)
    )
    found = {finding["holder"]: finding for finding in report["findings"]}
    assert {name: finding["verdict"] for name, finding in found.items()} == {
        "global summaries": "leak",
        "global window": "bounded",
    }
    # Arrow's allocator takes about 85 KB for each column of 64 KB.
    assert found["global window"]["bound_bytes"] == pytest.approx(4000 * 85 * 1024, rel=0.25)


LOOKALIKE = """
    import ctypes, itertools, mmap, time
    libc, word = ctypes.CDLL(None), ctypes.c_uint64
    libc.mmap.restype = word
    private = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS

    def mapped_at(address):
        assert libc.mmap(word(address), word(256 << 20), 3, private, -1, word(0)) == address
        return word(address)

    half_a_pointer, pointer = mapped_at(33 << 32), mapped_at((35 << 32) + 4096)
    for offset in itertools.count(0, 40_000):
        ctypes.memset(half_a_pointer.value + offset, 1, 40_000)
        ctypes.memset(pointer.value + offset, 1, 40_000)
        time.sleep(0.02)
"""


def test_a_word_whose_lower_half_is_zero_holds_no_mapping(workspace):
    """Every compiled regex has such a word, which can equal an allocator's aligned address."""
    workspace.start(sys.executable, workspace.write("job.py", LOOKALIKE))
    [[snapshot, *_]] = workspace.recording_when(lambda found: found.snapshots).snapshots.values()
    assert [node.label for node in snapshot.nodes if node.untouched] == ["global pointer"]


CHECKPOINTS = """
    import copy, time
    import numpy as np, torch
    model, table = torch.nn.Linear(256, 256), np.ones((5000, 4096), np.float32)
    copies, aliases, borrowed = [], [], []
    while True:
        copies.append(copy.deepcopy(model.state_dict()))
        aliases.append([model.state_dict(), bytearray(50_000)])
        borrowed.append([torch.from_numpy(table[len(borrowed)]), bytearray(50_000)])
        time.sleep(0.2)
"""


def test_a_short_list_is_weighed_with_the_tensors_that_only_it_keeps(workspace, framework_python):
    def weights(recording):
        nodes = [n for taken in recording.snapshots.values() for s in taken for n in s.nodes]
        return {n.label: n.item_bytes for n in nodes if n.item_bytes and "global" in n.label}

    workspace.start(framework_python, workspace.write("job.py", CHECKPOINTS))
    found = weights(workspace.recording_when(lambda recording: len(weights(recording)) >= 3))
    expected = {"global copies": 257 * 256 * 4, "global aliases": 50_000, "global borrowed": 50_000}
    assert found == pytest.approx(expected, rel=0.05)


def test_a_line_of_stanchs_does_not_land_in_a_progress_bar(workspace):
    script = "import os; from stanch.report.stderr import say\n"
    script += "os.write(2, b'\\r 5%'); say('a'); say('b')"
    workspace.plain("sh", "-c", '"$0" -c "$1" 2> log', sys.executable, script, check=True)
    assert (workspace.folder / "log").read_bytes() == b"\r 5%\nstanch: a\nstanch: b\n"


def test_a_ceiling_survives_an_edit_and_memory_that_no_child_inherits(workspace):
    script = workspace.write("job.py", EDITED)
    workspace.start(sys.executable, script.name)
    workspace.recording_when(lambda recording: len(recording.readings) > 5)
    script.write_text("# Next: a lower rate.\n" * 7 + script.read_text())
    report = workspace.report_when(lambda report: decided(report, 1))
    assert [finding["verdict"] for finding in report["findings"]] == ["bounded"]


SLOW_TO_END = """
    import os, signal, time
    told, kept, saving = [], [], []
    signal.signal(signal.SIGTERM, lambda *_: told.append(True))
    while not told:
        kept.append(os.urandom(20_000))
        time.sleep(0.02)
    for _ in range(200):
        saving.append(os.urandom(len(kept.pop()) * 10))
        time.sleep(0.1)
"""


def test_what_a_job_does_once_it_is_told_to_end_is_left_out(workspace):
    run = workspace.start(sys.executable, workspace.write("job.py", SLOW_TO_END))
    workspace.recording_when(lambda r: r.alarms and r.readings[-1].time > r.alarms[0].time + 5)
    run.terminate()
    run.communicate()
    report = workspace.report()
    assert [(f["verdict"], f["holder"]) for f in report["findings"]] == [("leak", "global kept")]
    assert report["findings"][0]["held_bytes"] > 0 and not report["notes"]


HOOKS = """
    import time

    class Trainer:
        def fit(self, module, hook):
            self.module, self.hook, module.trainer = module, hook, self
            while True:
                hook.on_step()
                getattr(module, open("phase").read() or "fit", self.wait)()

        def wait(self):
            self.note = str(time.sleep(0.02)) * 20  # a snapshot is taken at a new object
"""
HOOKED = """
    import os, time
    import framework

    class Module:
        def training_step(self):
            self.note = str(time.sleep(0.02)) * 20

        def validation_step(self):
            self.training_step()

    class Keeper:
        def __init__(self):
            self.scores = []

        def on_step(self):
            self.scores.append(os.urandom(20_000))

    framework.Trainer().fit(Module(), Keeper())
"""


@pytest.mark.parametrize("version", ["3.7", "3.14"])
def test_a_holder_is_followed_whichever_function_a_snapshot_catches(workspace, version):
    def seen(recording):
        trees = [SnapshotTree(s) for taken in recording.snapshots.values() for s in taken]
        return [
            (t.path(n.key), n.key) for t in trees for n in t.nodes.values() if n.label == ".scores"
        ]

    install(workspace, "framework", HOOKS)
    script, phases = workspace.write("job.py", HOOKED), ["validation_step", "fit", "training_step"]
    workspace.write("phase", phases[0])
    python = find_python(version) or pytest.skip(f"no Python {version} was found")
    workspace.start("env", f"PYTHONPATH={SITE}", python, script)
    for taken, phase in enumerate(phases, 1):
        workspace.write("phase", phase)
        found = seen(workspace.recording_when(lambda r, taken=taken: len(seen(r)) >= taken))
    paths, keys = zip(*found, strict=True)
    assert len({path.partition("(")[0] for path in paths}) > 1
    assert len(set(keys)) == 1
