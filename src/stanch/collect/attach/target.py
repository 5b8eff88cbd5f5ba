"""A job that stanch did not start, but may attach to. It may be in a container."""

import contextlib
import os

from stanch.collect.system import proc
from stanch.collect.system.host import LOCAL, Host
from stanch.collect.system.outside import OutsideTarget

_SHARED_MEMORY = b"/dev/shm"


class _ContainerHost(Host):
    """A Host that finds a container's source files and /dev/shm under the container's root."""

    def __init__(self, pid: int) -> None:
        self._root = b"/proc/%d/root" % pid

    def _inside(self, folder: str) -> str:
        is_theirs = os.fsencode(folder) == _SHARED_MEMORY
        return os.fsdecode(self._root + _SHARED_MEMORY) if is_theirs else folder

    def source_line(self, path: bytes, line: int) -> bytes:
        return super().source_line(self._root + path, line)

    def source_if_edited(self, path: bytes) -> bytes:
        return super().source_if_edited(self._root + path)

    def names(self, folder: str) -> list[bytes]:
        return super().names(self._inside(folder))

    def space(self, folder: str) -> tuple[int, int]:
        return super().space(self._inside(folder))

    def sizes(self, paths: tuple[bytes, ...]) -> dict[bytes, tuple[int, int, int]]:
        found = super().sizes(tuple(self._root * p.startswith(_SHARED_MEMORY) + p for p in paths))
        return {path.removeprefix(self._root): sizes for path, sizes in found.items()}


def _has_own(kind: str, pid: int) -> bool:
    with contextlib.suppress(OSError):
        return not os.path.samefile(f"/proc/{pid}/ns/{kind}", f"/proc/self/ns/{kind}")
    return False


def _filters(pid: int | str) -> int:
    return proc.seccomp_filters(proc.figures(LOCAL, f"/proc/{pid}/status"))


def usual_filters(pid: int) -> int:
    """Return how many seccomp filters are not the job's own. A container adds one to all."""
    own, first = _filters("self"), pid
    while _has_own("pid", pid) and proc.inner_pid(LOCAL, first) != 1:
        parent = proc.identities(LOCAL, [first])[first].parent
        if not _has_own("pid", parent):
            break
        first = parent
    return max(own, min(own + 1, _filters(first))) if _has_own("pid", pid) else own


class AttachedTarget(OutsideTarget):
    """The WatchTarget of `stanch attach`."""

    def __init__(self, pid: int) -> None:
        super().__init__(pid, needs_maps=False)
        self.approach = "attached"
        self.host = _ContainerHost(pid) if _has_own("mnt", pid) else LOCAL
        self.has_own_pids = _has_own("pid", pid)
        self.usual_filters = usual_filters(pid)
