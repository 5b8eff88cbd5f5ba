"""A real Ray cluster, started outside stanch, in a network that has only loopback."""

import json
import shlex
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from namespaces import OWN_NETWORK


class Cluster:
    def __init__(self, workspace, python, folder):
        # Ray's sockets need a short path.
        workspace.env |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_TMPDIR": folder, "HOME": folder}
        command = [*OWN_NETWORK, python, workspace.job("ray_nodes.py")]
        self.process = workspace.spawn(command, stderr=subprocess.DEVNULL)
        self.ids = {"head": self.ask("add", "head", 0.99), "early": self.ask("add", "early", 0.9)}
        [first] = psutil.Process(self.process.pid).children()
        self.inside = [
            "nsenter",
            "-U",
            "-n",
            "-p",
            "-m",
            "--preserve-credentials",
            f"--target={first.pid}",
        ]
        self.inside.append(f"--wd={workspace.folder}")

    def ask(self, *words):
        print(json.dumps(words), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def machine(self, report, name):
        return next((m for m in report["machines"] if self.ids[name][:8] in m["name"]), None)

    def leaks(self, report, name):
        return (self.machine(report, name) or {}).get("verdict") == "leak"


@pytest.fixture
def cluster(workspace, framework_python):
    workspace.job("ray_explorers.py")
    workspace.write("their_module/__init__.py", "NAME = 'theirs'")
    workspace.write("site/sitecustomize.py", "import os; os.environ['THEIR_SITE_RAN'] = 'yes'")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        yield Cluster(workspace, framework_python, folder)
        workspace.close()


def assert_explorers_leak(workspace, report, count):
    [leak] = [finding for finding in report["findings"] if finding["verdict"] == "leak"]
    assert leak["lines"][0]["line"] == workspace.line_of("ray_explorers.py", "frames.append")
    assert leak["holder"] == "actor Explorer.frames" and "freed" in leak["proof"]
    assert (leak["process"]["name"], len(leak["hosts"])) == ("Explorer[0]", count)


def test_nodes_that_stay_join_and_die_are_in_one_report(workspace, cluster, framework_python):
    workspace.write(
        "hooks/their_hook.py",
        """
        def add(runtime_env):
            runtime_env["env_vars"]["THEIR_HOOK_RAN"] = "yes"
            return runtime_env
        """,
    )
    variables = {"THEIR_VARIABLE": "kept", "PYTHONPATH": str(workspace.folder / "site")}
    theirs = {"py_modules": ["their_module"], "env_vars": variables, "excludes": ["*.so"]}
    job = [framework_python, "ray_explorers.py", cluster.ask("address"), json.dumps(theirs), "stop"]
    launcher = ["env", "PYTHONPATH=hooks", "RAY_RUNTIME_ENV_HOOK=their_hook.add"]
    run = workspace.start(*launcher, *job, within=cluster.inside)

    report = workspace.report_when(lambda report: cluster.leaks(report, "early"))
    early, head = report["machines"]
    assert early is cluster.machine(report, "early") and head["verdict"] != "leak"
    total = psutil.virtual_memory().total
    for machine, threshold in ((early, 0.9), (head, 0.99)):
        assert machine["forecast"]["limit_source"] == "ray"
        assert machine["forecast"]["limit_bytes"] == pytest.approx(threshold * total, rel=0.01)
        assert machine["object_store"]["capacity_bytes"] == pytest.approx(80 * 2**20, rel=0.01)
    assert report["forecast"] == early["forecast"]

    cluster.ids["late"] = cluster.ask("add", "late", 0.95)
    cluster.ask("remove", "early")
    workspace.report_when(
        lambda report: cluster.leaks(report, "late") and cluster.machine(report, "early")["lost"]
    )
    time.sleep(5)  # The last moments of a job count as its shutdown.
    workspace.write("stop", "")
    output, page = run.communicate()
    assert run.returncode == 0
    surroundings = [json.loads(line) for line in output.splitlines() if line.startswith('["')]
    assert surroundings == [["theirs", "kept", "yes", "yes", None]] * 3
    report = workspace.report()
    assert_explorers_leak(workspace, report, 2)
    assert report["machines"][0] is cluster.machine(report, "late")
    assert "dies first" in page and "died or went out of reach" in page
    assert page.count("stanch: LEAK") == 1


def test_a_submitted_job_keeps_its_runtime_environment(workspace, cluster, framework_python):
    script, rec, stop = (workspace.folder / name for name in ("ray_explorers.py", "rec", "stop"))
    job = [framework_python, script, "auto", "{}", stop]
    entrypoint = shlex.join(map(str, [workspace.command, "run", "--out", rec, *job]))
    theirs = {"env_vars": {"THEIR_VARIABLE": "kept", "PYTHONPATH": str(workspace.folder)}}
    with ThreadPoolExecutor() as pool:
        submission = pool.submit(cluster.ask, "submit", entrypoint, theirs)
        try:
            workspace.report_when(lambda report: cluster.leaks(report, "early"))
            time.sleep(5)  # The last moments of a job count as its shutdown.
        finally:
            stop.touch()
    status, log = submission.result()
    assert status == "SUCCEEDED"
    assert log.count('["theirs", "kept", null, null, null]') == 2
    assert_explorers_leak(workspace, workspace.report(), 1)


def test_the_runtime_environment_of_a_job_config_survives(workspace, cluster, framework_python):
    workspace.write(
        "configured.py",
        """
        import os, sys, ray
        config = ray.job_config.JobConfig(runtime_env={"env_vars": {"THEIRS": "kept"}})
        ray.init(sys.argv[1], job_config=config)
        look = lambda: (os.environ["THEIRS"], "libstanch" in open("/proc/self/maps").read())
        print(*ray.get(ray.remote(look).remote()))
        """,
    )
    job = [framework_python, "-I", "configured.py", cluster.ask("address")]
    output, errors = workspace.start(*job, within=cluster.inside).communicate()
    assert "kept True" in output, errors
