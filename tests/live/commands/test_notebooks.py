"""Real kernels: under `stanch run`, attached to, and with `%stanch`."""

import contextlib
import json
import os
import signal
import sys
import textwrap
import time
from pathlib import Path

import pytest
from jupyter_client import BlockingKernelClient
from jupyter_client.connect import write_connection_file
from workspaces import PATIENCE_SECONDS

from stanch.units import MB

SET_UP = "import os, time\nhistory = []"
LEAKS = """
    steps = 0
    while not os.path.exists("stop"):
        steps += 1
        history.append(os.urandom(20_000))
        time.sleep(0.02)
"""


class Kernel:
    """A Jupyter kernel that talks over Unix sockets in the test's folder, so it opens no port."""

    def __init__(self, workspace, python, name="train", within=(), **env):
        file = workspace.folder / f"{name}.json"
        write_connection_file(str(file), transport="ipc", ip=str(file.with_suffix("")), key=b"k")
        env = workspace.env | env | {"JPY_SESSION_NAME": f"{name}.ipynb"}
        env["IPYTHONDIR"] = str(workspace.folder / "ipython")
        # With this variable set, ipykernel does not forward output written to its descriptors.
        del env["PYTEST_CURRENT_TEST"]
        command = [*within, python, "-m", "ipykernel_launcher", "-f", file]
        with open(workspace.folder / f"{name}.log", "w") as log:
            self.process = workspace.spawn(command, env=env, stdout=log, stderr=log)
        self.client = BlockingKernelClient(connection_file=str(file))
        self.client.load_connection_file()
        self.client.start_channels(hb=False)
        # Outputs are dropped until their channel has connected, and this waits for that too.
        self.client.wait_for_ready(timeout=PATIENCE_SECONDS)

    def start(self, source):
        self._running = self.client.execute(textwrap.dedent(source).strip())

    def outputs(self):
        """Yield the outputs of the cell that was started last, until it ends."""
        while True:
            message = self.client.get_iopub_msg(timeout=PATIENCE_SECONDS)
            content = message["content"]
            is_own = message["parent_header"].get("msg_id") == self._running
            if is_own and content.get("execution_state") == "idle":
                return
            if "data" in content:
                yield content["data"]
            elif text := content.get("text") or content.get("ename"):
                yield {"text/plain": text}

    def run(self, source):
        self.start(source)
        return " ".join(" ".join(data["text/plain"] for data in self.outputs()).split())


@pytest.fixture
def kernel_of(workspace):
    with contextlib.ExitStack() as stack:

        def start(*arguments, **options):
            kernel = Kernel(workspace, *arguments, **options)
            stack.callback(kernel.client.stop_channels)
            return kernel

        yield start


def notebook(workspace, name, *cells):
    common = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
    sources = (textwrap.dedent(cell).strip() for cell in cells)
    listed = [common | {"id": f"c{n}", "source": source} for n, source in enumerate(sources)]
    about = {"kernelspec": {"name": "python3", "display_name": "", "language": "python"}}
    whole = {"cells": listed, "metadata": about, "nbformat": 4, "nbformat_minor": 5}
    return workspace.write(name, json.dumps(whole)).name


def test_papermill_and_nbconvert_side_by_side_get_a_verdict_each(workspace, framework_python):
    step = (
        "if not os.path.exists('stop'):\n    history.append(os.urandom(2_000_000)); time.sleep(2)"
    )
    leaky = notebook(workspace, "leaky.ipynb", SET_UP, "%%time\n" + textwrap.dedent(LEAKS).strip())
    built = notebook(workspace, "built.ipynb", SET_UP, *[step] * 150)
    workspace.env |= {"PATH": f"{Path(framework_python).parent}:{os.environ['PATH']}"}
    workspace.env |= {"IPYTHONDIR": str(workspace.folder / "ipython")}
    script = f"papermill {leaky} out.ipynb & jupyter nbconvert --execute --inplace {built}; wait"
    with open(workspace.folder / "log", "w") as log:
        run = workspace.start("sh", "-c", script, stderr=log)

    def is_decided(report):
        verdicts = sorted(kernel["verdict"] for kernel in report["kernels"])
        has_warned = any(alarm["kind"] == "leak" for alarm in report["alarms"])
        return verdicts == ["leak", "steady"] and has_warned

    report = workspace.report_when(lambda r: is_decided(r) and "cell by cell" in str(r["notes"]))
    [leak] = report["findings"]
    line = leak["lines"][0]
    assert line["file"].endswith("/Cell In[2]") and line["line"] == 5
    assert line["text"] == "history.append(os.urandom(20_000))"
    (workspace.folder / "stop").touch()
    assert run.wait() == 0
    alarms = [alarm for alarm in workspace.report()["alarms"] if alarm["kind"] == "leak"]
    assert len(alarms) == 1 and "at Cell In[2], line 5, held by global history" in alarms[0]["text"]


