"""The job cannot tell that it runs under stanch."""

import fcntl
import os
import pty
import signal
import subprocess
import sys
import termios
import time

import psutil
import pytest

PYTHON = sys.executable


def test_input_output_arguments_and_exit_code_pass_through(workspace):
    workspace.write("echo.py", "import sys; print(sys.stdin.read(), sys.argv[1:]); sys.exit(7)")
    done = workspace.run("echo.py", "--out", "a b", "--", "--help", "", input="fed")
    assert done.stdout == "fed ['--out', 'a b', '--', '--help', '']\n"
    assert done.returncode == 7
    assert "echo.py exited with code 7" in done.stderr


def test_a_bare_script_runs_with_the_python_on_path(workspace):
    fake = workspace.write("bin/python", "#!/bin/sh\necho chosen $1\n")
    fake.chmod(0o755)
    workspace.write("train.py", "")
    env = workspace.env | {"PATH": f"{fake.parent}:{os.environ['PATH']}"}
    assert workspace.run("train.py", env=env).stdout == "chosen train.py\n"


@pytest.mark.parametrize("preload", [None, "", "libm.so.6"])
def test_the_job_sees_the_same_process_state(workspace, any_python, preload):
    script = workspace.job("describe_self.py")
    env = {"PATH": "/usr/bin:/bin", "XDG_STATE_HOME": workspace.env["XDG_STATE_HOME"]}
    env |= {} if preload is None else {"LD_PRELOAD": preload}
    with open(os.devnull) as extra:
        options = {"env": env, "pass_fds": [extra.fileno()]}
        plain = workspace.plain(any_python, script, **options)
        watched = workspace.run(any_python, script, **options)
    assert plain.returncode == 0
    assert watched.stdout == plain.stdout


def test_its_own_sitecustomize_and_allocator_still_work(workspace):
    workspace.write("site/sitecustomize.py", "print('customized')")
    workspace.write(
        "shim.c",
        """
        #include <stddef.h>
        void *__libc_malloc(size_t);
        int odd_requests;
        void *malloc(size_t size) { odd_requests += size == 1234567; return __libc_malloc(size); }
        """,
    )
    workspace.plain("cc", "-shared", "-fPIC", "shim.c", "-o", "shim.so", check=True)
    workspace.write(
        "job.py",
        """
        import ctypes
        process = ctypes.CDLL(None)
        process.malloc(1234567)
        print(ctypes.c_int.in_dll(process, "odd_requests").value)
        """,
    )
    own = {"PYTHONPATH": "site", "LD_PRELOAD": str(workspace.folder / "shim.so")}
    done = workspace.run("env", *(f"{k}={v}" for k, v in own.items()), PYTHON, "job.py")
    assert done.stdout == "customized\n1\n"
    env = workspace.env | {"LD_PRELOAD": own["LD_PRELOAD"]}
    assert workspace.stanch("run", PYTHON, "job.py", env=env).stdout == "1\n"


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1, signal.SIGINT])
def test_a_signal_reaches_the_job_exactly_once(workspace, send, number):
    process = workspace.start(PYTHON, workspace.job("count_signals.py"))
    assert process.stdout.readline() == "ready\n"
    workspace.recording_when(lambda recording: recording.readings)
    for _ in range(2):
        send(process.pid, number)
        assert process.stdout.readline() == f"{number.name}\n"
        time.sleep(0.7)
    assert process.communicate("end\n")[0] == ""
    assert process.returncode == 0


def test_ctrl_c_at_a_terminal_interrupts_once_and_leaves_a_diagnosis(workspace):
    workspace.write(
        "job.py",
        """
        import os, time
        print(all(map(os.isatty, (0, 1))), os.tcgetpgrp(0) == os.getpgrp(), flush=True)
        try:
            time.sleep(100)
        finally:
            time.sleep(1)
            print("saved", flush=True)
        """,
    )
    keyboard, terminal = pty.openpty()
    process = workspace.start(
        PYTHON,
        "job.py",
        stdin=terminal,
        stdout=terminal,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    )
    with open(keyboard, "r+b", buffering=0) as screen:
        assert screen.readline() == b"True True\r\n"
        workspace.recording_when(lambda recording: recording.readings)
        screen.write(b"\x03")
        assert screen.readline().endswith(b"saved\r\n")
        errors = process.communicate()[1]
    os.close(terminal)
    assert process.returncode == -signal.SIGINT
    assert "job.py was killed by SIGINT" in errors


