"""Makes the stand-in PyTorch's accelerator. PyTorch finds it by its entry point, on import."""

import atexit
import contextlib
import ctypes
import os
import re
import sys
import time
from pathlib import Path

import torch

_backend = ctypes.CDLL("libstand_in_card.so")
_backend.card_allocated.restype = ctypes.c_size_t
_backend.card_share_allowed.restype = ctypes.POINTER(ctypes.c_double)


def register():
    torch.utils.rename_privateuse1_backend("card")
    torch._register_device_module("card", sys.modules[__name__])


@atexit.register
def _wait_for_autograd():
    """Let the device's autograd threads go idle before Python ends.

    Such a thread needs the GIL to free the last backward pass. On a busy machine it may ask
    only once Python is finalizing, and PyTorch then aborts, with or without stanch.
    """
    for stat in Path("/proc/self/task").glob("*/stat"):
        with contextlib.suppress(OSError):  # Another kind of thread may end meanwhile.
            while re.search(rb"\(pt_autograd_\d+\) R", stat.read_bytes()):
                time.sleep(0.01)


def is_available():
    return True


is_initialized = is_available


def _is_in_bad_fork():
    return False


def manual_seed_all(seed):
    """It draws with the CPU's generator."""


def current_device():
    return 0


def device_count():
    return len(os.environ.get("CUDA_VISIBLE_DEVICES", "0,1").split(","))


def memory_allocated(device=0):
    return _backend.card_allocated(device)


def get_per_process_memory_fraction(device=0):
    return _backend.card_share_allowed(device)[0]


def set_per_process_memory_fraction(fraction, device=0):
    _backend.card_share_allowed(device)[0] = fraction
