"""The patches that real leaks get."""

from stanch.diagnose.diagnosis import examine
from stanch.treat.leak_context import leaks_in
from stanch.treat.patch import diff_of, edited
from stanch.treat.recipes import patches_for
from stanch.treat.source import Sources

# By holder: text of the patch, and whether it keeps the results.
PATCHES = {
    "frames": ("del frames[:-", False),
    "by_step": ("del by_step[next(iter(by_step))]", False),
    "backlog": ("queue.Queue(maxsize=", False),
    "render": ("@functools.lru_cache(typed=True, maxsize=", False),
    "crops": ("(copied(np.random.rand(5000)[:4]), copied(step))", True),
    "average": ("detached(0.9 * self.average + value)", True),
    "objective": (".sum().detach()", False),
    "hidden": ("hidden = detached(hidden)", True),
    "seen": ("seen.pop()", False),
    "handlers": ("log.removeHandler(earlier)", False),
}
COMPILED = """
    import time
    import tensorflow as tf

    @tf.function
    def act(obs, noise):
        for _ in range(20):
            obs = tf.tanh(obs + noise)
        return obs

    for step in range(10**9):
        act(tf.zeros(8), noise=0.99**step)
        time.sleep(0.1)
"""


OTHERS = """
    import ctypes, os, time
    import torch

    def simulate(steps):
        ctypes.CDLL(None).strdup(b"x" * 40_000)

    layer, errors = torch.nn.Linear(2, 2), []
    for step in range(10**9):
        try:
            frame = os.urandom(20_000)
            (lambda frame: 1 / 0)(frame)
        except ZeroDivisionError as error:
            errors.append(error)
        layer.register_forward_hook(lambda *_, frame=os.urandom(20_000): None)
        for _ in range(2):
            simulate(steps=1)
        time.sleep(0.04)
"""


def leads_when(workspace, names):
    def leaks(recording):
        return {leak.holder_name: leak for leak in leaks_in(examine(recording), sources)}

    sources = Sources()
    return leaks(workspace.recording_when(lambda recording: leaks(recording).keys() >= set(names)))


def test_each_kind_of_leak_gets_its_patch_and_the_job_runs_with_all(workspace, framework_python):
    workspace.start(framework_python, workspace.job("patchable.py"))
    leaks, all_edits = leads_when(workspace, PATCHES), []
    for name, (text, keeps_results) in PATCHES.items():
        [patch] = patches_for(leaks[name])
        assert text in diff_of(edited(patch.edits)), name
        assert (patch.effect is None) == keeps_results, name
        all_edits += patch.edits
    [content] = edited(all_edits).values()
    workspace.write("stop", "")
    done = workspace.plain(framework_python, workspace.write("patched.py", content.decode()))
    assert done.returncode == 0, done.stderr


def test_a_changing_python_argument_becomes_a_tensor(workspace, framework_python):
    workspace.start(framework_python, workspace.write("job.py", COMPILED))
    [patch] = patches_for(leads_when(workspace, ["act"])["act"])
    assert "noise=tf.convert_to_tensor(0.99**step))" in diff_of(edited(patch.edits))


def test_errors_hooks_and_native_calls_get_patches_that_say_what_they_change(
    workspace, framework_python
):
    workspace.start(framework_python, workspace.write("job.py", OTHERS))
    leaks = leads_when(workspace, ["errors", "_forward_hooks", ""]).values()
    patches = {patch.name: patch for leak in leaks for patch in patches_for(leak)}
    for name, text in (
        ("drop_traceback", "errors.append(error.with_traceback(None))"),
        ("release", "handle.remove()"),
        ("fold_calls", "+    simulate(steps=2)"),
    ):
        assert text in diff_of(edited(patches[name].edits)) and patches[name].effect
