"""Seeded runs of a real job with and without a patch, which show whether it changes results."""

import sys

import libcst as cst
import pytest

from stanch.treat.editing.patch import Edits
from stanch.treat.editing.source import Sources
from stanch.treat.trials.comparison import compare
from stanch.treat.trials.isolation import Isolation
from stanch.treat.trials.iterations import anchor_at
from stanch.treat.trials.run import run_job
from stanch.treat.trials.version import Version

JOB = """
    import time
    import numpy as np
    weights, rng = np.zeros(8), np.random.default_rng()
    while True:
        began = time.time()
        weights += 0.5 * rng.random(8) + CLOCK
        time.sleep(0.05)
"""


def compared(sources, step, edits, shortened=()):
    script = edits.source.path

    def run(title, patched_texts, is_enough):
        words = [sys.executable, str(script)]
        return run_job(words, Isolation(files=False, network=False), patched_texts, is_enough, {})

    anchors = [anchor_at(edits.source, step)]
    arms = Version(sources, anchors), Version(sources, anchors, [edits])
    return compare(run, arms, 0, {script}, set(shortened))


@pytest.mark.parametrize(
    ("clock", "rate", "told"),
    [
        ("0", "1 / 2", "agree on"),
        ("0", "0.5000001", "it changes `weights` by iteration 2"),
        ("began", "1 / 2", "`weights`, differ between unpatched runs too"),
    ],
    ids=["the same", "changed", "unsteady by itself"],
)
def test_only_a_steady_difference_convicts_a_patch(workspace, clock, rate, told):
    script = workspace.write("job.py", JOB.replace("CLOCK", clock))
    source = (sources := Sources()).find(str(script))
    [step] = source.all(cst.AugAssign)
    [half] = [number for number in source.all(cst.Float) if number.value == "0.5"]
    found = compared(sources, step, Edits(source).rewrite(half, rate))
    assert told in (found.doubt or found.account) and bool(found.doubt) == ("changes" in told)


def test_a_list_that_is_shortened_is_compared_by_its_end(workspace):
    job = """
        import time
        kept, latest = [1], 0
        while True:
            kept.append(latest := kept[-1] + 1)
            time.sleep(0.05)
    """
    script = workspace.write("job.py", job)
    source = (sources := Sources()).find(str(script))
    step = source.all(cst.Expr)[0]
    found = compared(sources, step, Edits(source).after(step, "del kept[:-1]"), ["kept"])
    assert found.doubt is None and "agree on" in found.account
