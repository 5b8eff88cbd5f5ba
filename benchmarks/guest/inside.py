"""The guest's side of run.py: run each scenario in a new cgroup, and save the kernel's account."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from scenarios import BY_NAME, JOBS, Scenario

RESULTS = Path("/results")
ROOTS = {"v1": Path("/sys/fs/cgroup/memory"), "v2": Path("/sys/fs/cgroup")}
STOP_AFTER = "80s"
PATIENCE_SECONDS = 240
BLANK_BYTES = 8  # A recording has this size until stanch has loaded.

ENTER = 'echo $$ > "$0/cgroup.procs" && exec "$@"'
# As in a container: the job's own cgroup is mounted in the place of the whole hierarchy.
HIDE = (
    'mkdir /own && mount --bind "$0" /own && umount /sys/fs/cgroup/memory'
    ' && mount --move /own /sys/fs/cgroup/memory && exec "$@"'
)


def figures(path: Path) -> dict[str, int]:
    rows = map(str.split, path.read_text().splitlines())
    return {row[0].rstrip(":"): int(row[1]) for row in rows}


def make_cgroup(scenario: Scenario) -> Path:
    group = ROOTS[scenario.cgroups] / scenario.name / "job"
    for folder, settings in (group.parent, scenario.ancestor), (group, scenario.own):
        if scenario.cgroups == "v2":
            (folder.parent / "cgroup.subtree_control").write_text("+memory")
        folder.mkdir()
        for name, value in settings.items():
            (folder / name).write_text(str(value))
    return group


def memory_files(folder: Path) -> dict[str, str]:
    names = ["events", "events.local", "peak", "oom_control", "failcnt", "max_usage_in_bytes"]
    paths = [folder / f"memory.{name}" for name in [*names, "stat"]]
    return {path.name: path.read_text() for path in paths if path.exists()}


def kernel_log() -> list[str]:
    return subprocess.check_output(["dmesg", "--notime"], text=True).splitlines()


def play(scenario: Scenario, stanch: str) -> None:
    folder, group = RESULTS / scenario.name, make_cgroup(scenario)
    folder.mkdir()
    command = ["sh", "-c", ENTER, group]
    if scenario.hides_ancestor:
        command += ["unshare", "--mount", "sh", "-c", HIDE, group]
    command += [stanch, "run", "--out", folder / "recording"]
    if scenario.ends == "stopped":
        command += ["--for", STOP_AFTER]
    command += [sys.executable, *scenario.job.split()]

    printed, logged, started = folder / "stdout.txt", len(kernel_log()), time.monotonic()
    with printed.open("w") as stdout, (folder / "stderr.txt").open("w") as stderr:
        run = subprocess.Popen(
            command, cwd=JOBS, stdin=subprocess.PIPE, stdout=stdout, stderr=stderr
        )
    must_kill = scenario.ends == "kill -9"
    while run.poll() is None and time.monotonic() < started + PATIENCE_SECONDS:
        if any(path.stat().st_size > BLANK_BYTES for path in folder.glob("recording/*.stanch")):
            run.stdin.close()
        if must_kill and (text := printed.read_text()).endswith("\n"):
            os.kill(int(text), signal.SIGKILL)
            must_kill = False
        time.sleep(0.5)
    if timed_out := run.poll() is None:
        for pid in (group / "cgroup.procs").read_text().split():
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)

    counters = "memory.events" if scenario.cgroups == "v2" else "memory.oom_control"
    account = {
        "stanch_pid": run.pid,
        "exit_code": run.wait(),
        "timed_out": timed_out,
        "seconds": time.monotonic() - started,
        "oom_kill": figures(group / counters)["oom_kill"],
        "machine_bytes": figures(Path("/proc/meminfo"))["MemTotal"] * 1024,
        "own": memory_files(group),
        "ancestor": memory_files(group.parent),
        "log": kernel_log()[logged:],
    }
    (folder / "kernel.json").write_text(json.dumps(account, indent=2))


def exit_unless_in_guest() -> None:
    if socket.gethostname() != "trainer" or not RESULTS.is_mount():
        sys.exit("This changes cgroups and exhausts memory, so it runs only in the guest.")


def main() -> None:
    exit_unless_in_guest()
    stanch, *names = sys.argv[1:]
    scenarios = [BY_NAME[name] for name in names]
    # The leaks mostly sleep, so they run side by side. The last of them overlaps the short jobs.
    with ThreadPoolExecutor(len(scenarios)) as pool:
        leaks = {each.name: pool.submit(play, each, stanch) for each in scenarios if each.is_slow}
        wait([leak for name, leak in leaks.items() if BY_NAME[name].ends == "stopped"])
        for scenario in scenarios:
            if scenario.limit is None:
                wait(leaks.values())
            if not scenario.is_slow:
                play(scenario, stanch)
    for leak in leaks.values():
        leak.result()


if __name__ == "__main__":
    main()
