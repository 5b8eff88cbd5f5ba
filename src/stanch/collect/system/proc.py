"""Reads /proc. Most functions raise OSError once their process is gone."""

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from stanch.collect.system.host import Host

_MOST_FILES = 200


class Identity(NamedTuple):
    name: str
    parent: int
    state: str
    is_clone: bool  # It has no exit signal, or is a snapshot's copy.
    has_not_execed: bool
    cpu_ticks: int
    exit_code: int | None  # Only a zombie has one. It is negative for a signal.
    start_ticks: int  # since boot
    page_faults: int  # minor faults only
    stack_start: int


class Mapping(NamedTuple):
    start: int
    end: int
    permissions: str
    offset: int
    inode: int
    path: str


def printable(raw: bytes) -> str:
    return raw.decode(errors="backslashreplace")


def running_pids(host: Host) -> set[int]:
    return {int(name) for name in host.names("/proc") if name.isdigit()}


def _exit_code(fields: list[bytes]) -> int | None:
    is_known = fields[0] == b"Z" and len(fields) > 49
    return os.waitstatus_to_exitcode(int(fields[49])) if is_known else None


def identities(host: Host, pids: Iterable[int]) -> dict[int, Identity]:
    """Return the identity of each of these processes that still exists."""
    fork_without_exec, found, pids = 0x40, {}, sorted(pids)
    texts = host.read_each(tuple(f"/proc/{pid}/stat" for pid in pids)) if pids else []
    for pid, text in zip(pids, texts, strict=True):
        before, _, after = text.rpartition(b")")
        if len(fields := after.split()) >= 36:
            found[pid] = Identity(
                name=printable(before.partition(b"(")[2]),
                parent=int(fields[1]),
                state=fields[0].decode(),
                is_clone=fields[35] == b"0" or before.endswith(b"(stanch-snapshot"),
                has_not_execed=bool(int(fields[6]) & fork_without_exec),
                cpu_ticks=int(fields[11]) + int(fields[12]),
                exit_code=_exit_code(fields),
                start_ticks=int(fields[19]),
                page_faults=int(fields[7]),
                stack_start=int(fields[25]),
            )
    return found


def age(host: Host, identity: Identity) -> float:
    uptime = float(host.read("/proc/uptime").split()[0])
    return max(0, uptime - identity.start_ticks / os.sysconf("SC_CLK_TCK"))


def is_running(host: Host, pid: int) -> bool:
    return any(found.state != "Z" for found in identities(host, [pid]).values())


def page_faults(host: Host, pid: int) -> int:
    return sum(found.page_faults for found in identities(host, [pid]).values())


def figures(host: Host, path: str) -> dict[str, int]:
    """Return the numbers in `status`, `smaps_rollup` or `meminfo`, with sizes in bytes."""
    found = {}
    for line in host.read(path).splitlines():
        words = line.split()
        if len(words) == 3 and words[2] == b"kB" and words[1].isdigit():
            found[printable(words[0][:-1])] = int(words[1]) * 1024
        elif words and words[0] in (b"Threads:", b"Seccomp:", b"Seccomp_filters:"):
            found[printable(words[0][:-1])] = int(words[1])
    return found


def status(host: Host, pid: int | str) -> dict[str, str]:
    rows = (line.partition(":") for line in printable(host.read(f"/proc/{pid}/status")).split("\n"))
    return {name: value.strip() for name, _, value in rows}


def inner_pid(host: Host, pid: int) -> int | None:
    """Return the pid that a process has in its own namespace, or None if it is gone."""
    try:
        return int(status(host, pid).get("NSpid", str(pid)).split()[-1])
    except OSError:
        return None


def seccomp_filters(status: dict[str, int]) -> int:
    """Return the number of seccomp filters. Before Linux 5.9, this is at most 1."""
    return status.get("Seccomp_filters", bool(status.get("Seccomp")))


def mappings(host: Host, pid: int, containing: str) -> list[Mapping]:
    """Return only the mappings whose line has this text, since a process may have thousands."""
    found = []
    for line in printable(host.read(f"/proc/{pid}/maps")).split("\n")[:-1]:
        if containing in line:
            span, permissions, offset, _, inode, *path = line.split(maxsplit=5)
            start, end = (int(address, 16) for address in span.split("-"))
            found.append(
                Mapping(start, end, permissions, int(offset, 16), int(inode), "".join(path))
            )
    return found


def soft_limits(host: Host, pid: int) -> dict[str, int]:
    """Return the soft limits by name, such as "Max open files". Unlimited ones have no entry, and
    gVisor gives none."""
    lines = printable(host.read_each((f"/proc/{pid}/limits",))[0]).splitlines()
    rows = ((line[:26].strip(), line[26:47].strip()) for line in lines)
    return {name: int(soft) for name, soft in rows if soft.isdigit() and int(soft)}


def command_line(host: Host, pid: int) -> list[str]:
    return printable(host.read(f"/proc/{pid}/cmdline")).rstrip("\0 ").split("\0")


def environment(host: Host, pid: int | str) -> dict[str, str]:
    """Return the environment that the process started with, or nothing if it is unreadable."""
    return environment_in(host, f"/proc/{pid}")


def environment_in(host: Host, folder: str) -> dict[str, str]:
    entries = printable(host.read_each((f"{folder}/environ",))[0]).split("\0")
    return dict(entry.split("=", 1) for entry in entries if "=" in entry)


def read_positions(host: Host, pid: int) -> dict[int, tuple[int, int]]:
    """Return the position and the length of each file that a process reads, by descriptor."""
    try:
        numbers = sorted(map(int, host.names(f"/proc/{pid}/fd")))[-_MOST_FILES:]
    except OSError:
        return {}
    paths = [b"/proc/%d/fd/%d" % (pid, number) for number in numbers]
    sizes = host.sizes(tuple(paths))
    texts = host.read_each(tuple(f"/proc/{pid}/fdinfo/{number}" for number in numbers))
    found = {}
    for number, path, text in zip(numbers, paths, texts, strict=True):
        info = re.match(rb"pos:\s+(\d+)\nflags:\s+(\d+)", text)
        if info and path in sizes and int(info[2], 8) & os.O_ACCMODE == os.O_RDONLY:
            found[number] = int(info[1]), sizes[path][1]
    return {number: pair for number, pair in found.items() if 0 < pair[0] <= pair[1]}
