"""Reads the ring in which samplers write what must outlive them; see sampler/peaks/black_box.c."""

import contextlib
import os
from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from stanch.collect.sampler.layout import BLACK_BOX, CONSTANTS, SLOT, place_of
from stanch.collect.sampler.sites import Author, SiteRegistry, users_lines
from stanch.collect.sampler.tables import PURPOSES, STACK_HINT, STACK_IMPORT, purpose_in
from stanch.collect.system import proc
from stanch.collect.system.host import Host
from stanch.recording.events import Place
from stanch.units import KB

NAME = "stanch-black-box"


class Kind(IntEnum):
    CLIMB = CONSTANTS["ENTRY_CLIMB"]
    PEAK = CONSTANTS["ENTRY_PEAK"]
    FAILURE = CONSTANTS["ENTRY_FAILURE"]
    WENT_ON = CONSTANTS["ENTRY_WENT_ON"]
    TIGHT = CONSTANTS["ENTRY_TIGHT"]
    ENDED = CONSTANTS["ENTRY_ENDED"]
    DEVICE_PEAK = CONSTANTS["ENTRY_DEVICE_PEAK"]
    DEVICE_FAILURE = CONSTANTS["ENTRY_DEVICE_FAILURE"]
    DEVICE_ERROR = CONSTANTS["ENTRY_DEVICE_ERROR"]
    DEVICE_WENT_ON = CONSTANTS["ENTRY_DEVICE_WENT_ON"]


class Entry(NamedTuple):
    """The fields of `struct entry`, which are looked up by name."""

    kind: int
    pid: int
    parent: int
    status: int
    time_ms: int
    asked: int
    anonymous: int
    address_space: int
    data: int
    gained: int
    reaped_ms: int
    address_limit: int
    data_limit: int
    resident: int
    shared_room: int
    shared_size: int
    allocated: int
    reserved: int
    millionths_allowed: int
    since_backward: int
    without_backward: int
    of_refused_pass: int

    @property
    def is_of_device(self) -> bool:
        return self.kind >= Kind.DEVICE_PEAK

    @property
    def exit_code(self) -> int:
        return os.waitstatus_to_exitcode(self.status)


class HeavySite(NamedTuple):
    site: int
    weight: int
    certain: int
    variance: int


class Profile:
    """An entry's heaviest stacks. They become sites on demand, since each new site is recorded."""

    def __init__(self, raw: Any, registry: SiteRegistry, is_of_device: bool) -> None:
        self._raw = raw
        self._is_of_device = is_of_device
        self._registry = registry

    def _text(self, offset: int) -> bytes:
        return bytes(self._raw["text"][offset:]).partition(b"\0")[0]

    def _frame(self, index: int, author: Author) -> tuple[Place, bool]:
        frame = self._raw["frames"][index]
        file, function = self._text(frame["file"]), proc.printable(self._text(frame["function"]))
        place = self._registry.place(author, file, int(frame["line"]), function)
        return place, author.installed.is_users(os.fsdecode(file), bool(frame["is_user"]))

    def _site(self, stack: Any, author: Author) -> int:
        frames = [self._frame(index, author) for index in stack["frames"].tolist() if index]
        places, is_users = users_lines(frames)
        is_hint = bool(stack["flags"] & STACK_HINT)
        if self._is_of_device:
            purpose = purpose_in(int(stack["flags"]))
            return self._registry.site_on_device(places, is_users, is_hint, purpose)
        library = proc.printable(self._text(int(stack["library"])))
        return self._registry.site(places, is_users, library, is_hint)

    @property
    def device(self) -> str:
        return proc.printable(self._text(int(self._raw["requester"]["library"])))

    def lighter(self) -> list[HeavySite]:
        """Return the device's stacks that did not fit in the profile, summed by purpose."""
        return [
            HeavySite(
                self._registry.site_on_device([], False, False, PURPOSES.get(role)), size, 0, 0
            )
            for role, size in enumerate(self._raw["lighter"].tolist())
            if size
        ]

    def requester(self, author: Author) -> int | None:
        stack = self._raw["requester"]
        is_named = stack["frames"][0] and not stack["flags"] & STACK_IMPORT
        return self._site(stack, author) if is_named else None

    @property
    def has_own_line(self) -> bool:
        """Return whether the thread that asked for memory was in the user's code."""
        stack = self._raw["requester"]
        frame = int(stack["frames"][0])
        return bool(frame and not stack["flags"] and self._raw["frames"][frame]["is_user"])

    @property
    def weight(self) -> int:
        return int(self._raw["stacks"]["weight"].sum() + self._raw["lighter"].sum())

    def sites(self, author: Author) -> list[HeavySite]:
        return [
            HeavySite(
                self._site(stack, author),
                int(stack["weight"]),
                int(stack["certain"]),
                int(stack["variance"]) * KB**2,
            )
            for stack in self._raw["stacks"]
            if stack["weight"]
        ]


class BlackBox:
    """The shared ring. If its file cannot be made, as under `ulimit -f`, it has no path or news."""

    def __init__(self, host: Host, registry: SiteRegistry, is_wanted: bool) -> None:
        self.path: str | None = None
        self._host = host
        self._registry = registry
        self._file: int | None = None
        self._seen = np.zeros(CONSTANTS["BOX_SLOTS"], np.uint64)
        if is_wanted:
            with contextlib.suppress(OSError):
                self._file, self.path = host.fixed_memory_file(NAME, BLACK_BOX.itemsize)

    def _versions(self, read: Callable[[int, int], bytes]) -> Any:
        offset, size = place_of(BLACK_BOX, "versions")
        return np.frombuffer(read(size, offset), np.uint64)

    def new_entries(self) -> Iterator[tuple[Entry, Profile]]:
        """Yield the entries that were written or rewritten since the last call, oldest first."""
        if (file := self._file) is None:
            return

        def read(size: int, offset: int) -> bytes:
            return self._host.pread(file, size, offset)

        versions, start = self._versions(read), place_of(BLACK_BOX, "slots")[0]
        changed = np.flatnonzero((versions != self._seen) & (versions % 2 == 0)).tolist()
        if not changed:
            return
        slots = {
            index: np.frombuffer(read(SLOT.itemsize, start + index * SLOT.itemsize), SLOT)[0]
            for index in changed
        }
        is_whole = self._versions(read) == versions
        for index in sorted(changed, key=lambda index: int(slots[index]["entry"]["time_ms"])):
            if is_whole[index]:
                self._seen[index] = versions[index]
                entry = Entry(*(int(slots[index]["entry"][name]) for name in Entry._fields))
                yield entry, Profile(slots[index]["profile"], self._registry, entry.is_of_device)

    def close(self) -> None:
        if self._file is not None:
            file, self._file = self._file, None
            self._host.close(file)
