"""Reads /proc. Each function raises OSError once its process is gone."""

import os
from pathlib import Path
from typing import NamedTuple


class Identity(NamedTuple):
    parent: int
    state: str
    is_clone: bool  # it has no exit signal, like a snapshot's go-between
    has_not_execed: bool


class Mapping(NamedTuple):
    start: int
    end: int
    permissions: str
    inode: int
    path: str


def _read(pid: int, name: str) -> bytes:
    with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
        return file.readall()


def printable(raw: bytes) -> str:
    return raw.decode(errors="backslashreplace")


def identity(pid: int) -> Identity:
    fork_without_exec = 0x40
    fields = _read(pid, "stat").rpartition(b")")[2].split()
    if len(fields) < 36:
        raise ProcessLookupError
    unexeced = bool(int(fields[6]) & fork_without_exec)
    return Identity(int(fields[1]), fields[0].decode(), fields[35] == b"0", unexeced)


def figures(pid: int, name: str) -> dict[str, int]:
    """The numbers of `status` or `smaps_rollup`, with sizes in bytes."""
    found = {}
    for line in _read(pid, name).splitlines():
        words = line.split()
        if len(words) == 3 and words[2] == b"kB" and words[1].isdigit():
            found[printable(words[0][:-1])] = int(words[1]) * 1024
        elif words[:1] == [b"Threads:"]:
            found["Threads"] = int(words[1])
    return found


def mappings(pid: int) -> list[Mapping]:
    found = []
    for line in printable(_read(pid, "maps")).split("\n")[:-1]:
        span, permissions, _, _, inode, *path = line.split(maxsplit=5)
        if inode != "0":
            start, end = (int(address, 16) for address in span.split("-"))
            found.append(Mapping(start, end, permissions, int(inode), "".join(path)))
    return found


def descriptor_count(pid: int) -> int:
    folder = f"/proc/{pid}/fd"
    try:  # since Linux 6.2 the folder's size is the count
        return os.stat(folder).st_size or len(os.listdir(folder))
    except PermissionError:
        return 0


def program_name(pid: int) -> str:
    """The script or module for a Python, else the program. Never the job's arguments."""
    words = printable(_read(pid, "cmdline")).rstrip("\0 ").split("\0")
    return name_of_command(words) or printable(_read(pid, "comm")).strip()


def name_of_command(words: list[str]) -> str:
    program = Path(words[0]).name
    if not program.startswith("python"):
        return program[:60]
    rest = iter(words[1:])
    for word in rest:
        if word in ("-W", "-X"):
            next(rest, None)
        elif word == "-m":
            return next(rest, program)
        elif word == "-c":
            is_worker = "multiprocessing" in next(rest, "")
            return "multiprocessing worker" if is_worker else program
        elif not word.startswith("-"):
            return Path(word).name
    return program
