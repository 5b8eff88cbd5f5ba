"""`stanch attach`, on jobs that stanch did not start."""

import ctypes.util
import json
import os
import signal
import sys
import time

import psutil
import pytest
from interpreters import find_python

from stanch.recording.reader import read_parts
from stanch.units import MB


def running(workspace, *command):
    job = workspace.spawn(command)
    assert job.stdout.readline() == "up\n", job.stderr.read()
    return job


def attach(workspace, pid, *options, out="rec", within=()):
    return workspace.spawn([*within, workspace.command, "attach", "--out", out, *options, str(pid)])


def first_answer(doctor):
    assert "attached to" in doctor.stderr.readline()
    assert doctor.stderr.readline().startswith("The job holds")


def stop(doctor):
    doctor.send_signal(signal.SIGINT)
    page, errors = doctor.communicate()
    assert doctor.returncode == 0, errors
    return page


def state_of(job):
    print(file=job.stdin, flush=True)
    return job.stdout.readline().strip()


def await_leaving(job):
    while state_of(job) != "as at first":
        time.sleep(0.2)


def holders_in(report):
    return {each["holder"]: each["bytes"] / MB for each in report["holders"]}


def test_every_python_is_weighed_left_and_entered_again(workspace, any_python):
    job = running(workspace, any_python, workspace.job("long_running.py"))
    descriptors = psutil.Process(job.pid).num_fds()
    for out in ("earlier", "rec"):
        doctor = attach(workspace, job.pid, out=out)
        first_answer(doctor)
        assert state_of(job) == "hooked"
        stop(doctor)
        await_leaving(job)
    holders = holders_in(workspace.report())
    true = {"global archive": 38.2, "global window": 57.4, "global history": 19.1}
    assert {name: holders[name] for name in true} == pytest.approx(true, rel=0.15)
    assert holders["global index"] == pytest.approx(23, rel=0.3)
    process = psutil.Process(job.pid)
    assert (process.num_fds(), process.children()) == (descriptors, [])


def test_a_leak_counts_its_past_and_a_full_buffer_that_turns_over_is_none(workspace):
    job = running(workspace, sys.executable, workspace.job("long_running.py"), "leak")
    doctor = attach(workspace, job.pid, "--limit", "8G", "--on-alarm", "cat >> alarms")
    assert any(line.startswith("stanch: LEAK") for line in doctor.stderr)
    assert "from before stanch came" in " ".join(stop(doctor).split())
    report = workspace.report()
    [leak] = [finding for finding in report["findings"] if finding["verdict"] == "leak"]
    line = workspace.line_of("long_running.py", "history.append")
    assert (leak["holder"], leak["lines"][0]["line"]) == ("global history", line)
    gained = leak["bytes_per_second"] * report["job"]["seconds"]
    assert leak["held_bytes"] > gained + 15 * MB and leak["proof"]
    assert report["forecast"]["limit_source"] == "--limit" and report["forecast"]["seconds_left"]
    while (
        not (workspace.folder / "alarms").exists() or not (workspace.folder / "alarms").read_text()
    ):
        time.sleep(0.1)
    assert json.loads((workspace.folder / "alarms").read_text())["holder"] == "global history"


WITH_WORKERS = """
    import ctypes, multiprocessing, time
    import numpy as np

    def convert():
        libc = ctypes.CDLL(None)
        libc.malloc.restype = ctypes.c_void_p
        while True:
            ctypes.memset(libc.malloc(30_000), 1, 30_000)
            time.sleep(0.02)

    if __name__ == "__main__":
        multiprocessing.get_context("spawn").Process(target=convert, daemon=True).start()
        frames = np.zeros((20_000, 20_000), np.uint8)
        frames[:2000] = 1
        print("up", flush=True)
        for step in range(2000, 20_000):
            frames[step] = 1
            time.sleep(0.02)
"""


def test_an_old_array_that_fills_has_its_ceiling_and_a_worker_its_native_leak(workspace):
    job = running(workspace, sys.executable, workspace.write("job.py", WITH_WORKERS))
    attach(workspace, job.pid)
    wanted = {"native_leak", "buffer_filling"}
    report = workspace.report_when(lambda r: wanted <= {f["cause"] for f in r["findings"]})
    leak, buffer = (
        next(f for f in report["findings"] if f["cause"] == c) for c in sorted(wanted)[::-1]
    )
    assert leak["lines"][0]["line"] == workspace.line_of("job.py", "memset")
    assert not leak["process"]["main"] and buffer["holder"] == "global frames"
    assert buffer["bound_bytes"] == pytest.approx(20_000**2, rel=0.05)


