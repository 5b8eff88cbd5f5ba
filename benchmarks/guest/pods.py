"""Does a pod that is killed whole, stanch included, still say why?

In the guest of run.py, stanch is PID 1 of a container with `memory.oom.group=1` and a
/dev/termination-log. Each pod runs until it is killed, and then again under a new host name, with
the same `--out`. The first log and the termination message must name the line, if the death could
be seen coming. The second log must begin with why the first died. For `evicted`, this script plays
the kubelet: it kills the pod when the working set of `kubepods` leaves under 100 MB.
"""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import machine
from inside import BLANK_BYTES, ENTER, RESULTS, ROOTS, exit_unless_in_guest, figures, kernel_log
from scenarios import JOBS, LOW, MB, SPIKE, allocating_line

PATIENCE_SECONDS = 300
CONTAIN = (
    'hostname "$1" && touch /dev/termination-log && mount --bind "$0" /dev/termination-log'
    ' && shift && exec "$@"'
)


class Pod(NamedTuple):
    job: str
    is_foreseeable: bool = True
    is_evicted: bool = False


PODS = {
    "leak": Pod("leak.py"),
    "climb": Pod("climb.py 0"),
    "spike": Pod(SPIKE, is_foreseeable=False),
    "evicted": Pod("climb.py 200", is_evicted=True),
}


def attempt(pod: Pod, folder: Path, number: int, stanch: str) -> None:
    pods = ROOTS["v2"] / "kubepods"
    group, message = pods / f"{folder.name}-{number}", folder / f"message-{number}.txt"
    group.mkdir()
    (group / "memory.oom.group").write_text("1")
    (group / "memory.max").write_text("max" if pod.is_evicted else str(LOW))
    (pods / "memory.max").write_text(str(600 * MB if pod.is_evicted else 1000 * MB))
    message.touch()
    command = ["unshare", "--pid", "--uts", "--fork", "--mount-proc", "sh", "-c", ENTER, group]
    command += ["sh", "-c", CONTAIN, message, f"pod-{number}", stanch, "run", "--out"]
    command += [folder / "recording", sys.executable, *pod.job.split()]
    env = os.environ | {"KUBERNETES_SERVICE_HOST": "127.0.0.1"}
    log, logged = folder / f"log-{number}.txt", len(kernel_log())
    with log.open("w") as stderr:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": stderr}
        run = subprocess.Popen(command, cwd=JOBS, env=env, **pipes)
    deadline, ending = time.monotonic() + PATIENCE_SECONDS, ""
    while run.poll() is None and not ending:
        time.sleep(1)
        if number == 1 and any(f.stat().st_size > BLANK_BYTES for f in folder.glob("recording/*")):
            run.stdin.close()
        used = int((pods / "memory.current").read_text())
        working_set = used - figures(pods / "memory.stat")["inactive_file"]
        if working_set > int((pods / "memory.max").read_text()) - 100 * MB:
            ending = "evicted"
        elif time.monotonic() > deadline or "the last attempt" in log.read_text():
            time.sleep(3)
            ending = "stopped"
    (group / "cgroup.kill").write_text("1")
    run.wait()
    said = "\n".join(kernel_log()[logged:])
    if "memory.oom.group set" in said and "(stanch)" in said:
        ending = "killed whole"
    (folder / f"ending-{number}.txt").write_text(ending)


def play(stanch: str, names: list[str]) -> None:
    exit_unless_in_guest()
    (ROOTS["v2"] / "kubepods").mkdir()
    for folder in ROOTS["v2"], ROOTS["v2"] / "kubepods":
        (folder / "cgroup.subtree_control").write_text("+memory")
    for name in names:
        (RESULTS / name).mkdir()
        for number in 1, 2:
            attempt(PODS[name], RESULTS / name, number, stanch)


def faults(pod: Pod, folder: Path) -> Iterator[str]:
    def text(name: str) -> str:
        return (folder / f"{name}.txt").read_text() if (folder / f"{name}.txt").exists() else ""

    if text("ending-1") != ("evicted" if pod.is_evicted else "killed whole"):
        yield f"BROKEN: the first attempt ended as {text('ending-1')!r}"
    place = allocating_line(pod.job)
    if not text("log-1").startswith("stanch: recording in"):
        yield "the log does not begin with where the recording is"
    for name in ("log-1", "message-1") if pod.is_foreseeable else ():
        if place not in text(name).partition("The diagnosis so far")[2]:
            yield f"{name} has no diagnosis that names {place}"
    _, _, told = text("log-2").partition("\nstanch: the last attempt, on pod-1, ran out of memory")
    limit = "the kubelet's" if pod.is_evicted else "the cgroup's"
    if place not in told or limit not in told:
        yield f"the second attempt does not tell of a death by {place} at {limit} limit"


def main() -> None:
    if sys.argv[1:2] == ["--inside"]:
        play(sys.argv[2], sys.argv[3:])
        return
    args = machine.arguments(__doc__, PODS)
    names, stanch = args.names or list(PODS), args.stanch.absolute()
    machine.unpack()
    machine.compile_ahead(stanch)
    with tempfile.TemporaryDirectory() as folder:
        results = (args.keep or Path(folder, "results")).resolve()
        results.mkdir(parents=True, exist_ok=True)
        inside = [sys.executable, Path(__file__).resolve(), "--inside", stanch, *names]
        machine.boot("v2", shlex.join(map(str, inside)), results, machine.Guest())
        wrong = {name: list(faults(PODS[name], results / name)) for name in names}
    for name, found in wrong.items():
        print(f"{name:8} {'WRONG' if found else 'ok':6} {'; '.join(found)}")
    sys.exit(any(wrong.values()))


if __name__ == "__main__":
    main()
