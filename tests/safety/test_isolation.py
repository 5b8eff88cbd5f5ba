"""The runs of `stanch fix` leave the user's files and servers alone."""

import json
import os
import pty
import select
import socket
import sys

import pytest

# The job ends with a failure, so that `stanch fix` quotes what the job saw.
JOB = """
    import os, shutil, socket, sys
    for folder in sys.argv[2:]:
        assert open(f"{folder}/model.pt").read() == "trained"
        with open(f"{folder}/model.pt", "w") as file:
            file.write("overwritten")
        shutil.rmtree(f"{folder}/logs")
        os.makedirs(f"{folder}/logs/new")
        assert open(f"{folder}/model.pt").read() == "overwritten"
        assert os.listdir(f"{folder}/logs") == ["new"]
    with socket.create_server(("127.0.0.1", 0)) as own:
        socket.create_connection(own.getsockname()).close()
    socket.socket().connect_ex(("127.0.0.1", int(sys.argv[1])))
    sys.exit(f"all done, {os.environ['WANDB_MODE']}")
"""
AS_USER = ["unshare", "--map-user=1000", "--map-group=1000"]
NO_NAMESPACES = ["unshare", "-r", "sh", "-c"]
NO_NAMESPACES += ['echo 0 > /proc/sys/user/max_mnt_namespaces && exec "$@"', "sh"]


class Surroundings:
    def __init__(self, workspace, elsewhere, tracker):
        self.workspace, self.tracker = workspace, tracker
        self.folders = [workspace.folder, elsewhere]
        for folder in self.folders:
            (folder / "model.pt").write_text("trained")
            (folder / "logs").mkdir()
            (folder / "logs" / "old").touch()

    def fix(self, *options, within=(), **more):
        job = [self.workspace.write("job.py", JOB), str(self.tracker.getsockname()[1])]
        words = [self.workspace.command, "fix", "--json", *options, sys.executable, *job]
        more = {"input": "", **more} if "stdin" not in more else more
        return self.workspace.plain(*within, *words, ".", self.folders[1], **more)

    @property
    def is_untouched(self):
        return all(
            (folder / "model.pt").read_text() == "trained"
            and os.listdir(folder / "logs") == ["old"]
            for folder in self.folders
        )

    @property
    def was_called(self):
        return bool(select.select([self.tracker], [], [], 0)[0])


@pytest.fixture
def around(workspace, tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as tracker:
        yield Surroundings(workspace, tmp_path_factory.mktemp("a, b: c"), tracker)


def assert_ran(done):
    assert "all done, offline" in json.loads(done.stdout)["reason"], done.stdout + done.stderr


@pytest.mark.parametrize("within", [[], AS_USER], ids=["as is", "without privileges"])
def test_a_run_sees_its_own_writes_and_nobody_else_does(around, within):
    assert_ran(around.fix(within=within))
    assert around.is_untouched and not around.was_called


def test_the_network_can_be_allowed_without_the_files(around):
    assert_ran(around.fix("--with-network"))
    assert around.is_untouched and around.was_called


def test_a_folder_that_has_no_overlay_is_read_only(around):
    script = 'mkdir "$0/mounted" && mount -t tmpfs none "$0/mounted" && exec "$@"'
    done = around.fix(within=["unshare", "-rm", "sh", "-c", script, around.folders[1]])
    reason = json.loads(done.stdout)["reason"]
    assert "Read-only file system" in reason and "--in-place" in reason and around.is_untouched


def test_where_the_kernel_refuses_it_needs_consent(around):
    done = around.fix(within=NO_NAMESPACES)
    assert done.returncode == 2 and "add --in-place" in done.stderr and around.is_untouched
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"\ny\n")
    assert "nothing was run" in around.fix(within=NO_NAMESPACES, stdin=terminal).stderr
    assert around.is_untouched
    assert_ran(around.fix(within=NO_NAMESPACES, stdin=terminal))
    assert not around.is_untouched
    os.close(keyboard)
    os.close(terminal)


def test_in_place_runs_the_job_as_it_is(around):
    assert_ran(around.fix("--in-place", within=NO_NAMESPACES))
    assert not around.is_untouched and around.was_called