def test_attaching_to_a_server_weighs_each_of_its_kernels(workspace, framework_python):
    cell = "{0} = b'x' * ({1} << 20); open('{0}', 'w').close()\n"
    cell += "while True: str(time.sleep(0.05)) * 2"
    sizes = {"images": 90, "labels": 40}
    names = [notebook(workspace, f"{n}.ipynb", SET_UP, cell.format(n, sizes[n])) for n in sizes]
    workspace.env |= {"PATH": f"{Path(framework_python).parent}:{os.environ['PATH']}"}
    workspace.env |= {"IPYTHONDIR": str(workspace.folder / "ipython")}
    script = "".join(f"jupyter nbconvert --execute --inplace {name} & " for name in names)
    server = workspace.spawn(["sh", "-c", script + "wait"])
    while not all((workspace.folder / name).exists() for name in sizes):
        assert server.poll() is None
        time.sleep(0.2)
    workspace.spawn([workspace.command, "attach", "--out", "rec", str(server.pid)])

    def held(report):
        return {each["holder"]: each["bytes"] / MB for each in report["holders"]}

    found = held(workspace.report_when(lambda r: {f"global {n}" for n in sizes} <= set(held(r))))
    assert {name: found[f"global {name}"] for name in sizes} == pytest.approx(sizes, rel=0.15)


def test_each_statement_has_its_line_and_an_edited_cell_is_new_code(
    workspace, kernel_of, framework_python
):
    kernel = kernel_of(framework_python, within=[workspace.command, "run", "--out", "rec"])
    kernel.run("import os\nfirst = os.urandom(9 << 20)\nsecond = os.urandom(10 << 20)")
    kernel.run("import os\nfirst = os.urandom(11 << 20)  # edited\n\nthird = os.urandom(12 << 20)")

    def large_lines(recording):
        sites = [s for u in recording.readings[-1].processes.values() for s in u.sites.items()]
        places = {
            n // MB: recording.sites[site].stack[0] for site, (n, _) in sites if site and n > 8 * MB
        }
        return {
            n: (p.file.rpartition("/")[2], p.line, recording.source[p.file, p.line])
            for n, p in places.items()
        }

    recording = workspace.recording_when(lambda r: r.readings and 12 in large_lines(r))
    assert large_lines(recording) == {
        10: ("Cell In[1]", 3, "second = os.urandom(10 << 20)"),
        11: ("Cell In[2]", 2, "first = os.urandom(11 << 20)  # edited"),
        12: ("Cell In[2]", 4, "third = os.urandom(12 << 20)"),
    }


def test_the_extension_warns_in_the_cell_and_shows_the_diagnosis(workspace, kernel_of):
    kernel = kernel_of(sys.executable)
    kernel.run(f"{SET_UP}\ntable = os.urandom(60 << 20)")
    assert "stanch is watching" in kernel.run("%load_ext stanch")
    assert "60 MB" in (shown := kernel.run("%stanch")) and "global table" in shown
    kernel.start(LEAKS)
    warning = next(data["text/plain"] for data in kernel.outputs() if "LEAK" in data["text/plain"])
    assert "at Cell In[4], line 4, held by global history" in warning
    (workspace.folder / "stop").touch()
    list(kernel.outputs())
    kernel.run("time.sleep(10)")
    kernel.start("%stanch")
    [shown] = kernel.outputs()
    assert shown["text/plain"].startswith("LEAK") and "global table" in shown["text/plain"]
    assert "Held memory" in shown["text/html"] and "Cell In[4], line 4" in shown["text/html"]


