"""Gives each allocation site one id for the whole job, and records its source lines."""

import linecache
import os
from collections.abc import Callable

from stanch.collect import proc
from stanch.recording.events import Event, Place, Site, SourceLine

_LONGEST_LINE = 200


class SiteRegistry:
    def __init__(self, record: Callable[[Event], None]) -> None:
        self._record = record
        self._ids: dict[tuple[object, ...], int] = {}
        self._quoted: set[tuple[str, int]] = set()

    def place(self, folder: str, file: bytes, line: int, function: str) -> Place:
        """The text is read now, since the file may be edited while the job runs."""
        if not file.startswith(b"<"):
            file = os.path.normpath(os.path.join(os.fsencode(folder), file))
        name = proc.printable(file)
        if (name, line) not in self._quoted:
            self._quoted.add((name, line))
            is_file = os.path.isfile(file)  # a pipe would block
            text = linecache.getline(os.fsdecode(file), line) if is_file else ""
            self._record(SourceLine(name, line, text.strip()[:_LONGEST_LINE]))
        return Place(name, line, function)

    def site(self, stack: list[Place], in_user_code: bool, library: str, hint: bool) -> int:
        key = (*stack, library, hint)
        if key not in self._ids:
            self._ids[key] = len(self._ids) + 1
            self._record(Site(self._ids[key], stack, in_user_code, library, hint))
        return self._ids[key]
