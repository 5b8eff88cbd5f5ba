"""The sampler gives the right line and the right bytes, in every process of the job."""

import os
import signal
import sys
from collections import Counter

import pytest

from stanch.units import MB

ODD_SIZE = 12_345_678


def bytes_by_line(recording, name):
    """Return the live bytes by line for each process, at the last reading."""
    found = []
    for usage in recording.readings[-1].processes.values() if recording.readings else ():
        lines = Counter()
        for site, (size, _) in usage.sites.items():
            stack = recording.sites[site].stack if site else []
            if stack and stack[0].file.endswith(name):
                lines[stack[0].line] += size
        found.append(lines)
    return found


def test_each_kind_of_allocation_is_charged_to_its_line(workspace, any_python):
    name = workspace.job("allocate.py", saved_as="träin 模型.py")
    process = workspace.start(any_python, "-I", name)
    assert process.stdout.readline() == "ready\n"
    seen = len(workspace.recording_when(lambda recording: recording.readings).readings)
    recording = workspace.recording_when(lambda recording: len(recording.readings) > seen + 3)
    [lines] = bytes_by_line(recording, name)

    def live(text):
        return lines[workspace.line_of(name, text)]

    assert live("large =") == pytest.approx(ODD_SIZE, abs=0.1 * MB)
    assert live("libc.malloc(") == pytest.approx(3000 * 20_000, rel=0.3)
    assert live("small[index] =") == pytest.approx(400_000 * 144, rel=0.3)
    assert live("mapped =") == pytest.approx(10 * MB, abs=2.1 * MB)  # 100 MB are reserved.
    assert live("freed =") < 0.2 * MB


@pytest.mark.parametrize("way", ["fork", "spawn", "forkserver", "subprocess", "system", "exec"])
def test_children_are_followed(workspace, any_python, way):
    name = workspace.job("start_child.py")
    line = workspace.line_of(name, "block =")
    workspace.start(any_python, name, way)
    recording = workspace.recording_when(
        lambda recording: any(
            lines[line] > ODD_SIZE - MB for lines in bytes_by_line(recording, name)
        )
    )
    sizes = [lines[line] for lines in bytes_by_line(recording, name)]
    holder = list(recording.readings[-1].processes)[sizes.index(max(sizes))]
    assert recording.processes[holder].main == (way == "exec")


@pytest.mark.parametrize("way", ["module", "shell", "torchrun"])
def test_any_command_can_start_the_job(workspace, framework_python, way):
    name = workspace.job("start_child.py")
    workspace.write("run.sh", f"cd . && {sys.executable} {name} child\necho done\n")
    torchrun = [framework_python.replace("bin/python", "bin/torchrun"), "--master-addr=127.0.0.1"]
    commands = {
        "module": [sys.executable, "-m", "start_child", "child"],
        "shell": ["run.sh"],
        "torchrun": [*torchrun, "--nproc-per-node=2", name, "child"],
    }
    process = workspace.start(*commands[way])

    def holders(recording):
        return [lines for lines in bytes_by_line(recording, name) if lines.total() > ODD_SIZE - MB]

    recording = workspace.recording_when(lambda r: len(holders(r)) == 1 + (way == "torchrun"))
    mains = {p.name for p in recording.processes.values() if p.main}
    assert {"module": "start_child", "shell": name, "torchrun": "torchrun"}[way] in mains
    os.killpg(process.pid, signal.SIGTERM)  # torchrun ends its workers, which left the group.
    process.communicate()


def test_a_program_that_is_not_python_is_watched_from_outside(workspace):
    workspace.start("sleep", "100")
    workspace.recording_when(lambda recording: len(recording.readings) > 2)
    assert any("sleep is seen from outside only" in note for note in workspace.report()["notes"])


def test_the_sampler_stays_ahead_of_an_allocator_that_a_script_preloads(workspace):
    name = workspace.job("start_child.py")
    workspace.start(
        "sh", "-c", f"LD_PRELOAD=libc.so.6:$LD_PRELOAD exec {sys.executable} {name} child"
    )
    recording = workspace.recording_when(lambda recording: any(bytes_by_line(recording, name)))
    assert recording.processes[max(recording.processes)].blind is None
