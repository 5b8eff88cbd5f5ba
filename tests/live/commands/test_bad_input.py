"""Bad input gets one clear line, before any job starts."""

import struct

import pytest

from stanch.recording import MAGIC, frames

STARTS = ("touch", "started")


def assert_refused(workspace, done, words, code=2):
    assert (done.returncode, done.stdout) == (code, "")
    [line] = done.stderr.splitlines()
    assert words in line
    assert not (workspace.folder / "started").exists()


@pytest.mark.parametrize(
    ("words", "message", "code"),
    [
        (["no-such-program"], "no such command: no-such-program", 127),
        (["trian.py"], "no such file: trian.py", 127),
        (["/etc/passwd"], "is not executable", 126),
        (["/etc"], "is a folder", 126),
        (["evil\x1b[2J\nname"], r"evil\x1b[2J\nname", 127),
        ([], "Missing argument", 2),
        (["--limt", "8G", *STARTS], "--limit", 2),
        (["--limit", "lots", *STARTS], "'lots' is not a size", 2),
        (["--limit", "8", *STARTS], "under 1 MB", 2),
        (["--for", "soon", *STARTS], "'soon' is not a duration", 2),
        (["--restart", "--restart-signal", "SAVE", *STARTS], "'SAVE' is not a signal", 2),
        (["--restart", "--restart-signal", "9", *STARTS], "no job can save on SIGKILL", 2),
        (["--restart-wait", "1m", *STARTS], "need --restart", 2),
        (["--limit", "120%", *STARTS], "from 1% to 100%", 2),
        (["--notify", "hooks.slack.com/services/T1", *STARTS], "begins with https://", 2),
    ],
)
def test_run_refuses(workspace, words, message, code):
    assert_refused(workspace, workspace.stanch("run", *words), message, code)


@pytest.mark.parametrize(
    ("words", "message", "code"),
    [
        (["trian.py"], "no such file: trian.py", 127),
        (["--for", "10s", *STARTS], "too short to measure", 2),
        (["--from", "nowhere", *STARTS], "there is no folder nowhere", 2),
        (["--allow-behaviour-change", *STARTS], "needs --apply", 2),
        (["--edited", *STARTS], "needs --from", 2),
        (["--patch", "none.diff", *STARTS], "No such file", 2),
        (["--patch", "/dev/null", *STARTS], "changes no file", 2),
        (["--patch", "/dev/null", "--releases", *STARTS], "only one of", 2),
    ],
)
def test_fix_refuses(workspace, words, message, code):
    assert_refused(workspace, workspace.stanch("fix", *words), message, code)


def test_a_file_that_cannot_be_executed_leaves_the_folder_usable(workspace):
    workspace.write("garbage", "\x7fELF").chmod(0o755)
    assert_refused(workspace, workspace.run("./garbage"), "cannot run ./garbage", 126)
    assert workspace.run("true").returncode == 0


def test_a_recording_is_never_overwritten(workspace):
    workspace.run("true")
    [file] = (workspace.folder / "rec").iterdir()
    before = file.read_bytes()
    workspace.run(*STARTS, check=True)
    assert file.read_bytes() == before and workspace.report()["job"]["program"] == "touch"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "is not a recording"),
        (b"", "holds nothing yet"),
        (b"just some text, long enough", "is not a stanch recording"),
        (MAGIC + struct.pack("<I", frames.FORMAT_VERSION + 1), "upgrade stanch"),
        (frames.header() + b"\xff" * 40, "damaged or cut short"),
    ],
)
def test_report_refuses(workspace, content, message):
    (workspace.folder / "rec").mkdir()
    if content is not None:
        (workspace.folder / "rec" / "host.stanch").write_bytes(content)
    assert_refused(workspace, workspace.stanch("report", "rec", "--json"), message)


def test_report_defaults_to_the_latest_recording(workspace):
    assert_refused(workspace, workspace.stanch("report"), "no recording yet")
    assert_refused(workspace, workspace.stanch("report", "absent"), "there is no folder absent")
    workspace.stanch("run", "true")
    workspace.run("false")
    assert "false exited with code 1" in workspace.stanch("report").stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["report", "--json", "--markdown"], "choose one"),
        (["report", "--html", "absent/page.html"], "cannot write absent/page.html"),
        (["report", "--html", "rec"], "cannot write rec: Is a directory"),
        (["report", "--html", "rec/host.stanch"], "has the name of a recording"),
        (["export"], "name an export"),
        (["export", "--serve", "99999"], "is not a port"),
        (["export", "--prometheus", "absent/job.prom"], "cannot write absent/job.prom"),
        (["export", "--tensorboard", "/etc/passwd"], "cannot write /etc/passwd"),
        (["compare", "rec", "absent"], "there is no folder absent"),
        (["top"], "needs a terminal"),
        (["watch", "99999999"], "no process 99999999"),
        (["watch", "train.py"], "Invalid value for"),
    ],
)
def test_the_other_commands_refuse(workspace, words, message):
    workspace.run("true")
    assert_refused(workspace, workspace.stanch(*words), message)
