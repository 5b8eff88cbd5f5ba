"""Gives each allocation site one id for the whole job, and records its source lines."""

import os
from collections.abc import Callable
from typing import NamedTuple

from stanch.collect.sampler.cells import Cells
from stanch.collect.system import proc
from stanch.collect.system.host import LOCAL, Host
from stanch.collect.system.installed import Installed
from stanch.collect.system.packages import release_of
from stanch.recording.events import Event, Place, Purpose, Site, SourceLine
from stanch.recording.secrets import quotable

_DEVICE_ALLOCATOR = "torch's CUDA allocator"


class Author(NamedTuple):
    """What is needed to name a process's code. It is kept for entries read after its death."""

    folder: bytes
    cells: Cells
    installed: Installed = Installed()


def users_lines(frames: list[tuple[Place, bool]]) -> tuple[list[Place], bool]:
    """Return the user's frames, or all frames if there are none, and whether there were any."""
    own = [place for place, is_users in frames if is_users]
    return own or [place for place, _ in frames], bool(own)


class SiteRegistry:
    def __init__(self, host: Host, record: Callable[[Event], None]) -> None:
        self._host = host
        self._record = record
        self._ids: dict[tuple[object, ...], int] = {}
        self._quoted: set[tuple[str, int]] = set()

    def place(self, author: Author, file: bytes, line: int, function: str) -> Place:
        """Return a place, and record its text at once, since the file may be edited later."""
        if in_cell := author.cells.find(file, line):
            name, line, text = in_cell
        else:
            if not file.startswith(b"<"):
                file = os.path.normpath(os.path.join(author.folder, file))
            name, text = proc.printable(file), None
        if (name, line) not in self._quoted:
            self._quoted.add((name, line))
            text = proc.printable(self._host.source_line(file, line)) if text is None else text
            release = " ".join(release_of(name) or ()) if self._host is LOCAL else ""
            self._record(SourceLine(name, line, quotable(text), release))
        return Place(name, line, function)

    def _id_of(self, site: Site) -> int:
        key = (*site.stack, site.library, site.native_thread, site.purpose)
        if key not in self._ids:
            site.id = self._ids[key] = len(self._ids) + 1
            self._record(site)
        return self._ids[key]

    def site(self, stack: list[Place], in_user_code: bool, library: str, hint: bool) -> int:
        return self._id_of(Site(0, stack, in_user_code, library, hint))

    def site_on_device(
        self, stack: list[Place], in_user_code: bool, hint: bool, purpose: Purpose | None
    ) -> int:
        return self._id_of(Site(0, stack, in_user_code, _DEVICE_ALLOCATOR, hint, purpose))
