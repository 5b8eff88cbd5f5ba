"""Runs in the job's Python. It imports the frameworks once, and forks for each program.

A line of input names a folder. The answer is one line: what its `train.py` printed, and how it
ended.
"""

import atexit
import gc
import io
import itertools
import json
import os
import resource
import signal
import sys
import tempfile
import time
import traceback
import types
import warnings

import numpy as np
import torch

_MOST_SECONDS = 60
_MOST_DATA = 4 << 30


def warm_up():
    """Use each feature once, so that its lazy imports are not repeated in every fork."""
    model = torch.nn.Linear(2, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    optimizer.zero_grad()
    model(torch.randn(2)).sum().backward()
    optimizer.step()
    torch.save(model.state_dict(), saved := io.BytesIO())
    torch.load(io.BytesIO(saved.getvalue()))
    repr((model.weight, np.median(np.random.default_rng(0).normal(size=2))))


def run(folder):
    signal.alarm(_MOST_SECONDS)
    resource.setrlimit(resource.RLIMIT_DATA, (_MOST_DATA, _MOST_DATA))
    os.chdir(folder)
    tempfile.tempdir = folder
    sys.path[0], sys.argv, sys.dont_write_bytecode = folder, ["train.py"], True
    # A patch that acts once a second must get to act in a run that takes milliseconds.
    time.monotonic = itertools.count(0.0, 0.3).__next__
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    main.__file__ = os.path.join(folder, "train.py")
    sys.stdout, ending, details = io.StringIO(), "ok", ""
    gc.collect()
    try:
        with open(main.__file__) as file:
            code = compile(file.read(), "train.py", "exec")
        exec(code, vars(main))
    except BaseException as error:
        ending, details = type(error).__name__, traceback.format_exc(limit=-2)
    atexit._run_exitfuncs()
    return {"output": sys.stdout.getvalue(), "ending": ending, "details": details}


def serve():
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    warm_up()
    atexit._clear()
    gc.collect()
    gc.freeze()
    for line in sys.stdin:
        reader, writer = os.pipe()
        if (child := os.fork()) == 0:
            try:
                with open(writer, "w") as pipe:
                    json.dump(run(line.rstrip("\n")), pipe)
            finally:
                os._exit(0)
        os.close(writer)
        with open(reader) as pipe:
            answer = pipe.read()
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        died = {"output": "", "ending": f"exit status {status}", "details": ""}
        print(answer or json.dumps(died), flush=True)


if __name__ == "__main__":
    serve()
    os._exit(0)  # PyTorch's finalizers fail once its exit functions are cleared.
