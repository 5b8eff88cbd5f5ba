"""A trial shows every Python of the job the patched text, and leaves the files alone."""

import os

from stanch.treat.editing.source import Source
from stanch.treat.trials.overlay import Overlay, counting

MAIN = """
    import inspect, multiprocessing, os, sys
    sys.path.insert(0, os.path.dirname(os.path.abspath(__file__)))
    import helper

    def work():
        COUNT
        return "old", helper.word(), inspect.getsource(helper.word).split()[-1]

    if __name__ == "__main__":
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(*work(), *pool.apply(work))
"""


def test_scripts_imports_and_workers_are_patched_in_spite_of_caches(workspace, any_python):
    main = workspace.write("main.py", MAIN.replace("COUNT", "pass"))
    helper = workspace.write("real/helper.py", "def word():\n    return 'old'\n")
    (workspace.folder / "helper.py").symlink_to(helper)
    workspace.env.pop("PYTHONDONTWRITEBYTECODE", None)
    job, unpatched = [any_python, "-I", "main.py"], "old old 'old' old old 'old'\n"
    assert workspace.plain(*job).stdout == unpatched
    [cache] = workspace.folder.glob("__pycache__/helper.*")

    sources = [Source(str(path)) for path in (main, helper)]
    count = counting(3).encode()
    patched_texts = {
        s.path: s.content.replace(b"old", b"new").replace(b"pass", count) for s in sources
    }
    (folder := workspace.folder / "trial").mkdir()
    overlay = Overlay(folder)
    overlay.fill(patched_texts)
    env = workspace.env | {k.decode(): v.decode() for k, v in overlay.variables().items()}
    for _ in ("with a cache", "and without"):
        assert workspace.plain(*job, env=env).stdout == unpatched.replace("old", "new")
        cache.unlink(missing_ok=True)
    assert overlay.counts()[:5] == (0, 0, 0, 4, 0)
    assert workspace.plain("cat", helper, env=env).stdout == helper.read_text()
    workspace.plain(*job, env=env)
    assert not os.path.exists(cache) and workspace.plain(*job).stdout == unpatched
