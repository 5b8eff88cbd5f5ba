"""Does stanch explain deaths by a real OOM killer, and forecast against real cgroup limits?

A qemu guest (one emulated CPU, 1.2 GB, no swap, no network) boots a Debian kernel, once for cgroup
v2 and once for v1. It sees this machine's root read-only, and can write only to a result folder.
Each scenario runs `stanch run` and a small job in a new cgroup. Once the guest is down, `stanch
report --json` is compared with the kernel's account: the cgroup's oom_kill counter and the pid in
the kernel's log. The truth for a forecast is a twin of the job that runs until it is killed.
Emulation stretches stanch's start to many seconds, so the short jobs wait until the recording has
begun, and die three seconds later.

A row is WRONG if stanch disagrees with the kernel, and BROKEN if the scenario did not go as
planned. Needs Debian on x86-64 with current package lists, but neither root nor KVM: qemu and the
kernel are unpacked into .tools/guest, not installed. It takes about six minutes.
"""

import json
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import machine
from scenarios import BY_NAME, MB, SCENARIOS, Scenario, allocating_line

FORECAST_FACTOR = 1.5


class Broken(Exception):
    """The scenario did not go as planned, so it says nothing of stanch's diagnosis."""


class Truth(NamedTuple):
    pid: int
    age: float | None  # This is the last age that a leaking job printed.
    oom_kill: int
    limit_bytes: int
    limit_source: str


def read_truth(scenario: Scenario, results: Path) -> Truth:
    folder = results / scenario.name
    if not (folder / "kernel.json").exists():
        raise Broken(f"the guest did not finish it; see console-{scenario.cgroups}.txt")
    kernel = json.loads((folder / "kernel.json").read_text())
    if kernel["timed_out"]:
        raise Broken("stanch run did not end")
    printed = re.findall(r"^(\d+) ?([\d.]*)\n", (folder / "stdout.txt").read_text(), re.MULTILINE)
    if not printed:
        raise Broken("the job did not start; see stderr.txt")
    pid, age = printed[-1]

    log, kills = "\n".join(kernel["log"]), kernel["oom_kill"]
    killer = "Memory cgroup out of memory" if scenario.limit else "Out of memory"
    is_logged = f"{killer}: Killed process {pid} " in log
    must_die = scenario.ends in ("oom", "group oom")
    if is_logged != must_die or bool(kills) != must_die:
        raise Broken(f"oom_kill is {kills}, and pid {pid} is {'' if is_logged else 'not '}logged")
    took_stanch = f"Killed process {kernel['stanch_pid']} " in log
    if took_stanch != (scenario.ends == "group oom"):
        raise Broken(f"the kernel {'killed' if took_stanch else 'spared'} stanch itself")
    limit = (scenario.limit, "cgroup") if scenario.limit else (kernel["machine_bytes"], "machine")
    return Truth(int(pid), float(age) if age else None, kills, *limit)


def differences(part: str, found: dict, **expected: object) -> Iterator[str]:
    for key, value in expected.items():
        if found.get(key) != value:
            yield f"{part}.{key} is {found.get(key)}, not {value}"


def death_faults(scenario: Scenario, truth: Truth, death: dict) -> Iterator[str]:
    limit = {"limit_bytes": truth.limit_bytes, "limit_source": truth.limit_source}
    yield from differences("death", death, cause="out_of_memory", is_inferred=False, **limit)
    is_main = scenario.job.split()[0] != "worker.py"
    yield from differences("death.process", death["process"], pid=truth.pid, main=is_main)
    allocating = allocating_line(scenario.job)
    blamed = [f"{Path(line['file']).name}:{line['line']}" for line in death["lines"][:2]]
    if allocating not in blamed:
        yield f"death.lines start with {blamed}, not {allocating}"


def faults(scenario: Scenario, truth: Truth, report: dict) -> Iterator[str]:
    death = report.get("death")
    if scenario.ends == "oom":
        yield from death_faults(scenario, truth, death) if death else ["no death"]
    elif scenario.ends == "group oom":
        # Nothing survived to record the end, so the report need not show a death.
        if death:
            yield from differences("death", death, cause="out_of_memory")
        elif report["verdict"] == "steady" or report["job"]["state"] == "finished":
            yield f"called {report['verdict']} and {report['job']['state']}"
    elif death:
        yield f"a death by {death['cause']}"
    if scenario.ends == "kill -9":
        yield from differences("job", report["job"], signal="SIGKILL")
    if scenario.ends == "stopped" or scenario.hides_ancestor:
        yield from differences("forecast", report["forecast"] or {}, limit_bytes=truth.limit_bytes)


def judge(scenario: Scenario, stanch: Path, results: Path) -> tuple[str, list[str]]:
    """Return what happened, and what stanch has wrong."""
    truth, folder = read_truth(scenario, results), results / scenario.name
    command = [stanch, "report", folder / "recording", "--json"]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    seen = f"pid {truth.pid}, oom_kill {truth.oom_kill}, limit {truth.limit_bytes // MB} MB"
    if not run.stdout:
        return seen, [f"no report: {' '.join(run.stderr.strip().splitlines()[-1:])}"]
    (folder / "report.json").write_text(run.stdout)
    report = json.loads(run.stdout)
    wrong = list(faults(scenario, truth, report))
    if scenario.twin:
        left = read_truth(BY_NAME[scenario.twin], results).age - truth.age
        said = (report["forecast"] or {}).get("seconds_left")
        seen += f", {left:.0f} s left, forecast {'none' if said is None else f'{said:.0f} s'}"
        if said is None or not left / FORECAST_FACTOR <= said <= left * FORECAST_FACTOR:
            wrong.append(f"forecast.seconds_left is not within {FORECAST_FACTOR}x")
    return seen, wrong


def print_row(scenario: Scenario, stanch: Path, results: Path) -> bool:
    try:
        seen, wrong = judge(scenario, stanch, results)
    except Broken as error:
        print(f"{scenario.name:12} BROKEN {error}")
        return False
    print(f"{scenario.name:12} {'WRONG' if wrong else 'ok':6} {'; '.join([seen, *wrong])}")
    return not wrong


def main() -> None:
    args = machine.arguments(__doc__, BY_NAME)
    names = {*args.names, *(BY_NAME[name].twin for name in args.names)} or set(BY_NAME)
    chosen = [scenario for scenario in SCENARIOS if scenario.name in names]
    stanch = args.stanch.absolute()

    machine.unpack()
    machine.compile_ahead(stanch)
    right = 0
    with tempfile.TemporaryDirectory() as folder:
        results = (args.keep or Path(folder)).resolve()
        results.mkdir(parents=True, exist_ok=True)
        for cgroups in "v2", "v1":
            if batch := [scenario for scenario in chosen if scenario.cgroups == cgroups]:
                inside = [sys.executable, machine.HERE / "inside.py", stanch]
                names = [scenario.name for scenario in batch]
                script = shlex.join(map(str, [*inside, *names]))
                machine.boot(cgroups, script, results, machine.Guest())
                right += sum(print_row(scenario, stanch, results) for scenario in batch)
    print(f"{right} of {len(chosen)} right")
    sys.exit(right < len(chosen))


if __name__ == "__main__":
    main()
