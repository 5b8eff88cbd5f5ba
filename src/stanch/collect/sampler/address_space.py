"""What matters of a process's mappings when it is about to be copied."""

import re
from typing import NamedTuple

from stanch.collect.sampler.layout import CONSTANTS
from stanch.collect.system.host import Host
from stanch.units import KB

_LINES = rb"[0-9a-f]+-|Anonymous: +\d{3}|(LazyFree|AnonHugePages): +[1-9]|VmFlags:.* wf"
_MAPPING = re.compile(
    rb"(\w+)-(\w+) (\S+) \S+ \S+ (\d+) *(.*)\n"
    rb"(?:Anonymous: +(\d+).*\n)?(LazyFree.*\n)?(AnonHuge.*\n)?(VmFlags.*\n)?"
)
# NVIDIA's driver pins pages with no sign in VmPin. The others are AMD's and that of WSL2.
_DRIVERS = (b"/libcuda.so", b"/dev/nvidia", b"/dev/kfd", b"/dev/dxg")
_MAPPINGS_KEPT_FREE = 2000
_SPARSEST_RESTORED = 0.01  # of a mapping in use; any less, and it is mostly holes that are read


class Span(NamedTuple):
    start: int
    end: int
    has_huge_pages: bool = False


class AddressSpace:
    """Raises OSError if the process is gone."""

    def __init__(self, host: Host, pid: int) -> None:
        text = host.read_lines(f"/proc/{pid}/smaps", _LINES)
        self.has_driver = any(name in text for name in _DRIVERS)
        self.mapped: list[Span] = []
        self.heap: list[Span] = []  # private and writable, and of no file
        self.to_restore: list[Span] = []  # of those; see sampler/snapshot/restore.c
        may_mark = True
        for match in _MAPPING.finditer(text):
            start, end, mode, inode, path, kilobytes, lazily_freed, huge, is_marked = match.groups()
            # The kernel may list a mapping again if it has grown meanwhile.
            listed = self.mapped[-1].end if self.mapped else 0
            span = Span(max(listed, int(start, 16)), max(listed, int(end, 16)), bool(huge))
            self.mapped.append(span)
            if (mode, inode) == (b"rw-p", b"0") and path != b"[stack]":
                self.heap.append(span)
                is_dense = int(kilobytes or 0) * KB > _SPARSEST_RESTORED * (span.end - span.start)
                # A write would take back what an allocator has offered to the kernel.
                if huge or (is_dense and not lazily_freed):
                    self.to_restore.append(span)
            # Taking the sampler's marks off again would take off one of the job's own.
            if is_marked and span.end - span.start >= CONSTANTS["SHORTEST_RANGE"]:
                may_mark = False
        most = int(host.read_each(("/proc/sys/vm/max_map_count",))[0] or 0)
        # Each range that a copy does not inherit cuts a mapping in three.
        self.most_left_out = may_mark * max(0, most - len(self.mapped) - _MAPPINGS_KEPT_FREE) // 2


def copies_pinned_pages(host: Host) -> bool:
    """Otherwise a fork may part a process from pages that a device writes to.

    Linux does since 5.12. WSL2 hands pages to Windows unseen, and gVisor knows of no pins.
    """
    release, status = host.read_each(("/proc/sys/kernel/osrelease", "/proc/self/status"))
    version = [int(number) for number in re.findall(rb"\d+", release)[:2]]
    return version >= [5, 12] and b"microsoft" not in release.lower() and b"VmPin:" in status
