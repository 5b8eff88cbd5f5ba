"""A job that allocates at 20,000 lines, and then leaks. Usage: call_sites.py SHAPE [SCALE]"""

import importlib
import itertools
import os
import sys
import tempfile
from pathlib import Path

from leaking import leak

LINES_A_MODULE, LEAKED_A_STEP = 500, 16_000


def makers(scale, folder):
    """Return functions that each allocate at their own line, in real files for the probe."""
    sys.path.insert(0, folder)
    source = "".join(
        f"def make_{n}(size):\n    return b'x' * size\n" for n in range(LINES_A_MODULE)
    )
    names = [f"part_{n}" for n in range(int(20_000 * scale) // LINES_A_MODULE)]
    for name in names:
        Path(folder, f"{name}.py").write_text(source)
        # A file that is newer than the job is not read.
        os.utime(Path(folder, f"{name}.py"), (0, 0))
    modules = [importlib.import_module(name) for name in names]
    return [getattr(module, f"make_{n}") for module in modules for n in range(LINES_A_MODULE)]


def steady_sites(functions):
    """Every line holds a block for good, and one other line leaks."""
    return [make(48_000) for make in functions], lambda: [b"x" * LEAKED_A_STEP]


def leaking_sites(functions):
    """The lines leak in turn, so that none of them grows by itself."""
    turns = itertools.cycle(functions)
    return None, lambda: [next(turns)(LEAKED_A_STEP // 16) for _ in range(16)]


def main(shape, scale="1"):
    with tempfile.TemporaryDirectory() as folder:
        _held, step = globals()[shape](makers(float(scale), folder))
        leak(step)


if __name__ == "__main__":
    main(*sys.argv[1:])
