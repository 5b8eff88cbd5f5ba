"""The patches that real leaks get."""

import sys

from stanch.diagnose.diagnosis import examine
from stanch.treat.editing.patch import diff_of, edited
from stanch.treat.editing.source import Sources
from stanch.treat.leak_context import leaks_in
from stanch.treat.recipes import patches_for

# Each holder has some text of its patch, and whether the patch keeps the results.
PATCHES = {
    "frames": ("del frames[:-", False),
    "by_step": ("del by_step[next(iter(by_step))]", False),
    "backlog": ("queue.Queue(maxsize=", False),
    "render": ("@functools.lru_cache(typed=True, maxsize=", False),
    "crops": ("(np.random.rand(5000)[:4].copy(), step)", True),
    "average": ("detached(0.9 * self.average + value)", True),
    "objective": (".sum().detach()", False),
    "hidden": ("hidden = detached(hidden)", False),
    "seen": ("seen.pop()", False),
    "handlers": ("log.removeHandler(earlier)", False),
}
COMPILED = """
    import time
    import tensorflow as tf

    @tf.function
    def act(policy, obs, noise):
        for _ in range(20):
            obs = tf.tanh(obs + noise)
        return obs

    policy = tf.Module()
    for step in range(10**9):
        act(policy, tf.zeros(8), noise=0.99**step)
        time.sleep(0.1)
"""


OTHERS = """
    import collections, logging, os, time
    import matplotlib.figure, torch

    class Cell:
        hidden = torch.zeros(128, 64)

        def advance(self):
            self.hidden = wide(self.hidden).tanh()
            return self.hidden.sum()

    layer, wide, errors = torch.nn.Linear(2, 2), torch.nn.Linear(64, 64), []
    axes, totals = matplotlib.figure.Figure().subplots(), {"error": 0}
    firsts, curves, moments = [], {}, torch.zeros(64)
    cell, history, rows = Cell(), collections.defaultdict(list), []
    for step in range(10**9):
        try:
            frame = os.urandom(20_000)
            (lambda frame: 1 / 0)(frame)
        except ZeroDivisionError as error:
            errors.append(error)
        layer.register_forward_hook(lambda *_, frame=os.urandom(20_000): None)
        axes.imshow(torch.rand(64, 64).numpy())
        logging.getLogger(f"trial{step}").frame = os.urandom(20_000)
        totals["error"] += wide(torch.randn(128, 64)).mean()
        score = cell.advance()
        history["loss"].append(wide(torch.randn(128, 64)).mean())
        rows.append(torch.randn(128, 64)[0].numpy())
        curves.setdefault("loss", []).append(wide(torch.randn(128, 64)).sum())
        firsts.append(torch.randn(128, 64).numpy()[0])
        moments.add_(wide(torch.randn(128, 64)).tanh().mean(0))
        time.sleep(0.04)
"""
NATIVE = """
    import ctypes, time

    def simulate(steps):
        ctypes.CDLL(None).strdup(b"x" * 40_000)

    while True:
        for _ in range(2):
            simulate(steps=1)
        time.sleep(0.04)
"""


def leaks_when(workspace, names):
    def leaks(recording):
        return {leak.holder_name: leak for leak in leaks_in(examine(recording), sources)}

    sources = Sources()
    return leaks(workspace.recording_when(lambda recording: leaks(recording).keys() >= set(names)))


def test_each_kind_of_leak_gets_its_patch_and_the_job_runs_with_all(workspace, framework_python):
    workspace.start(framework_python, workspace.job("patchable.py"))
    leaks, all_edits = leaks_when(workspace, PATCHES), []
    for name, (text, keeps_results) in PATCHES.items():
        patch, *others = patches_for(leaks[name])
        assert {other.name for other in others} <= {"cap_container", "release"}, name
        assert text in diff_of(edited(patch.edits)), name
        assert (patch.effect is None) == keeps_results, name
        all_edits += patch.edits
    [content] = edited(all_edits).values()
    workspace.write("stop", "")
    done = workspace.plain(framework_python, workspace.write("patched.py", content.decode()))
    assert done.returncode == 0, done.stderr


