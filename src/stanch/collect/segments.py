"""The job's shared memory, counted once: what it maps, and the files that it left."""

import contextlib
import os
from collections import Counter

from stanch.collect import proc
from stanch.recording.events import SharedMemory

_FOLDER = b"/dev/shm"
_IN_MEMORY = ("/dev/shm/", "/memfd:", "/dev/zero", "/SYSV")


def _name_hash(name: bytes) -> int:
    """FNV-1a, as in sampler/names.c."""
    value = 0xCBF29CE484222325
    for byte in name:
        value = (value ^ byte) * 0x100000001B3 % 2**64
    return value


class Segments:
    def __init__(self) -> None:
        self._makers: dict[int, tuple[int, int]] = {}  # name's hash -> process, site
        self._hashes: dict[bytes, int] = {}

    def note(self, name_hash: int, process: int, site: int) -> None:
        self._makers[name_hash] = process, site

    def _files(self) -> list[tuple[os.stat_result, tuple[int, int]]]:
        names = os.listdir(_FOLDER) if self._makers and os.path.isdir(_FOLDER) else []
        self._hashes = {name: self._hashes.get(name) or _name_hash(name) for name in names}
        makers, self._makers, found = self._makers, {}, []
        for name, name_hash in self._hashes.items():
            if name_hash in makers:
                with contextlib.suppress(OSError):
                    found.append((os.lstat(_FOLDER + b"/" + name), makers[name_hash]))
                    self._makers[name_hash] = makers[name_hash]
        return found

    def measure(self, mappers: list[int], mapped_share: int) -> SharedMemory:
        """`mappers` are the pids that have shared memory resident."""
        latest = next(reversed(self._makers.values()), (None, None))
        sizes: dict[int, int] = {}
        for pid in mappers:
            own: Counter[int] = Counter()
            with contextlib.suppress(OSError):
                for mapping in proc.mappings(pid):
                    if "s" in mapping.permissions and mapping.path.startswith(_IN_MEMORY):
                        own[mapping.inode] += mapping.end - mapping.start
            sizes.update({inode: max(size, sizes.get(inode, 0)) for inode, size in own.items()})

        by_maker: Counter[tuple[int, int]] = Counter()
        unmapped = 0
        for status, maker in self._files():
            by_maker[maker] += status.st_blocks * 512
            if status.st_ino not in sizes:
                unmapped += status.st_blocks * 512
                sizes[status.st_ino] = status.st_size
        creator, site = by_maker.most_common(1)[0][0] if by_maker else latest
        held = max(mapped_share + unmapped, by_maker.total())
        return SharedMemory(held, sum(sizes.values()), len(sizes), unmapped, creator, site)
