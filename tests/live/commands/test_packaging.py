"""stanch as users install it, outside the checkout."""

import fcntl
import io
import json
import platform
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import yaml
from elftools.elf.elffile import ELFFile
from interpreters import ROOT, find_python
from namespaces import as_init
from workspaces import Workspace

from stanch import read_report
from stanch.supervise.command import SAMPLER

LIBRARIES = [
    "sampler/libstanch.so",
    "sampler/libstanch-resuming.so",
    "sampler/libstanch-attach.so",
    "sampler/liboverlay.so",
    "sampler/tables.json",
    "cluster/sitecustomize/libstanch.preload",
]


def test_the_sampler_needs_nothing_newer_than_glibc_2_17():
    versions = re.findall(rb"GLIBC_2\.(\d+)", SAMPLER.read_bytes())
    assert max(map(int, versions)) == 17


def committed_copy(workspace):
    """Copy the working tree into a new repository, so that uncommitted changes are tested too."""
    listing = ["git", "-C", ROOT, "ls-files", "--cached", "--others", "--exclude-standard"]
    copy = workspace.folder / "source"
    for name in workspace.plain(*listing, check=True).stdout.splitlines():
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            (copy / name).write_bytes((ROOT / name).read_bytes())
    git = ["git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (["init"], ["add", "."], ["commit", "--message", "Copy"]):
        workspace.plain(*git, *words, check=True)
    return copy


def pip_of(home):
    return [sys.executable, "-m", "pip", "--python", home / "bin" / "python"]


def install(workspace, folder, *words, python=sys.executable):
    home = workspace.folder / folder
    workspace.plain(python, "-m", "venv", "--without-pip", home, check=True)
    workspace.plain(*pip_of(home), "install", "--no-compile", *words, check=True)
    return home


def assert_the_demo_finds_its_leak(workspace, home):
    done = workspace.plain(home / "bin" / "stanch", "demo")
    assert done.returncode == 0
    assert "of 42 s" in done.stderr
    assert re.search(r"where +cartpole.py:\d+ +self.updates.append", done.stderr), done.stderr
    assert "Not a leak: train() local agent.replay (deque" in done.stderr


@pytest.mark.slow
def test_an_install_from_git_builds_the_sampler_and_runs_the_demo(workspace):
    home = install(workspace, "env", f"git+file://{committed_copy(workspace)}")
    [package] = home.glob("lib/*/site-packages/stanch")
    assert [name for name in LIBRARIES if not (package / name).is_file()] == []
    assert_the_demo_finds_its_leak(workspace, home)


@pytest.fixture(scope="session")
def dist(tmp_path_factory, worker_id):
    """Return the folder of wheels that `make wheels` builds, once for all workers."""
    base = tmp_path_factory.getbasetemp()
    home = (base if worker_id == "master" else base.parent) / "wheels"
    home.mkdir(exist_ok=True)
    with open(home / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (home / "source").exists():
            space = Workspace(home)
            make = ["make", "-C", committed_copy(space), "-o", "install", "wheels"]
            subprocess.run([*make, f"BIN={Path(sys.executable).parent}"], check=True)
    return home / "source" / "dist"


def wheel_in(dist, machine=None):
    [wheel] = dist.glob(f"*-manylinux_2_17_{machine or platform.machine()}.whl")
    return wheel


@pytest.mark.slow
@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_each_processor_has_its_wheel(dist, machine):
    with zipfile.ZipFile(wheel_in(dist, machine)) as wheel:
        built = [wheel.read(f"stanch/{name}") for name in LIBRARIES if "json" not in name]
        assert "stanch/sampler/tables.json" in wheel.namelist()
    assert {ELFFile(io.BytesIO(code))["e_machine"] for code in built} == {f"EM_{machine.upper()}"}


def example(language):
    return (ROOT / "docs" / "launching.md").read_text().split(f"```{language}\n")[1].split("```")[0]


@pytest.mark.slow
def test_the_manuals_launch_scripts_run_as_they_stand(workspace, dist):
    def placed(text):
        text = re.sub(r"(?<![\w/])/(?=opt/|data)", f"{workspace.folder}/", text)
        return text.replace("/tmp/dist", str(dist))

    def assert_recorded(done, folder, attempts):
        assert (done.returncode, done.stdout) == (7, "trained\n"), done.stderr
        assert "train.py exited with code 7" in workspace.stanch("report", folder).stdout
        assert len(list((workspace.folder / folder).iterdir())) == attempts

    workspace.write("train.py", "import time; time.sleep(3); print('trained'); exit(7)")
    workspace.env["PATH"] = f"{Path(sys.executable).parent}:{workspace.env['PATH']}"
    image = dict(line.split(" ", 1) for line in placed(example("dockerfile")).splitlines())
    workspace.plain("sh", "-c", image["RUN"], check=True)
    entrypoint = json.loads(image["ENTRYPOINT"]) + json.loads(image["CMD"])
    assert_recorded(workspace.plain(*as_init("container"), *entrypoint), "data/stanch", 1)

    [container] = yaml.safe_load(placed(example("yaml")))["spec"]["template"]["spec"]["containers"]
    done = workspace.plain(*as_init("pod"), *container["command"])
    assert_recorded(done, "data/stanch", 2)
    assert "the last attempt, on container: train.py exited" in done.stderr

    workspace.write("opt/srun", '#!/bin/sh\nSLURM_PROCID=0 SLURM_STEP_ID=0 exec "$@"').chmod(0o755)
    workspace.env["PATH"] += f":{workspace.folder}/opt"
    workspace.env |= {"SLURM_JOB_ID": "41", "SLURM_MEM_PER_NODE": "1000"}
    assert_recorded(workspace.plain("bash", "-c", example("sh")), "runs/41", 1)
    assert read_report(workspace.folder / "runs/41").forecast.limit_bytes == 900 * 2**20


@pytest.mark.slow
def test_the_readmes_command_installs_it_as_a_tool(workspace):
    command = re.search(r"```sh\n(.*?) +#", (ROOT / "README.md").read_text())[1]
    tools = workspace.folder / "tools"
    workspace.env |= {
        "PIPX_HOME": str(tools),
        "PIPX_BIN_DIR": str(tools),
        "PIPX_MAN_DIR": str(tools),
    }
    workspace.env["PATH"] = f"{Path(sys.executable).parent}:{workspace.env['PATH']}"
    workspace.plain("sh", "-c", f"cd {committed_copy(workspace)} && {command}", check=True)
    done = workspace.plain(
        tools / "stanch", "run", sys.executable, "-c", "import time; time.sleep(3)"
    )
    assert done.returncode == 0 and "UNDECIDED" in done.stderr and "outside" not in done.stderr


@pytest.mark.slow
def test_a_wheel_changes_no_framework_of_the_job_and_runs_the_demo(workspace, dist):
    def installed():
        return set(workspace.plain(*pip_of(home), "freeze", check=True).stdout.splitlines())

    # The folder's name has a space, since LD_PRELOAD cannot carry such a path.
    python = find_python("3.10") or pytest.skip("no Python 3.10 was found")
    home = install(
        workspace, "my env", "numpy==1.21.2", "gymnasium==0.28.1", "pytest", python=python
    )
    before = installed()
    workspace.plain(*pip_of(home), "install", "--no-compile", wheel_in(dist), check=True)
    assert before < installed() and "protobuf" not in str(installed())

    workspace.write("test_step.py", "def test_step(assert_no_leak):\n    assert_no_leak(dict)")
    assert "1 passed" in workspace.plain(home / "bin" / "pytest", "test_step.py").stdout
    assert_the_demo_finds_its_leak(workspace, home)

    command = home / "bin" / "stanch"
    workspace.plain(command, "report", "--html", "page.html", check=True)
    assert "self.updates.append" in (workspace.folder / "page.html").read_text()
    exports = ["--tensorboard", "board", "--prometheus", "job.prom", "--pprof", "growth.pb.gz"]
    workspace.plain(command, "export", *exports, check=True)
    assert "agent.updates" in (workspace.folder / "job.prom").read_text()