def test_the_job_takes_the_hooks_out_itself_when_stanch_is_killed(workspace):
    job = running(workspace, sys.executable, workspace.job("long_running.py"))
    doctor = attach(workspace, job.pid)
    first_answer(doctor)
    doctor.kill()
    assert state_of(job) == "hooked"
    await_leaving(job)
    assert psutil.Process(job.pid).children() == []


def test_the_first_process_of_a_container_is_entered_from_the_host(workspace):
    source = (workspace.folder / workspace.job("long_running.py")).read_text()
    (workspace.folder / "app").mkdir()
    # The job's source is in no file on the host, and the job cannot see stanch or its processes.
    script = (
        'mount -t tmpfs none app && printf %s "$1" > app/train.py && exec "$0" app/train.py leak'
    )
    own = ["unshare", "-rmpf", "--mount-proc", "--kill-child"]
    container = running(workspace, *own, "sh", "-c", script, sys.executable, source)
    [job] = psutil.Process(container.pid).children()
    doctor = attach(workspace, job.pid)
    report = workspace.report_when(lambda report: report["verdict"] == "leak")
    stop(doctor)
    [leak] = [finding for finding in report["findings"] if finding["verdict"] == "leak"]
    assert leak["holder"] == "global history" and "history.append" in leak["lines"][0]["text"]
    await_leaving(container)


def test_a_death_after_the_attach_is_explained(workspace):
    source = """
        import resource, select, sys
        resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
        print("up", flush=True)
        while not select.select([sys.stdin], [], [], 0.01)[0]:
            [str(n) for n in range(100)]
        table = bytearray(2**31)
    """
    job = running(workspace, sys.executable, workspace.write("job.py", source))
    doctor = attach(workspace, job.pid)
    first_answer(doctor)
    print(file=job.stdin, flush=True)
    assert doctor.communicate()[0].startswith("DIED")
    death = workspace.report()["death"]
    assert (death["cause"], death["lines"][0]["line"]) == ("allocation_failed", 6)


UNTIL_TOLD = """
    import ctypes, os, select, sys
    def work():
        while not select.select([sys.stdin], [], [], 0.01)[0]:
            step()
        sys.stdin.readline()
    def step():
        return [str(n) for n in range(300)]
    def allocator():
        table = (ctypes.c_void_p * 5)()
        ctypes.pythonapi.PyMem_GetAllocator(2, table)
        return list(table)
    def await_leaving():
        while allocator() != at_first:
            step()
    at_first = allocator()
"""
SUBINTERPRETER = """
    import _interpreters
    other, own = _interpreters.create(), []
    _interpreters.exec(other, "kept = []")
    def step():
        _interpreters.exec(other, "kept += [str(n) * 3 for n in range(300)]")
        own.extend(str(n) * 3 for n in range(300))
    print("up", flush=True)
    work()
    await_leaving()
"""
TRACEMALLOC = """
    import time, tracemalloc
    print("up", flush=True)
    while allocator()[2] == at_first[2]:  # Only the sampler replaces calloc.
        step()
    tracemalloc.start()
    work()
    for _ in range(50):
        time.sleep(0.01), step()
    tracemalloc.stop()
    await_leaving()
"""
EXEC_BESIDE_A_COPY = """
    import psutil
    print("up", flush=True)
    while not psutil.Process().children():
        step()
    check = "import psutil; input(); assert not psutil.Process().children()"
    os.execv(sys.executable, [sys.executable, "-c", f"print('execed', flush=True); {check}"])
"""
OWN_ALLOCATOR = """
    libc = ctypes.CDLL(None)
    libc.dlopen.restype = ctypes.c_void_p
    deep = ctypes.CDLL("", handle=libc.dlopen(b"./deep.so", os.RTLD_LAZY | os.RTLD_DEEPBIND))
    deep.take()
    print("up", flush=True)
    work()
    deep.give_back()
"""
DEEP = "void *malloc(unsigned long), free(void *), *it; void take(void) { it = malloc(99); }"
DEEP += "void give_back(void) { free(it); }"


@pytest.mark.parametrize("kind", ["SUBINTERPRETER", "TRACEMALLOC", "OWN_ALLOCATOR"])
def test_an_unusual_job_is_left_as_it_was(workspace, tool, kind):
    python = sys.executable
    if kind == "SUBINTERPRETER":
        python = find_python("3.13") or pytest.skip("no Python 3.13 was found")
    if kind == "OWN_ALLOCATOR":
        workspace.plain(
            tool("gcc"),
            "-shared",
            "-fPIC",
            "-o",
            "deep.so",
            workspace.write("deep.c", DEEP),
            check=True,
        )
        workspace.env |= {
            "LD_PRELOAD": ctypes.util.find_library("jemalloc") or pytest.skip("no jemalloc")
        }
    job = running(workspace, python, workspace.write("job.py", UNTIL_TOLD + globals()[kind]))
    doctor = attach(workspace, job.pid)
    workspace.recording_when(lambda r: len(r.readings) > 6 and not r.processes[1].blind)
    stop(doctor)
    assert (job.communicate("\n", timeout=200), job.returncode) == (("", ""), 0)


