"""Keeps what a trial does away from the user's files and trackers.

In a mount namespace, an overlay on each folder takes the trial's writes, and whatever has none is
read-only. A network namespace has only loopback. Both end with the trial's last process.
"""

import ctypes
import fcntl
import multiprocessing
import os
import socket
import struct
import tempfile
from dataclasses import dataclass
from pathlib import Path

import psutil

from stanch.errors import StanchError

_NEW_MOUNTS, _NEW_USER, _NEW_NETWORK = 0x20000, 0x10000000, 0x40000000
_BIND, _RECURSIVE, _PRIVATE = 0x1000, 0x4000, 0x40000
_MOUNT_SETATTR, _AT_FDCWD, _READ_ONLY = 442, -100, 1
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1
_KERNELS = [Path("/proc"), Path("/sys"), Path("/dev")]
# No files of a job's belong in these folders, and an overlay would hide their sockets.
_SYSTEMS = [Path("/", name) for name in ("usr", "etc", "boot", "run")]
# With these variables, a tracker writes to a folder, and does not wait for its server.
_TRACKERS_OFFLINE = {
    b"WANDB_MODE": b"offline",
    b"NEPTUNE_MODE": b"offline",
    b"COMET_START_ONLINE": b"0",
    b"COMET_MODE": b"offline",
    b"CLEARML_OFFLINE_MODE": b"1",
}
_libc = ctypes.CDLL(None, use_errno=True)


@dataclass(frozen=True)
class Isolation:
    files: bool
    network: bool

    @property
    def promise(self) -> str:
        if not self.files:
            return "What it writes, such as checkpoints, it will write each time."
        return "What it writes is thrown away" + (
            ", and it has no network." if self.network else "."
        )

    @property
    def hint(self) -> str:
        """Return the options to suggest for a job that fails unpatched."""
        network = "If it needs the network, add --with-network. " * self.network
        return network + "If it cannot write somewhere, add --in-place." * self.files

    def variables(self, scratch: Path) -> dict[bytes, bytes]:
        return _TRACKERS_OFFLINE | {b"MLFLOW_TRACKING_URI": b"sqlite:///%s/mlflow.db" % scratch}

    def enter(self, scratch: Path) -> None:
        """Isolate this process, which must have one thread. Only writes to `scratch` last."""
        try:
            _unshare(_NEW_MOUNTS * self.files | _NEW_NETWORK * self.network)
            if self.network:
                with socket.socket() as handle:
                    fcntl.ioctl(handle, _SET_INTERFACE_FLAGS, struct.pack("16sh22x", b"lo", _UP))
            if self.files:
                _divert_writes(scratch)
        except OSError as error:
            raise StanchError(f"{error.filename or 'loopback'}: {error.strerror}") from None

    def obstacle(self) -> str | None:
        """Return why this machine does not allow the isolation, or None if it does."""
        answers, answering = multiprocessing.Pipe()

        def attempt(scratch: Path) -> None:
            try:
                self.enter(scratch)
                answering.send(None)
            except StanchError as error:
                answering.send(str(error))

        with tempfile.TemporaryDirectory(prefix="stanch-fix-") as name:
            child = multiprocessing.get_context("fork").Process(target=attempt, args=(Path(name),))
            child.start()
            child.join()
        return answers.recv() if answers.poll() else "the attempt was killed"


def _check(result: int, action: str) -> None:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), action)


def _unshare(namespaces: int) -> None:
    """Enter new namespaces. Without privileges, add a user namespace that keeps the same ids."""
    user, group = os.geteuid(), os.getegid()
    if namespaces and _libc.unshare(namespaces):
        _check(_libc.unshare(namespaces | _NEW_USER), "unshare")
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")


def _mount(source: str, target: Path, kind: str = "", flags: int = 0, options: str = "") -> None:
    words = [os.fsencode(word) for word in (source, target, kind)]
    _check(_libc.mount(*words, ctypes.c_ulong(flags), options.encode()), f"mount on {target}")


def _make_read_only(point: str) -> None:
    change = struct.pack("4Q", _READ_ONLY, 0, 0, 0)
    result = _libc.syscall(_MOUNT_SETATTR, _AT_FDCWD, point.encode(), 0, change, len(change))
    _check(result, "mount_setattr")


def _is_within(path: Path, folders: list[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)


def _own_top(folder: Path) -> Path:
    """Climb to the first folder that the user does not own, or else to a top-level one."""
    # The overlay must start there: writing below it would need a copy of another user's folder.
    own = os.geteuid(), os.getegid()
    while len(folder.parts) > 2 and (folder.stat().st_uid, folder.stat().st_gid) == own:
        folder = folder.parent
    return folder


def _folders_to_cover(points: list[Path]) -> list[Path]:
    """Return the folders that get an overlay, outermost first."""
    # An overlay would hide the mounts below it, so it goes on their siblings instead.
    usual = [Path.cwd(), Path(os.path.expanduser("~")).resolve(), Path(tempfile.gettempdir())]
    usual = [folder for folder in usual if os.path.isdir(folder)]
    found = {*Path("/").iterdir(), *points, *map(_own_top, usual)}
    found = {folder for folder in found if not _is_within(folder, _KERNELS + _SYSTEMS)}

    def is_whole(folder: Path) -> bool:
        is_folder = os.path.isdir(folder) and not os.path.islink(folder)
        return is_folder and not any(folder in point.parents for point in points)

    for folder in usual:
        found |= set([above for above in (folder, *folder.parents) if is_whole(above)][-1:])
    return sorted(filter(is_whole, found), key=lambda folder: len(folder.parts))


def _held(folder: Path) -> str:
    """Return a path to the folder that works once it is covered, and has no comma or colon."""
    return f"/proc/self/fd/{os.open(folder, os.O_PATH)}"


def _divert_writes(scratch: Path) -> None:
    working = Path.cwd()
    _mount("", Path("/"), flags=_RECURSIVE | _PRIVATE)
    points = [Path(mount.mountpoint) for mount in psutil.disk_partitions(all=True)]
    points = [point for point in points if not _is_within(point, _KERNELS)]
    originals = {point: _held(point) for point in points if os.path.exists(point)}
    lower = {folder: _held(folder) for folder in _folders_to_cover(points)}
    real_scratch, failures = _held(scratch), {}
    for number, (folder, original) in enumerate(lower.items()):
        upper, work = (Path(real_scratch, f"{name}-{number}") for name in ("upper", "work"))
        try:
            if os.statvfs(original).f_flag & os.ST_RDONLY:
                continue
            upper.mkdir()
            work.mkdir()
            upper.chmod(os.stat(original).st_mode | 0o700)
            layers = f"lowerdir={original},upperdir={upper},workdir={work},userxattr"
            _mount("stanch", folder, "overlay", options=layers)
        except OSError as error:
            failures[folder] = error
    if (covering := [f for f in lower if working.is_relative_to(f)]) and covering[-1] in failures:
        raise failures[covering[-1]]
    _mount(real_scratch, scratch, flags=_BIND)
    for original in originals.values():
        _make_read_only(original)
    os.chdir(working)
    for name in (real_scratch, *originals.values(), *lower.values()):
        os.close(int(Path(name).name))