@pytest.mark.parametrize("name", ["SIGKILL", "SIGSEGV"])
def test_stanch_reports_and_then_dies_as_the_job_did(workspace, name):
    done = workspace.run(PYTHON, "-c", f"import os, signal; os.kill(os.getpid(), signal.{name})")
    assert done.returncode == -getattr(signal, name)
    assert "UNDECIDED" in done.stderr
    assert workspace.report()["job"]["signal"] == name


def test_a_pipe_closes_when_the_job_closes_it(workspace):
    process = workspace.start(PYTHON, "-c", "import os; os.close(1); os.read(0, 1)")
    assert process.stdout.read() == ""
    assert process.poll() is None


def test_a_closed_stderr_does_not_change_the_exit_code(workspace):
    process = workspace.start(PYTHON, "-c", "input(); raise SystemExit(5)")
    process.stderr.close()
    process.stdin.write("\n")
    process.stdin.flush()
    assert process.wait() == 5


def test_the_job_outlives_a_killed_doctor_and_the_recording_opens(workspace):
    process = workspace.start(PYTHON, "-c", "input(); print(len([str(n) for n in range(10**6)]))")
    workspace.recording_when(lambda recording: len(recording.readings) > 2)
    process.kill()
    assert process.communicate("\n")[0] == "1000000\n"
    assert workspace.report()["job"]["state"] == "unfinished"


def test_snapshots_leave_no_trace_in_the_job(workspace, any_python):
    process = workspace.start(any_python, "-W", "error", workspace.job("touchy.py"))
    workspace.recording_when(
        lambda r: any(len(s) > 1 and s[-1].proofs for s in r.snapshots.values())
    )
    output, errors = process.communicate("\n")
    assert (output, process.returncode) == ("untouched\n", 0), errors


def test_for_ends_the_whole_job(workspace):
    workspace.write("job.sh", "sleep 300 &\necho $!\nwait\n")
    done = workspace.run("--for", "2s", "job.sh")
    assert done.returncode == 0
    assert not psutil.pid_exists(int(done.stdout))
    assert workspace.report()["job"]["state"] == "stopped"


def test_for_kills_a_job_that_ignores_the_request(workspace):
    done = workspace.run("--for", "1s", "sh", "-c", "trap '' TERM; sleep 300")
    assert done.returncode == 0
    assert workspace.report()["job"]["signal"] == "SIGKILL"


def test_a_script_with_a_path_keeps_its_own_interpreter(workspace):
    workspace.write("train.py", "#!/bin/sh\necho own\n").chmod(0o755)
    workspace.write("no_shebang", "echo by shell\n").chmod(0o755)
    assert workspace.run("./train.py").stdout == "own\n"
    assert workspace.stanch("run", "./no_shebang").stdout == "by shell\n"


def test_the_jobs_pythonpath_does_not_shadow_stanchs_libraries(workspace):
    workspace.write("theirs/numpy.py", "raise ImportError('built for another Python')")
    done = workspace.run("true", env=workspace.env | {"PYTHONPATH": "theirs"})
    assert "true exited with code 0" in done.stderr


def test_suspending_and_resuming_takes_stanch_along_with_the_job(workspace):
    workspace.write(
        "wrapper.py",
        "import os, subprocess, sys; subprocess.run(sys.argv[1:], preexec_fn=os.setpgrp)",
    )
    # The kernel drops SIGTSTP in a group that has no parent in its session.
    words = ["wrapper.py", workspace.command, "run", PYTHON, "-c", "print(flush=True); input()"]
    pipe = subprocess.PIPE
    options = {"cwd": workspace.folder, "env": workspace.env, "stdin": pipe, "stdout": pipe}
    with subprocess.Popen([PYTHON, *words], **options) as wrapper:
        wrapper.stdout.readline()
        [stanch] = psutil.Process(wrapper.pid).children()
        stanch.send_signal(signal.SIGTSTP)
        for _ in range(600):
            if stanch.status() == psutil.STATUS_STOPPED:
                break
            time.sleep(0.05)
        stopped = [p.status() == psutil.STATUS_STOPPED for p in (stanch, *stanch.children())]
        stanch.send_signal(signal.SIGCONT)
        wrapper.communicate(b"\n")
    assert stopped[0]
    assert sum(stopped) == 2
