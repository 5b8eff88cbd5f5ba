"""Measures the job's shared memory, counted once: what it maps, and the files that it left."""

import contextlib
from collections import Counter

from stanch.collect.sampler import black_box
from stanch.collect.system import proc
from stanch.collect.system.host import Host
from stanch.recording.events import ObjectStore, SharedMemory

_IN_MEMORY = ("/dev/shm/", "/memfd:", "/dev/zero", "/SYSV")


def _is_the_jobs(path: str) -> bool:
    return path.startswith(_IN_MEMORY) and black_box.NAME not in path


def _name_hash(name: bytes) -> int:
    """Return the FNV-1a hash, as sampler/tables/names.c computes it."""
    value = 0xCBF29CE484222325
    for byte in name:
        value = (value ^ byte) * 0x100000001B3 % 2**64
    return value


class Segments:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._makers: dict[int, tuple[int, int]] = {}  # (process, site) by the name's hash
        self._hashes: dict[bytes, int] = {}

    def note(self, name_hash: int, process: int, site: int) -> None:
        self._makers[name_hash] = process, site

    def _files(self) -> list[tuple[tuple[int, int, int], tuple[int, int]]]:
        """Return the sizes and the maker of each of the job's remaining files in /dev/shm."""
        try:
            names = self._host.names("/dev/shm") if self._makers else []
        except OSError:
            names = []
        self._hashes = {name: self._hashes.get(name) or _name_hash(name) for name in names}
        ours = {b"/dev/shm/" + n: h for n, h in self._hashes.items() if h in self._makers}
        files = self._host.sizes(tuple(ours)) if ours else {}
        self._makers = {ours[path]: self._makers[ours[path]] for path in files}
        return [(sizes, self._makers[ours[path]]) for path, sizes in files.items()]

    def measure(
        self, mappers: list[int], mapped_share: int, store: ObjectStore | None
    ) -> SharedMemory:
        """Return the job's shared memory. `mappers` are the pids that have some resident."""
        latest = next(reversed(self._makers.values()), (None, None))
        sizes: dict[int, int] = {}
        for pid in mappers:
            own: Counter[int] = Counter()
            with contextlib.suppress(OSError):
                for mapping in proc.mappings(self._host, pid, containing="s "):
                    if "s" in mapping.permissions and _is_the_jobs(mapping.path):
                        own[mapping.inode] += mapping.end - mapping.start
            sizes.update({inode: max(size, sizes.get(inode, 0)) for inode, size in own.items()})

        by_maker: Counter[tuple[int, int]] = Counter()
        unmapped = 0
        for (inode, length, stored), maker in self._files():
            by_maker[maker] += stored
            if inode not in sizes:
                unmapped += stored
                sizes[inode] = length
        creator, site = by_maker.most_common(1)[0][0] if by_maker else latest
        held = max(mapped_share + unmapped, by_maker.total() + (store.held if store else 0))
        return SharedMemory(held, sum(sizes.values()), len(sizes), unmapped, creator, site, store)