# Each holder has some text of its first patch, and whether that patch keeps the results.
OUTLIVING = {
    "states": ("del states[:-WINDOW]", True),
    "bank": ("np.full((4, 500), step)])[-8:]", False),
    "captured": ("del captured[name][:-1]", True),
    "candidates": ("candidates[:] = [max(candidates, key=lambda", False),
    "episodes": ("if key != 'frames'}", False),
    "results": ("item.logits = None", False),
    "passes": ("+    if passes is None:", False),
    "trace": ("+        self.trace = []", False),
    "video": ("+        self.video = []\n+        self.rewards = []", False),
    "outputs": ("+            metric.clear()", False),
    "lineage": ("item.champion = copied(item.champion)", False),
    "root": ("root.parent.parent = None", False),
    "list": ("itertools.chain.from_iterable(itertools.repeat(iter(frame, None)))", False),
    "screens": ("+        del self.actions[:-", False),
    "": ("libc.free(ctypes.cast(block, ctypes.c_void_p))", False),
}


def test_what_outlives_its_use_is_let_go_and_the_job_prints_the_same(workspace, framework_python):
    workspace.start(framework_python, name := workspace.job("outliving.py"))
    leaks, all_edits = leaks_when(workspace, OUTLIVING), []
    for holder, (text, keeps_results) in OUTLIVING.items():
        patch = patches_for(leaks[holder])[0]
        assert text in diff_of(edited(patch.edits)), holder
        assert (patch.effect is None) == keeps_results, (holder, patch.effect)
        all_edits += patch.edits
    [content] = edited(all_edits).values()
    workspace.write("stop", "")
    patched = workspace.plain(framework_python, workspace.write("patched.py", content.decode()))
    assert (patched.stderr, patched.stdout) == ("", workspace.plain(framework_python, name).stdout)


CHOSEN = {
    "models": "+        winner = int(np.argmax(scores))",
    "snapshots": "snapshots[loser] = None",
    "ranked": "+    del ranked[TOP:]",
    "runs": "loser['weights'] = None",
    "by_step": "while len(by_step) > 5:",
    "outputs": "+        outputs.clear()\n+        targets.clear()",
    "series": "+        for kept in self.series.values():\n+            kept.clear()",
    "activations": "+        del self.activations[:-1]",
    "clip": "clip = []\n+        clip.clear()",
}
# Each holder has all of its patches. None may leave it empty, or drop an item that is looked up.
NEEDED_WHOLE = {
    "curve": ["on_disk"],
    "everything": [],
    "drawn": ["on_disk"],
    "guesses": ["on_disk", "empty_before_refilling"],
    "infos": ["on_disk", "empty_before_refilling"],
}


def test_only_the_best_or_one_round_is_kept_and_the_job_prints_the_same(
    workspace, framework_python
):
    workspace.start(framework_python, name := workspace.job("choosing.py"))
    leaks, all_edits = leaks_when(workspace, [*CHOSEN, *NEEDED_WHOLE]), []
    for holder, text in CHOSEN.items():
        patch = patches_for(leaks[holder])[0]
        assert text in diff_of(edited(patch.edits)) and patch.effect, holder
        all_edits += patch.edits
    for holder, names in NEEDED_WHOLE.items():
        patches = patches_for(leaks[holder])
        assert [patch.name for patch in patches] == names, holder
        all_edits += [edits for patch in patches[:1] for edits in patch.edits]
    [content] = edited(all_edits).values()
    workspace.close()
    workspace.write("stop", "")
    patched = workspace.plain(framework_python, workspace.write("patched.py", content.decode()))
    assert (patched.stderr, patched.stdout) == ("", workspace.plain(framework_python, name).stdout)


AS_IN_A_TRAINER = """
    import argparse, collections, os, sys, time
    if sys.version < "3":
        raise SystemExit
    states, episodes, results = [], collections.defaultdict(list), {}
    episode = 0
    for step in range(10**9):
        states.append(os.urandom(20_000))
        episodes[episode].append(os.urandom(20_000))
        episode += len(episodes[episode]) > episode / 4
        results[step] = argparse.Namespace(loss=1.0, logits=os.urandom(20_000))
        best, recent = min(results, key=lambda key: results[key].loss), states[-3:]
        time.sleep(0.04)
"""


def test_what_a_trainer_keeps_by_step_or_episode_gets_its_patch(workspace):
    workspace.start(sys.executable, workspace.write("job.py", AS_IN_A_TRAINER))
    expected = {
        "states": "del states[:-3]",
        "episodes": "del episodes[next(iter(episodes))]",
        "results": "return types.SimpleNamespace(loss=item.loss)",
    }
    leaks = leaks_when(workspace, expected)
    for name, text in expected.items():
        assert any(text in diff_of(edited(patch.edits)) for patch in patches_for(leaks[name])), name


