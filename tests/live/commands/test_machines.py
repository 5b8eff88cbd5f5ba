"""Jobs with one `stanch run` on each machine and a shared folder. A machine is a namespace here."""

import socket
import sys
import time
from pathlib import Path

import pytest
from msgspec.structs import replace
from namespaces import on_host

from stanch.diagnose.machines import diagnose_job
from stanch.recording import frames
from stanch.recording.attempts import attempts_among
from stanch.recording.events import End, Limit, Start
from stanch.recording.reader import files_in, read_parts

TRAIN = """
    import os, time
    import torch.distributed
    torch.distributed.init_process_group("gloo")
    kept, rank = [], torch.distributed.get_rank()
    while not os.path.exists("stop"):
        kept.append(os.urandom({0: 0, 1: 20_000, 2: 40_000}[rank]))
        time.sleep(0.02)
    os._exit(0)
"""


def test_torchrun_on_two_machines_is_merged_by_host_and_rank(workspace, framework_python):
    workspace.write("train.py", TRAIN)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    workspace.env["GLOO_SOCKET_IFNAME"] = "lo"
    torchrun = [str(Path(framework_python).with_name("torchrun")), "--nnodes=2"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    runs = [
        workspace.start(
            *("--limit", limit, *torchrun, f"--node-rank={index}", f"--nproc-per-node={ranks}"),
            "train.py",
            within=on_host(host),
        )
        for index, (host, limit, ranks) in enumerate([("alpha", "2G", 2), ("beta", "64G", 1)])
    ]
    workspace.report_when(lambda r: any(f["ranks"] == [1, 2] for f in r["findings"][:1]))
    workspace.report_when(lambda r: [m["verdict"] for m in r["machines"]] == ["leak", "leak"])
    time.sleep(5)
    workspace.write("stop", "")
    for run in runs:
        run.communicate()
    report = workspace.report()
    finding = report["findings"][0]
    assert (finding["hosts"], finding["ranks"]) == (["alpha", "beta"], [1, 2])
    assert (finding["process"]["host"], finding["process"]["rank"]) == ("beta", 2)
    # beta leaks faster, but alpha has less room.
    machines = [(m["name"], m["ranks"], m["forecast"]["limit_bytes"]) for m in report["machines"]]
    assert machines == [("alpha", [0, 1], 2 * 2**30), ("beta", [2], 64 * 2**30)]
    assert report["forecast"]["host"] == "alpha"
    page = workspace.stanch("report", "rec").stdout
    assert "(ranks 1, 2) on alpha, beta" in page and "dies first" in page


def slurm_task(workspace, host, job, rank, code=0):
    variables = {"SLURM_JOB_ID": job, "SLURM_PROCID": str(rank), "SLURM_NTASKS": "3"}
    script = f"import time; time.sleep(4); exit({code})"
    command = [workspace.command, "run", "--out", "rec", sys.executable, "-c", script]
    return workspace.plain(*on_host(host), *command, env=workspace.env | variables)


def test_the_tasks_of_one_slurm_job_are_one_attempt_and_no_other_job_is(workspace):
    def ranks():
        return {machine["name"]: machine["ranks"] for machine in workspace.report()["machines"]}

    for host, rank, code in (("alpha", 0, 0), ("alpha", 1, 7), ("beta", 2, 0)):
        done = slurm_task(workspace, host, "41", rank, code)
        assert done.returncode == code and "last attempt" not in done.stderr
    assert ranks() == {"alpha": [0, 1], "beta": [2]}
    assert workspace.report()["job"]["exit_code"] == 7
    assert "exited with code 7" in slurm_task(workspace, "beta", "41", 2).stderr
    assert ranks() == {"beta": [2]}
    workspace.env["SLURM_RESTART_COUNT"] = "1"
    slurm_task(workspace, "alpha", "41", 0)
    assert ranks() == {"alpha": [0]}
    slurm_task(workspace, "gamma", "42", 1)
    assert ranks() == {"gamma": [1]}


def test_a_machine_that_joins_late_takes_no_living_one_for_the_last_attempt(workspace):
    workspace.start("cat", within=on_host("alpha"))
    workspace.recording_when(lambda recording: recording.readings[5:])
    late = workspace.plain(*on_host("beta"), workspace.command, "run", "--out", "rec", "sleep", "9")
    assert "last attempt" not in late.stderr
    assert {machine["name"] for machine in workspace.report()["machines"]} == {"alpha", "beta"}


@pytest.mark.parametrize(
    ("spans", "attempts"),
    [
        ({"a": (0, 9), "b": (1, 9), "c": (10, 19), "d": (12, 19)}, ["a b", "c d"]),
        ({"a": (0, 5), "b": (1, 19), "a+2": (8, 19)}, ["a b", "a+2 b"]),
        ({"a": (0, 19), "a.ray1": (1, 3), "a.ray2": (9, 12)}, ["a.ray1 a.ray2 a"]),
        ({"a-0@7": (0, 9), "b-0@8": (1, 9)}, ["a-0@7", "b-0@8"]),
        ({"a-0-step0@7": (0, 5), "a-0-step1@7": (6, 9)}, ["a-0-step0@7", "a-0-step1@7"]),
    ],
)
def test_runs_that_overlap_are_one_attempt(tmp_path, spans, attempts):
    for name, (began, ended) in spans.items():
        events = Start("host", "train.py", began, "0"), End(ended - began, 0)
        content = frames.header() + b"".join(map(frames.encode, events))
        (tmp_path / f"{name}.stanch").write_bytes(content)
    found = attempts_among(files_in(tmp_path))
    assert [" ".join(path.stem for path in files) for files in found] == attempts


def part_of(recordings, host, began, node=None):
    [part] = read_parts(recordings / "leaky")
    part.start = replace(part.start, host=host, unix_time=began, ray_node=node)
    return part


def test_runs_in_cgroups_of_their_own_do_not_share_a_limit(recordings):
    parts = [part_of(recordings, "alpha", 0) for _ in range(2)]

    def seconds_left(groups):
        for part, group in zip(parts, groups, strict=True):
            for reading in part.readings:
                reading.limit = Limit(2**31, 2**30, "cgroup", group)
        return diagnose_job(parts).forecast.seconds_left

    assert seconds_left([1, 2]) == diagnose_job(parts[:1]).forecast.seconds_left
    assert seconds_left([1, 1]) < 0.6 * seconds_left([1, 2])


def test_a_node_that_the_job_left_long_ago_does_not_die_first(recordings):
    report = diagnose_job([part_of(recordings, "node", 0, "id"), part_of(recordings, "z", 5000)])
    assert [m.forecast.seconds_left is None for m in report.machines] == [False, True]
    assert report.forecast.host == "z" and report.findings[0].hosts == ["node", "z"]


def test_the_job_goes_on_while_any_run_does(recordings):
    parts = [part_of(recordings, host, 0) for host in ("alpha", "beta")]
    parts[1].end = None
    assert diagnose_job(parts).job.state == "unfinished"
