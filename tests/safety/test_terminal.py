"""Under an interactive shell, a job behaves the same with stanch as without."""

import contextlib
import fcntl
import os
import pty
import re
import select
import signal
import sys
import termios
import time

import psutil
import pytest

CTRL_C, CTRL_Z, PROMPT = "\x03", "\x1a", "shell> "


class Shell:
    def __init__(self, workspace, prefix):
        self.job = f"{prefix} {sys.executable} {workspace.job('at_terminal.py')}"
        self.keyboard, terminal = pty.openpty()
        self.unread = ""
        self.process = workspace.spawn(
            ["bash", "--norc", "--noediting", "-bi"],
            **dict.fromkeys(("stdin", "stdout", "stderr"), terminal),
            env=workspace.env | {"PS1": PROMPT, "HISTFILE": "", "LC_ALL": "C"},
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(terminal)
        self.expect(PROMPT)

    def type(self, text):
        os.write(self.keyboard, text.encode())

    def expect(self, pattern):
        while not (found := re.search(pattern, self.unread, re.DOTALL)):
            assert select.select([self.keyboard], [], [], 60)[0], f"hangs after: {self.unread}"
            self.unread += os.read(self.keyboard, 4096).decode(errors="replace")
        self.unread = self.unread[found.end() :]
        return found

    def expect_success(self):
        self.expect(f"finished.*{PROMPT}")
        self.type("echo code $?\n")
        assert self.expect(r"code (\d+)\s")[1] == "0"

    def close(self):
        for process in psutil.Process(self.process.pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                process.kill()
        os.close(self.keyboard)


@pytest.fixture(params=["plain", "under stanch"])
def shell(workspace, request):
    prefix = "" if request.param == "plain" else f"{workspace.command} run"
    with contextlib.closing(Shell(workspace, prefix)) as opened:
        yield opened


def test_a_job_that_stops_itself_gives_the_prompt_back(shell):
    shell.type(f"{shell.job} stop_itself\n")
    shell.expect(f"Stopped.*{PROMPT}")
    shell.type("fg\n")
    shell.expect_success()


def test_a_stopped_job_that_is_continued_by_its_pid_ends(shell):
    shell.type(f"{shell.job} stop_itself\n")
    pid = int(shell.expect(rf"ready (\d+).*Stopped.*{PROMPT}")[1])
    os.kill(pid, signal.SIGCONT)
    shell.expect("finished.*Done")


def test_ctrl_z_waits_for_a_slow_handler(shell):
    shell.type(f"{shell.job} save_on_ctrl_z\n")
    shell.expect("ready")
    shell.type(CTRL_Z)
    shell.expect(f"saved.*Stopped.*{PROMPT}")
    shell.type("fg\n")
    shell.expect_success()


def test_a_background_job_gets_its_password_after_fg(shell):
    shell.type(f"{shell.job} ask_for_password &\n")
    shell.expect("Stopped")
    shell.type("fg\n")
    shell.expect("password: ")
    shell.type("sesame\n")
    shell.expect("got sesame")
    shell.expect_success()


@pytest.mark.parametrize("pipe", ["", "| cat"])
def test_a_job_with_its_own_group_reads_before_and_after_ctrl_z(shell, pipe):
    shell.type(f"{shell.job} ask_in_own_group {pipe}\n")
    shell.expect("ready")
    shell.type("first\n")
    shell.expect("got first.*ready")
    shell.type(CTRL_Z)
    shell.expect(f"Stopped.*{PROMPT}")
    shell.type("fg\nsecond\n")
    shell.expect("got second")
    shell.expect_success()


def test_a_pipeline_goes_on_when_its_job_is_continued_by_its_pid(shell):
    shell.type(f"{shell.job} ask_in_own_group < <(sleep 5; echo a; echo b) | cat\n")
    pid = int(shell.expect(r"ready (\d+)\s")[1])
    os.kill(pid, signal.SIGTSTP)
    time.sleep(1.5)
    os.kill(pid, signal.SIGCONT)
    shell.expect("finished")


def test_ctrl_z_is_dropped_where_no_shell_could_continue_the_job(shell):
    shell.type(f"exec {shell.job} ask_in_own_group\n")
    shell.expect("ready")
    shell.type("first\n")
    shell.expect("got first.*ready")
    shell.type(CTRL_Z + "second\n")
    shell.expect("got second")


def test_ctrl_c_reaches_the_workers_of_a_job_with_its_own_group(shell):
    shell.type(f"{shell.job} lead_workers\n")
    shell.expect("ready")
    shell.type(CTRL_C)
    shell.expect(f"worker ended with {-signal.SIGINT}")
    shell.expect_success()