# It makes no object between its waking and the start, so tracemalloc wraps the trampoline's stubs.
TRACEMALLOC_ON_WAKING = """
    import tracemalloc
    def wake(read=os.read, start=tracemalloc.start):
        read(0, 1)
        start()
    print("up", flush=True)
    wake()
    work()
    tracemalloc.stop()
    step()
    assert allocator() == at_first
"""


def test_a_tool_that_wraps_the_trampoline_can_call_it_for_good(workspace, any_python):
    job = running(
        workspace, any_python, workspace.write("job.py", UNTIL_TOLD + TRACEMALLOC_ON_WAKING)
    )
    doctor = attach(workspace, job.pid)
    workspace.recording_when(lambda r: r.readings and "Python" in (r.processes[1].blind or ""))
    print(file=job.stdin, flush=True)
    workspace.recording_when(lambda r: "tracemalloc" in (r.processes[1].blind or ""))
    stop(doctor)
    assert (job.communicate("\n", timeout=200), job.returncode) == (("", ""), 0)


def test_a_job_that_runs_exec_beside_a_copy_keeps_no_zombie(workspace):
    job = running(
        workspace, sys.executable, workspace.write("job.py", UNTIL_TOLD + EXEC_BESIDE_A_COPY)
    )
    doctor = attach(workspace, job.pid)
    assert job.stdout.readline() == "execed\n"
    doctor.kill()
    assert (job.communicate("\n", timeout=200), job.returncode) == (("", ""), 0)


def refusal_for(workspace, pid, within=()):
    """Return the line that refuses to attach, and check that stanch then watches from outside."""
    doctor = attach(workspace, pid, "--for", "1", out="refused", within=within)
    page, errors = doctor.communicate()
    assert doctor.returncode == 0 and "stanch: watching" in errors and "UNDECIDED" in page, errors
    [recording] = read_parts(workspace.folder / "refused")
    assert recording.readings[-1].held and not recording.sites
    return errors.splitlines()[0]


def test_a_job_under_stanch_run_is_refused_with_the_way_to_its_report(workspace):
    run = workspace.start(sys.executable, workspace.job("long_running.py"))
    recording = workspace.recording_when(lambda recording: recording.sites and recording.readings)
    refusal = refusal_for(workspace, next(iter(recording.processes.values())).pid)
    assert refusal.endswith(f"under `stanch run`. Run: stanch report {workspace.folder}/rec")
    assert run.poll() is None


def test_a_second_doctor_is_refused_and_the_first_stays(workspace):
    job = running(workspace, sys.executable, workspace.job("long_running.py"))
    first_answer(attach(workspace, job.pid))
    assert "already under `stanch attach`" in refusal_for(workspace, job.pid)
    assert state_of(job) == "hooked"


@pytest.mark.parametrize(
    ("first", "cause"),
    [
        ("import ctypes; ctypes.CDLL(None).ptrace(0, 0, 0, 0)", "is tracing it. Detach that"),
        ("import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (999, 999))", "ulimit -f"),
    ],
)
def test_a_job_that_could_be_harmed_is_refused(workspace, first, cause):
    job = running(workspace, sys.executable, "-c", f"{first}; print('up', flush=True); input()")
    assert cause in refusal_for(workspace, job.pid)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can start another user's job")
@pytest.mark.parametrize(
    ("user", "cause", "remedy"),
    [(0, "CAP_SYS_PTRACE", "--cap-add SYS_PTRACE"), (1, "another user", "Run: sudo ")],
)
def test_a_lack_of_permission_is_named(workspace, user, cause, remedy):
    other = ["setpriv", "--reuid", "65534", "--regid", "65534", "--clear-groups"]
    job = running(workspace, *other, "sh", "-c", "echo up; read line")
    caps = "+dac_override"  # The other user needs this to reach the checkout.
    powerless = ["setpriv", "--bounding-set", "-sys_ptrace"]
    if user:
        powerless = ["setpriv", "--reuid", "1", "--inh-caps", caps, "--ambient-caps", caps]
    refusal = refusal_for(workspace, job.pid, within=powerless)
    assert cause in refusal and remedy in refusal


def test_a_pid_that_does_not_exist_is_bad_input(workspace):
    done = workspace.stanch("attach", str(2**22 + 1))
    assert done.returncode == 2 and "no process" in done.stderr
