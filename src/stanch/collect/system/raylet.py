"""Reads Ray's daemons from outside: their settings, the object store and the kill threshold."""

import base64
import contextlib
import json
import re

from stanch.collect.system import proc
from stanch.collect.system.host import Host
from stanch.recording.events import ObjectStore

STORE_OWNERS = ("raylet", "plasma_store_server")  # The second name is Ray 0.8's.
_STORE_FILE = re.compile(rb"/dev/shm/plasma\w+ \(deleted\)")
_THRESHOLD_IN_LOG = re.compile(rb"MemoryMonitor initialized with usage threshold at (\d+) bytes")
_LOG_BYTES_READ = 1 << 18
_DEFAULTS = {
    "memory_usage_threshold": 0.95,
    "memory_monitor_refresh_ms": 250,
    "min_memory_free_bytes": -1,
    "task_events_max_num_task_in_gcs": 100_000,
}


def flags(host: Host, pid: int) -> dict[str, str]:
    pairs = (word.removeprefix("--").partition("=") for word in proc.command_line(host, pid))
    return {name.replace("-", "_"): value for name, _, value in pairs}


def setting(host: Host, pid: int, name: str) -> float:
    """Return a setting from `_system_config`, the environment or the default, in Ray's order."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        return float(json.loads(base64.b64decode(flags(host, pid)["config_list"]))[name])
    with contextlib.suppress(OSError, ValueError, KeyError):
        return float(proc.environment(host, pid)[f"RAY_{name}"])
    return _DEFAULTS[name]


def kill_threshold(host: Host, pid: int, total: int) -> int | None:
    """Return the node's memory use at which Ray kills workers, preferably from the raylet's log."""
    with contextlib.suppress(OSError):
        path = flags(host, pid).get("stdout_filepath", "")
        log = host.read(path, _LOG_BYTES_READ) if path.endswith(".out") else b""
        if b"MemoryMonitor disabled" in log:
            return None
        if found := _THRESHOLD_IN_LOG.search(log):
            return int(found[1])
    if not setting(host, pid, "memory_monitor_refresh_ms"):
        return None
    kept_free = setting(host, pid, "min_memory_free_bytes")
    by_share = total * setting(host, pid, "memory_usage_threshold")
    return int(max(by_share, total - kept_free) if kept_free >= 0 else by_share)


class StoreReader:
    """Measures Ray's object store, a file whose blocks count even while no process maps them."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._paths: dict[int, tuple[bytes, ...]] = {}

    def measure(self, owners: list[int]) -> ObjectStore | None:
        self._paths = {pid: self._paths.get(pid) or self._find(pid) for pid in owners}
        paths = tuple(path for found in self._paths.values() for path in found)
        files = {tuple(file) for file in self._host.sizes(paths).values()} if paths else set()
        if not files:
            return None
        return ObjectStore(sum(file[2] for file in files), sum(file[1] for file in files))

    def _find(self, pid: int) -> tuple[bytes, ...]:
        try:
            links = self._host.links(f"/proc/{pid}/fd")
        except OSError:
            return ()
        by_file = {to: name for name, to in links.items() if _STORE_FILE.fullmatch(to)}
        return tuple(b"/proc/%d/fd/%s" % (pid, name) for name in by_file.values())
