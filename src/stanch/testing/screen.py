"""A quick test of whether a step grows at all. It may suspect too much, but never too little."""

import ctypes
import sys
import time
from collections.abc import Callable
from itertools import pairwise

import psutil

from stanch.units import KB, MB

_LIBC = ctypes.CDLL(None)  # This is loaded once, since each CDLL leaves a class behind.
_BATCHES, _BATCHES_COMPARED = 6, 4
_BATCH_SECONDS, _FEWEST_STEPS = 0.25, 3
_ENOUGH_GROWTH = 128 * MB
# These are the noise levels of bytes held, bytes in malloc, Python's blocks, threads and
# descriptors, and bytes on devices. The readings themselves take a few dozen blocks.
_NOISE = (256 * KB, 8 * KB, 150, 0, 8 * KB)


class _MallocTotals(ctypes.Structure):
    _fields_ = (("figures", ctypes.c_size_t * 10),)


def _bytes_in_malloc() -> int:
    totals = getattr(_LIBC, "mallinfo2", None)  # It needs glibc 2.33.
    if totals is None:
        return 0
    totals.restype = _MallocTotals
    figures = totals().figures
    return int(figures[4] + figures[7])  # Add the mmapped bytes and the heap's bytes in use.


def _bytes_on_devices() -> int:
    """Return PyTorch's bytes on devices. Another library's arrays show up in Python's blocks."""
    torch = sys.modules.get("torch")
    kind = getattr(torch, "accelerator", None) and torch and torch.accelerator.current_accelerator()
    module = getattr(torch, kind.type if kind else "cuda", None)
    if not (module and hasattr(module, "memory_allocated") and module.is_initialized()):
        return 0
    return sum(module.memory_allocated(index) for index in range(module.device_count()))


def _figures() -> tuple[int, ...]:
    own = psutil.Process()
    held = handles = 0
    for process in (own, *own.children(recursive=True)):
        try:
            held += process.memory_info().rss
            handles += process.num_threads() + process.num_fds()
        except psutil.Error:
            continue
    return held, _bytes_in_malloc(), sys.getallocatedblocks(), handles, _bytes_on_devices()


def _bytes_gained(first: tuple[int, ...], last: tuple[int, ...]) -> int:
    return max(0, last[0] - first[0], last[-1] - first[-1])


def growth_a_step(step: Callable[[], object]) -> float | None:
    """Return roughly how many bytes each step adds, or None if nothing keeps rising."""
    step()
    _figures()  # The first call allocates memory itself.
    lows, steps, first = [], 0, _figures()
    for _ in range(_BATCHES):
        readings = []
        for _ in range(_FEWEST_STEPS):
            # Steps run by the clock, but are capped so a fast one cannot fill the machine first.
            until, most = time.monotonic() + _BATCH_SECONDS / _FEWEST_STEPS, 2 * steps + 2
            while steps < most:
                step()
                steps += 1
                if time.monotonic() > until:
                    break
            readings.append(_figures())
            if (grown := _bytes_gained(first, readings[-1])) > _ENOUGH_GROWTH:
                return grown / steps
        lows.append([min(column) for column in zip(*readings, strict=True)])
    columns = zip(*lows[-_BATCHES_COMPARED:], strict=True)
    for column, noise in zip(columns, _NOISE, strict=True):
        if all(b > a for a, b in pairwise(column)) and column[-1] - column[0] > noise:
            return _bytes_gained(first, readings[-1]) / steps
    return None
