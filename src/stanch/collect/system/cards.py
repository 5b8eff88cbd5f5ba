"""Reads this machine's GPUs through NVML, which is started only once the job uses one."""

import contextlib
import ctypes
import os
import time
from functools import cached_property
from typing import Any, NamedTuple

_SECONDS_BETWEEN_READS = 2  # Each read takes a lock in the driver.
_LONGEST_NAME = 12  # characters of a UUID


class CardUse(NamedTuple):
    size: int
    used: int
    by_pid: dict[int, int]  # In a container, these pids are often the host's.


class Cards:
    """The GPUs. Without the driver's library, or on another machine, only their names are known."""

    def __init__(self, is_wanted: bool) -> None:
        self._is_wanted = is_wanted
        self._visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if is_wanted else []
        self._pools: dict[tuple[str, int], str] = {}
        self._handles: dict[str, Any] = {}  # by pool
        self._read_at: dict[str, float] = {}

    @cached_property
    def has_library(self) -> bool:
        try:
            return self._is_wanted and bool(ctypes.CDLL("libnvidia-ml.so.1"))
        except OSError:
            return False

    @cached_property
    def _nvml(self) -> Any:
        import pynvml

        return pynvml

    @cached_property
    def _all(self) -> dict[str, Any]:
        """Return the handles by UUID, in index order. A container may be denied some."""
        found = {}
        with contextlib.suppress(self._nvml.NVMLError):
            self._nvml.nvmlInit()
            for index in range(self._nvml.nvmlDeviceGetCount()):
                with contextlib.suppress(self._nvml.NVMLError):
                    handle = self._nvml.nvmlDeviceGetHandleByIndex(index)
                    found[self._nvml.nvmlDeviceGetUUID(handle)] = handle
        return found

    def _by_pid(self, handle: Any) -> dict[int, int]:
        found: dict[int, int] = {}
        nvml = self._nvml
        for ask in (
            nvml.nvmlDeviceGetGraphicsRunningProcesses,
            nvml.nvmlDeviceGetComputeRunningProcesses,
        ):
            with contextlib.suppress(nvml.NVMLError):
                found |= {process.pid: process.usedGpuMemory or 0 for process in ask(handle)}
        return found

    def may_be_used_by(self, pid: int) -> bool:
        """Return whether NVML lists this pid, or one of another namespace that may be the same."""
        listed = [each for handle in self._all.values() for each in self._by_pid(handle)]
        return pid in listed or not all(os.path.exists(f"/proc/{each}") for each in listed)

    def _index_of(self, entry: str, pid: int) -> int | None:
        """Return NVML's index for a CUDA device. CUDA numbers unlike cards fastest first, so the
        card on which NVML lists the process takes precedence."""
        uuids = list(self._all)
        named = [i for i, uuid in enumerate(uuids) if entry == str(i) or uuid.startswith(entry)]
        listing = [i for i, uuid in enumerate(uuids) if pid in self._by_pid(self._all[uuid])]
        is_elsewhere = len(listing) == 1 and listing != named
        is_only_device = all(owner != pid for _, owner in self._pools)
        return listing[0] if is_elsewhere and is_only_device else next(iter(named), None)

    def _identify(self, entry: str, pid: int) -> tuple[str, Any]:
        """Return a device's number or the start of its UUID, and its handle if it has one."""
        nvml = self._nvml if self.has_library else None
        if nvml and self._all and entry.startswith("MIG-"):
            with contextlib.suppress(nvml.NVMLError):
                return entry[:_LONGEST_NAME], nvml.nvmlDeviceGetHandleByUUID(entry)
        elif nvml and (index := self._index_of(entry, pid)) is not None:
            handle = list(self._all.values())[index]
            with contextlib.suppress(nvml.NVMLError):  # Under MIG, CUDA gets the card's first part.
                if nvml.nvmlDeviceGetMigMode(handle)[0]:
                    handle = nvml.nvmlDeviceGetMigDeviceHandleByIndex(handle, 0)
            return str(index), handle
        return entry[:_LONGEST_NAME], None

    def pool_of(self, device: str, pid: int) -> str:
        """Return the pool of a process's `device`, numbered as when the job was started."""
        if (device, pid) not in self._pools:
            kind, _, entry = device.partition(":")
            number, handle = self._identify(entry.strip() if kind == "cuda" else device, pid)
            if entry in self._visible and kind == "cuda":
                number = str(self._visible.index(entry))
            pool = f"cuda:{number}" if kind == "cuda" or handle else device
            self._pools[device, pid] = pool
            self._handles.setdefault(pool, handle)
        return self._pools[device, pid]

    def read(self, pool: str, is_urgent: bool = False) -> CardUse | None:
        """Return the card's use, or None if it cannot be read or was read a moment ago."""
        handle, now = self._handles.get(pool), time.monotonic()
        is_due = is_urgent or now > self._read_at.get(pool, 0) + _SECONDS_BETWEEN_READS
        if handle is None or not is_due:
            return None
        self._read_at[pool] = now
        try:
            memory = self._nvml.nvmlDeviceGetMemoryInfo(handle)
        except self._nvml.NVMLError:
            return None
        return CardUse(memory.total, memory.total - memory.free, self._by_pid(handle))
