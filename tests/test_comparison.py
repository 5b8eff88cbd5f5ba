"""Seeded runs of a real job, with and without a patch that the code alone had cleared."""

import sys

import libcst as cst
import pytest

from stanch.treat.comparison import compare
from stanch.treat.isolation import Isolation
from stanch.treat.iterations import Anchor
from stanch.treat.patch import Edits, Patch
from stanch.treat.run import run_job
from stanch.treat.source import Source

JOB = """
    import time
    import numpy as np
    weights, rng = np.zeros(8), np.random.default_rng()
    while True:
        began = time.time()
        weights += 0.5 * rng.random(8) + CLOCK
        time.sleep(0.05)
"""


def runner_of(script):
    def run(title, stand_ins, is_enough):
        words = [sys.executable, str(script)]
        return run_job(words, Isolation(files=False, network=False), stand_ins, is_enough, {})

    return run


@pytest.mark.parametrize(
    ("clock", "rate", "doubt"),
    [
        ("0", "1 / 2", None),
        ("0", "0.5000001", "it changes `weights` by iteration 2"),
        ("began", "1 / 2", "could not show"),
    ],
    ids=["the same", "changed", "unsteady by itself"],
)
def test_only_agreement_clears_a_patch_that_computes_anew(workspace, clock, rate, doubt):
    script = workspace.write("job.py", JOB.replace("CLOCK", clock))
    source = Source(str(script))
    [step] = source.all(cst.AugAssign)
    [half] = [number for number in source.all(cst.Float) if number.value == "0.5"]
    patch = Patch("rate", "", None, [Edits(source).rewrite(half, rate)], computes_anew=True)
    found = compare(runner_of(script), [patch], Anchor(None, step, Edits(source)), {source})
    assert doubt in found.doubt if doubt else found.doubt is None and "agree on" in found.account


def test_a_list_that_is_shortened_is_compared_by_its_end(workspace):
    job = """
        import time
        kept, latest = [1], 0
        while True:
            kept.append(latest := kept[-1] + 1)
            time.sleep(0.05)
    """
    script = workspace.write("job.py", job)
    source = Source(str(script))
    step = source.all(cst.Expr)[0]
    patch = Patch("keep", "", None, [Edits(source).after(step, "del kept[:-1]")], shortens={"kept"})
    found = compare(runner_of(script), [patch], Anchor(None, step, Edits(source)), {source})
    assert found.doubt is None and "agree on" in found.account
