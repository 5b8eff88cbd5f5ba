"""Reads the facts about a process's mappings that matter when it is about to be copied."""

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
# NVIDIA's driver pins pages with no sign in VmPin. The last two names are AMD's and WSL2's.
_DRIVERS = (b"/libcuda.so", b"/dev/nvidia", b"/dev/kfd", b"/dev/dxg")
_MAPPINGS_KEPT_FREE = 2000
# A mapping with a smaller share in use is not restored, since mostly holes would be read.
_SPARSEST_RESTORED = 0.01


class Span(NamedTuple):
    start: int
    end: int
    has_huge_pages: bool = False


class AddressSpace:
    """A process's mappings. The constructor raises OSError if the process is gone."""

    def __init__(self, host: Host, pid: int) -> None:
        text = host.read_lines(f"/proc/{pid}/smaps", _LINES)
        self.has_driver = any(name in text for name in _DRIVERS)
        self.mapped: list[Span] = []
        self.heap: list[Span] = []  # private, writable, anonymous mappings
        self.to_restore: list[Span] = []  # See sampler/snapshot/restore.c.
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
                # Restoring writes, which would take back pages that were freed with MADV_FREE.
                if huge or (is_dense and not lazily_freed):
                    self.to_restore.append(span)
            # The job uses MADV_WIPEONFORK itself, and clearing the sampler's would clear that too.
            if is_marked and span.end - span.start >= CONSTANTS["SHORTEST_RANGE"]:
                may_mark = False
        most = int(host.read_each(("/proc/sys/vm/max_map_count",))[0] or 0)
        # Each range that a copy does not inherit cuts a mapping in three.
        self.most_left_out = may_mark * max(0, most - len(self.mapped) - _MAPPINGS_KEPT_FREE) // 2


def copies_pinned_pages(host: Host) -> bool:
    """Return whether a fork leaves the job's pinned pages where a device writes to them.

    Linux does since 5.12. WSL2 hands pages to Windows unseen, and gVisor knows of no pins.
    """
    release, status = host.read_each(("/proc/sys/kernel/osrelease", "/proc/self/status"))
    version = [int(number) for number in re.findall(rb"\d+", release)[:2]]
    return version >= [5, 12] and b"microsoft" not in release.lower() and b"VmPin:" in status