AROUND_A_LIBRARY = """
    import os, time, types
    import torch

    library = types.ModuleType("library")
    exec(compile(METRIC, torch.__file__ + "-metric.py", "exec"), vars(library))

    def probe(network):
        frame = os.urandom(20_000)
        for layer in network:
            layer.register_forward_hook(lambda *_: frame and None)
        network(torch.ones(2))

    accuracy, network = library.Metric(), torch.nn.Sequential(torch.nn.Linear(2, 2))
    for step in range(10**9):
        accuracy.update(os.urandom(20_000))
        score = accuracy.compute()
        probe(network)
        time.sleep(0.04)
"""
METRIC = """
class Metric:
    def __init__(self): self.predictions = []
    def update(self, batch): self.predictions.append(batch)
    def compute(self): return len(self.predictions)
"""


def test_a_librarys_metric_is_reset_and_the_hooks_of_a_loop_are_removed(
    workspace, framework_python
):
    source = AROUND_A_LIBRARY.replace("METRIC", repr(METRIC))
    workspace.start(framework_python, workspace.write("job.py", source))
    expected = {
        "predictions": "+    accuracy.reset()",
        "_forward_hooks": "replacing((id(layer), 10), layer.register_forward_hook(",
    }
    leaks = leaks_when(workspace, expected)
    for name, text in expected.items():
        assert text in diff_of(edited(patches_for(leaks[name])[0].edits)), name
    release = patches_for(leaks["_forward_hooks"])[1]
    assert "+    for handle in handles:" in diff_of(edited(release.edits))


STATIC = """
    import functools, time
    import jax, jax.numpy as jnp

    @functools.partial(jax.jit, static_argnames=("power", "rate"))
    def update(weights, power, rate):
        return weights - rate * weights**power

    for step in range(10**9):
        update(jnp.ones(8), 2, 0.99**step)
        time.sleep(1)
"""


def test_a_static_argument_that_changes_is_traced(workspace, framework_python):
    workspace.start(framework_python, workspace.write("job.py", STATIC))
    patch = patches_for(leaks_when(workspace, ["update"])["update"])[0]
    assert 'static_argnames=("power",))' in diff_of(edited(patch.edits)) and patch.effect


SEARCH = """
    import time
    import keras, numpy as np

    def trial():
        model = keras.Sequential([keras.Input((32,)), keras.layers.Dense(1)])
        model.compile("adam", "mse")
        model.train_on_batch(np.ones((8, 32)), np.ones((8, 1)))

    while True:
        trial()
        time.sleep(1.5)
"""


def test_a_loop_that_builds_keras_models_clears_the_session(workspace, framework_python):
    workspace.start(framework_python, workspace.write("job.py", SEARCH))
    leaks = leaks_when(workspace, [""]).values()
    diffs = [diff_of(edited(patch.edits)) for leak in leaks for patch in patches_for(leak)]
    assert any("+    keras.backend.clear_session()\n     trial()" in diff for diff in diffs)


def test_a_changing_python_argument_becomes_a_tensor(workspace, framework_python):
    workspace.start(framework_python, workspace.write("job.py", COMPILED))
    [patch] = patches_for(leaks_when(workspace, ["act"])["act"])
    assert "act(policy, tf.zeros(8), noise=tf.convert_to_tensor(0.99**step))" in diff_of(
        edited(patch.edits)
    )


def test_leaks_behind_errors_hooks_graphs_and_views_get_their_patches(workspace, framework_python):
    workspace.start(framework_python, workspace.write("job.py", OTHERS))
    expected = {
        "errors": "errors.append(error.with_traceback(None))",
        "_forward_hooks": "+    replacing((id(layer), ",
        "hidden": "self.hidden = wide(self.hidden).tanh().detach()",
        "history": ".mean().detach())",
        "totals": 'totals["error"] += wide(torch.randn(128, 64)).mean().detach()',
        "_children": "axes.cla()",
        "loggerDict": "logging.Logger(f",
        "rows": ".numpy().copy())",
        "curves": ".sum().detach())",
        "firsts": ".numpy()[0].copy())",
        "moments": "+    with torch.no_grad():\n+        moments.add_(",
    }
    leaks = leaks_when(workspace, expected)
    for name, text in expected.items():
        assert text in diff_of(edited(patches_for(leaks[name])[0].edits)), name


def test_many_short_native_calls_become_one(workspace):
    workspace.start(sys.executable, workspace.write("job.py", NATIVE))
    [patch] = patches_for(leaks_when(workspace, [""])[""])
    assert "+    simulate(steps=2)" in diff_of(edited(patch.edits)) and patch.effect


