"""stanch under gVisor, whose /proc says less than Linux's. Each test runs a script inside it."""

import json
import sys

import pytest

SIGNALS = """
    import os, signal, subprocess, sys, time
    pipe = subprocess.PIPE
    run = subprocess.Popen(sys.argv[1:], stdin=pipe, stdout=pipe, start_new_session=True)
    run.stdout.readline()
    time.sleep(3)
    for send in (os.killpg, os.kill, os.killpg):
        send(run.pid, signal.SIGTERM)
        time.sleep(2)
    print(run.communicate(b"\\n")[0].decode(), end="")
"""


@pytest.fixture
def inside(workspace, tool):
    options = ["--root", workspace.folder / "runsc", "--network=none", "--ignore-cgroups"]
    sandbox = ["unshare", "-n", tool("runsc"), *options, "do", "--cwd", workspace.folder]

    def run(script):
        """Run a script in which $0 is stanch and $1 is Python. Its writes are then discarded."""
        words = ["sh", "-c", f"{script}; exit", workspace.command, sys.executable]
        return workspace.plain(*sandbox, *words, input="")

    if run("true").returncode:
        pytest.skip("gVisor cannot start here")
    return run


def test_a_signal_reaches_the_job_once(workspace, inside):
    workspace.write("send.py", SIGNALS)
    done = inside(f'"$1" send.py "$0" run "$1" {workspace.job("count_signals.py")}')
    assert done.stdout == "SIGTERM\n" * 3, done.stderr


def test_a_leak_gets_its_line_and_a_holder_or_the_reason_for_none(workspace, inside):
    job = "import os, time\nkept = []\nwhile 1: kept.append(os.urandom(20_000)); time.sleep(0.02)"
    workspace.write("job.py", job)
    done = inside('"$0" run --out rec --for 55 "$1" job.py && "$0" report rec --json')
    report = json.loads(done.stdout)
    [finding] = report["findings"]
    assert finding["lines"][0]["line"] == 3
    # An old gVisor cannot write to another process.
    is_excused = any("no way to write a request" in note for note in report["notes"])
    assert finding["holder"] == (None if is_excused else "global kept")


def test_restarts_carry_a_job_past_its_limit(workspace, inside):
    job = f'"$1" {workspace.job("checkpointing.py")} 1200 90000 0'
    done = inside(f'"$0" run --restart --restart-signal usr1 --limit 90M {job}')
    assert done.returncode == 0 and "attempt 2" in done.stdout, done.stderr
