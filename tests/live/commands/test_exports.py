"""Each export, read back by the program that it is for."""

import contextlib
import json
import re
import socket
import subprocess
import sys
import time
import urllib.request

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families
from workspaces import next_said

import stanch
from stanch.units import MB

READ_EVENTS = """
import json
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
events = EventAccumulator("board", {"scalars": 0, "tensors": 0}).Reload()
found = {tag: [(e.step, e.value) for e in events.Scalars(tag)] for tag in events.Tags()["scalars"]}
for tag in events.Tags()["tensors"]:
    found[tag] = [e.tensor_proto.string_val[0].decode() for e in events.Tensors(tag)]
print(json.dumps(found))
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def fetch_when(port, path, condition):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for _ in range(400):
        with contextlib.suppress(OSError), direct.open(f"http://127.0.0.1:{port}{path}") as reply:
            if condition(text := reply.read().decode()):
                return text
        time.sleep(0.5)
    pytest.fail(f"{path} never gave it")


def test_tensorboard_reads_scalars_and_text(workspace, recordings, framework_python):
    workspace.stanch("export", recordings / "leaky", "--tensorboard", "board", check=True)
    found = json.loads(workspace.plain(framework_python, "-c", READ_EVENTS, check=True).stdout)
    diagnosis = stanch.read_report(recordings / "leaky")
    assert found["memory/held_mb"][-1][1] == pytest.approx(
        diagnosis.forecast.held_bytes / MB, rel=0.05
    )
    assert found["memory/hours_left"][-1][1] == pytest.approx(
        diagnosis.forecast.seconds_left / 3600
    )
    assert found["memory/diagnosis/text_summary"][-1].startswith("**LEAK**")


def test_following_adds_each_step_once_and_ends_with_the_job(workspace, framework_python):
    run = workspace.start(sys.executable, "-c", "input()")
    workspace.recording_when(lambda recording: recording.readings)
    export = workspace.spawn(
        [workspace.command, "export", "rec", "--tensorboard", "board", "--follow"]
    )
    while not list(workspace.folder.glob("board/*")):
        time.sleep(0.2)
    time.sleep(8)
    run.communicate("\n")
    assert export.wait(120) == 0
    found = json.loads(workspace.plain(framework_python, "-c", READ_EVENTS, check=True).stdout)
    steps = [step for step, _ in found["memory/held_mb"]]
    assert steps == sorted(set(steps)) and steps[-1] > workspace.report()["job"]["seconds"] - 6
    assert "exited with code 0" in found["memory/diagnosis/text_summary"][-1]


def test_a_full_disk_gets_one_line(workspace, recordings):
    export = f"{workspace.command} export {recordings / 'leaky'} --tensorboard board"
    done = workspace.plain("sh", "-c", f"ulimit -f 0 && exec {export}")
    assert (done.returncode, done.stderr) == (2, "stanch: cannot write board: File too large\n")


def test_node_exporter_reads_the_textfile(workspace, recordings, tool):
    program, port = tool("prometheus-node-exporter"), free_port()
    workspace.stanch("export", recordings / "leaky", "--prometheus", "job.prom", check=True)
    options = [
        "--collector.disable-defaults",
        "--collector.textfile",
        "--collector.textfile.directory=.",
    ]
    workspace.spawn([program, *options, f"--web.listen-address=127.0.0.1:{port}"])
    text = fetch_when(port, "/metrics", bool)
    samples = {family.name: family.samples for family in text_string_to_metric_families(text)}
    diagnosis = stanch.read_report(recordings / "leaky")
    assert samples["node_textfile_scrape_error"][0].value == 0
    assert samples["stanch_held_bytes"][0].value == diagnosis.forecast.held_bytes
    assert samples["stanch_held_bytes"][0].labels["program"] == diagnosis.job.program
    assert [s.labels["verdict"] for s in samples["stanch_verdict"] if s.value] == ["leak"]


def test_two_runs_of_one_program_share_no_series(workspace):
    series = []
    for name in ("first", "second"):
        workspace.stanch("run", "--out", name, "sleep", "1", check=True)
        workspace.stanch("export", name, "--prometheus", "job.prom", check=True)
        families = text_string_to_metric_families((workspace.folder / "job.prom").read_text())
        series.append({(s.name, *s.labels.values()) for f in families for s in f.samples})
    assert all(series) and not series[0] & series[1]


def test_prometheus_scrapes_the_port_which_is_on_loopback(workspace, recordings, tool):
    program, own_port = tool("prometheus"), free_port()
    export = workspace.spawn([workspace.command, "export", recordings / "leaky", "--serve", "0"])
    port = re.search(r"port (\d+)", export.stderr.readline())[1]
    assert [c.laddr.ip for c in psutil.Process(export.pid).net_connections()] == ["127.0.0.1"]
    scrape = {"job_name": "train", "static_configs": [{"targets": [f"127.0.0.1:{port}"]}]}
    settings = {"global": {"scrape_interval": "3s"}, "scrape_configs": [scrape]}
    workspace.write("settings.yml", json.dumps(settings))
    options = ["--config.file=settings.yml", "--storage.tsdb.path=data"]
    options.append(f"--web.listen-address=127.0.0.1:{own_port}")
    workspace.spawn([program, *options], stderr=subprocess.DEVNULL)
    query = "/api/v1/query?query=stanch_growth_bytes_per_second"
    results = json.loads(fetch_when(own_port, query, lambda text: "metric" in text))["data"][
        "result"
    ]
    rates = {result["metric"]["holder"]: float(result["value"][1]) for result in results}
    findings = stanch.read_report(recordings / "leaky").findings
    assert rates == pytest.approx({f.holder: f.bytes_per_second for f in findings}, abs=1)


def test_pprof_ranks_the_leaking_line_first(workspace, recordings, tool):
    workspace.stanch("export", recordings / "leaky", "--pprof", "growth.pb.gz", check=True)
    top = workspace.plain(tool("go"), "tool", "pprof", "-top", "-lines", "growth.pb.gz").stdout
    first = top.split("cum%\n")[1].splitlines()[0]
    line = stanch.read_report(recordings / "leaky").findings[0].lines[0].line
    assert "Type: growth" in top and " train " in first and first.endswith(f".py:{line}")


def test_on_alarm_gets_the_finding_on_stdin_and_is_no_part_of_the_job(workspace):
    script = workspace.job("marked_up.py", saved_as="$(touch bad).py")
    command = "cat > draft; mv draft finding; echo from the command; sleep 3; exit 3"
    run = workspace.start("--on-alarm", command, sys.executable, script, "leaky")
    said = [next_said(run) for _ in range(3)]
    assert said[1:] == ["from the command\n", "stanch: --on-alarm failed with exit code 3\n"]
    finding = json.loads((workspace.folder / "finding").read_text())
    assert (finding["verdict"], finding["holder"]) == ("leak", "train() local kept")
    recording = workspace.recording_when(bool)
    assert [process.name for process in recording.processes.values()] == [script]
    assert not (workspace.folder / "bad").exists()