KNOWN = """
    import os, time
    import tensorflow as tf
    from google.protobuf.wrappers_pb2 import BytesValue

    class Client:
        def __init__(self):
            self.reply = BytesValue()

        def receive(self, wire):
            self.reply.ParseFromString(wire)

    client = Client()
    while True:
        client.receive(BytesValue(value=os.urandom(40_000)).SerializeToString())
        tf.py_function(abs, [1.0], tf.float32)
        time.sleep(0.08)
"""


def test_a_catalogues_workaround_and_a_fresh_owner_are_patches(workspace, framework_python):
    workspace.start(framework_python, workspace.write("job.py", KNOWN))
    leaks = leaks_when(workspace, ["reply", "kernels"])
    [renewed], [renamed] = patches_for(leaks["reply"]), patches_for(leaks["kernels"])
    assert "+        self.reply = BytesValue()\n" in diff_of(edited(renewed.edits))
    assert "+    tf.numpy_function(abs," in diff_of(edited(renamed.edits))
    assert renewed.effect and renamed.effect


# Each holder has the name of its first patch, and some text of that patch.
NEEDED = {
    "by_epoch": ("keep_best", "winner = int(np.argmin(self.scores))"),
    "hardest": ("keep_best", "hardest[:] = sorted(hardest)[-2:]"),
    "candidates": ("keep_best", "candidates[:] = sorted(candidates, key=lambda pair: pair[0])[:3]"),
    "infos": ("drop_field", "if key != 'screen'} for item in ["),
    "visits": ("cap_container", "del visits[next(iter(visits))]"),
    "ready": ("pop", "self.ready.pop(self.taken - 1)[0]"),
    "states": ("on_disk", "states.append(on_disk((step,"),
    "models": ("on_disk", "models.append(on_disk(copy.deepcopy(layer)))"),
    "outputs": ("empty_before_refilling", "outputs.clear()\n+            self.labels.clear()"),
    "series": ("empty_before_refilling", "in marked_as_read(self.series).values()"),
    "archive": ("keep_window", "if self.archive.nbytes > "),
}


def test_what_a_cap_would_break_gets_another_patch_and_the_job_prints_the_same(
    workspace, framework_python
):
    workspace.start(framework_python, name := workspace.job("needing.py"))
    leaks = leaks_when(workspace, [*NEEDED, "seen", "joined", "episodes"])
    workspace.close()
    workspace.write("stop", "")
    # `joined` needs the memory anyway, and a copy in `episodes` would miss each episode's end.
    assert patches_for(leaks["joined"]) == patches_for(leaks["episodes"]) == []
    chosen = {holder: patches_for(leaks[holder])[0] for holder in NEEDED}
    for holder, (kind, text) in NEEDED.items():
        assert chosen[holder].name == kind and chosen[holder].effect, holder
        assert text in diff_of(edited(chosen[holder].edits)), holder
    window = patches_for(leaks["seen"])[-1]
    assert window.name == "keep_window"
    expected = workspace.plain(framework_python, name).stdout
    [content] = edited(e for patch in (*chosen.values(), window) for e in patch.edits).values()
    patched = workspace.plain(framework_python, workspace.write("patched.py", content.decode()))
    assert (patched.stderr, patched.stdout) == ("", expected)


SPILLED = """
    import os, re, time
    import numpy as np

    def anonymous():
        return 1024 * int(re.search(r"RssAnon:\\s+(\\d+)", open("/proc/self/status").read())[1])

    def add(value, size=20_000):
        kept.append({"value": value, "frame": np.full((size, 1), value, np.uint8)})

    kept = []
    while not os.path.exists("stop"):
        add(1)
        time.sleep(0.04)
    before = anonymous()
    for value in range(3):
        add(value, 100 * 2**20 + 1)
    if not os.fork():
        add(7)
        time.sleep(0.2)
        add(8)
        os._exit(sum((item["frame"] != item["value"]).any() for item in kept))
    add(9)
    code = os.wait()[1]
    is_intact = all((item["frame"] == item["value"]).all() for item in kept)
    print(code, is_intact, anonymous() - before < 50 * 2**20, sorted(os.listdir()))
"""


def test_arrays_on_disk_take_no_memory_survive_a_fork_and_leave_no_file(
    workspace, framework_python
):
    workspace.start(framework_python, workspace.write("job.py", SPILLED))
    [patch] = [p for p in patches_for(leaks_when(workspace, ["kept"])["kept"]) if "disk" in p.name]
    workspace.close()
    workspace.write("stop", "")
    [content] = edited(patch.edits).values()
    done = workspace.plain(framework_python, workspace.write("patched.py", content.decode()))
    files = sorted(path.name for path in workspace.folder.iterdir())
    assert (done.stderr, done.stdout) == ("", f"0 True True {files}\n")