def test_the_next_kernel_says_why_the_last_one_died(workspace, kernel_of):
    limit = {"MEM_LIMIT": str(400 * MB)}
    kernel = kernel_of(sys.executable, **limit)
    kernel.run("%load_ext stanch")
    kernel.start(f"""
        import os, psutil, time
        parts = []
        while psutil.Process().memory_info().rss < {415 * MB}:
            parts.append(os.urandom(10 << 20))
            time.sleep(0.1)
        os.kill(os.getpid(), {signal.SIGKILL:d})
    """)
    os.waitid(os.P_PID, kernel.process.pid, os.WEXITED | os.WNOWAIT)
    kernel = kernel_of(sys.executable, **limit)
    assert "died of memory" in kernel.run("%load_ext stanch")
    shown = kernel.run("%stanch")
    assert shown.startswith("DIED") and "Cell In[2], line 4 parts.append(" in shown
    assert not kernel.run("%stanch").startswith("DIED")


LEFTOVERS = [
    """
    import gc, os, matplotlib, numpy as np, torch
    matplotlib.use("Agg")
    import matplotlib.pyplot as plt
    """,
    "np.ones(80 << 17)",
    """
    model = torch.nn.Linear(4096, 4096, bias=False)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    """,
    "model = torch.nn.Linear(2048, 4096, bias=False)",
    """
    for _ in range(4):
        plt.figure(figsize=(20, 20)).canvas.draw()
    plt.figure(figsize=(1, 1));
    """,
    """
    def step():
        activations = torch.ones(100 << 18)
        raise ValueError
    step()
    """,
]
REMEDIES = {
    "the output cache": ("Out[2]", 80, "%xdel _2"),
    "an old model, kept by its optimizer": ("global optimizer", 64, "del optimizer"),
    "open figures": ("matplotlib._pylab_helpers.Gcf.figs", 61, 'plt.close("all")'),
    "the last error's traceback": ("sys.last_traceback -> step() local activations", 100, "1/0"),
}


def test_what_a_notebook_keeps_unasked_is_named_and_its_remedy_frees_it(
    workspace, kernel_of, framework_python
):
    kernel = kernel_of(framework_python)
    for cell in LEFTOVERS:
        kernel.run(cell)
    kernel.start("import time\nwhile not os.path.exists('stop'): time.sleep(0.02)")
    workspace.spawn([workspace.command, "attach", "--out", "rec", str(kernel.process.pid)])
    found = {
        each["what"]: each for each in workspace.report_when(lambda r: r["holders"])["holders"]
    }
    assert found["weights"]["bytes"] == pytest.approx(32 * MB, rel=0.1)
    (workspace.folder / "stop").touch()
    list(kernel.outputs())

    def held():
        kernel.run("gc.collect(); __import__('ctypes').CDLL(None).malloc_trim(0);")
        status = Path(f"/proc/{kernel.process.pid}/status").read_text()
        return int(status.split("RssAnon:")[1].split()[0]) / 1024

    for what, (holder, size, cell) in REMEDIES.items():
        assert (found[what]["holder"], found[what]["bytes"] / MB) == (
            holder,
            pytest.approx(size, rel=0.15),
        )
        assert cell.removeprefix("del ") in found[what]["advice"]
        before = held()
        kernel.run(cell)
        assert before - held() > 0.8 * size, what


def test_a_job_that_imported_ipython_may_compile_while_it_shuts_down(workspace):
    source = """
        import os, IPython.core.interactiveshell as core
        core.InteractiveShell.instance().run_cell("kept = bytearray(9 << 20)")
        class Last:
            def __del__(self, eval=eval):
                eval("1 + 1", {"__builtins__": {}})
        os.register_at_fork(before=Last().__del__)
    """
    workspace.env |= {"IPYTHONDIR": str(workspace.folder / "ipython")}
    assert workspace.run(sys.executable, workspace.write("job.py", source)).returncode == 0