GRAPHS = """
    import collections, os, time
    import torch
    from stable_baselines3.common.logger import Logger

    def score():
        return wide(torch.randn(128, 64)).mean(1)

    class Sampler:
        def __init__(self):
            self.priorities = torch.ones(128)

        def mark(self, place):
            self.priorities[place] = 1.0

        def update(self, places, errors):
            self.priorities[places] = errors

    Row = collections.namedtuple("Row", "step scores")
    wide, rows, sampler, logger = torch.nn.Linear(64, 64), [], Sampler(), Logger(None, [])
    for step in range(10**9):
        rows.append(Row(step, {"held_out": [score().mean()]}))
        sampler.mark(step % 128)
        sampler.update(torch.arange(128), score())
        logger.record_mean("score", score().mean())
        if os.path.exists("stop"):
            break
        time.sleep(0.04)
    kept = rows[0].scores["held_out"][0], sampler.priorities, logger.name_to_value["score"]
    print([each.requires_grad for each in kept])
"""


def test_graphs_that_are_nested_stored_twice_or_kept_by_a_library_are_detached(
    workspace, framework_python
):
    workspace.start(framework_python, workspace.write("job.py", GRAPHS))
    holders = ["rows", "priorities", "name_to_value"]
    leaks = leaks_when(workspace, holders)
    workspace.close()
    workspace.write("stop", "")
    patches = [p for name in holders for p in patches_for(leaks[name]) if p.name == "detach_all"]
    [content] = edited(edits for patch in patches for edits in patch.edits).values()
    done = workspace.plain(framework_python, workspace.write("patched.py", content.decode()))
    assert done.stdout == "[False, False, False]\n", done.stderr


KNOT = """
    import time
    import torch

    layer = torch.nn.Linear(64, 64)
    while True:
        inputs = torch.randn(128, 64, requires_grad=True)
        layer(inputs).tanh().sum().backward(create_graph=True)
        layer.zero_grad()
        time.sleep(0.04)
"""


def test_gradients_are_made_without_a_graph(workspace, framework_python):
    workspace.start(framework_python, workspace.write("job.py", KNOT))
    [patch] = patches_for(leaks_when(workspace, ["input"])["input"])
    assert ".backward(create_graph=False)" in diff_of(edited(patch.edits)) and patch.effect


STUDY = """
    import os, time
    import numpy as np, optuna, torch, torchmetrics

    def objective(trial):
        weights = np.full(20_000, trial.number)
        trial.set_user_attr("weights", weights)
        batch = curve(torch.rand(5000), torch.arange(5000) % 2)
        area.update(torch.rand(5000), torch.arange(5000) % 2)
        if os.path.exists("stop") and trial.number == 9:
            study.stop()
        time.sleep(0.1)
        return abs(trial.number - 4)

    def report(study, trial):
        if trial.number % 5 == 4:
            area.compute()

    settings = dict(weights=__file__)
    assert settings["weights"] == __file__
    optuna.logging.disable_default_handler()
    curve, area = torchmetrics.AveragePrecision("binary"), torchmetrics.AUROC("binary")
    study = optuna.create_study()
    study.optimize(objective, callbacks=[report])
    print(study.best_trial.user_attrs["weights"][0], area.compute() > 0)
"""


def test_a_study_keeps_paths_and_its_metrics_are_reset_but_never_left_empty(
    workspace, framework_python
):
    def offers(recording):
        leaks = leaks_in(examine(recording), sources)
        return {patch.name: patch for leak in leaks for patch in patches_for(leak)}

    # Calling a metric copies its lists, so they count as growing only once three snapshots show
    # an even pace. On a busy machine the first three may not, and the next is minutes away.
    workspace.spawn(workspace.forcing(10**9, framework_python, workspace.write("job.py", STUDY)))
    sources, names = Sources(), {"to_file", "call_reset", "empty_before_refilling"}
    patches = offers(workspace.recording_when(lambda each: offers(each).keys() >= names))
    workspace.close()
    workspace.write("stop", "")
    [content] = edited(edits for name in names for edits in patches[name].edits).values()
    assert content.count(b"curve.reset()") == content.count(b"area.reset()") == 1
    done = workspace.plain(framework_python, workspace.write("patched.py", content.decode()))
    assert done.stdout == "4 tensor(True)\n", done.stderr
