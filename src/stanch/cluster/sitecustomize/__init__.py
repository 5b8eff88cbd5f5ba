"""Starts a Ray worker afresh with the sampler preloaded, before it has done anything.

Ray ships this folder to each node as one of the job's `py_modules`, with the sampler in it. The
worker's command and environment enter, and leave through `execve` with only LD_PRELOAD changed.
"""

import contextlib
import importlib
import os
import sys

_FOLDER = os.path.dirname(os.path.abspath(__file__))
_SAMPLER = os.path.join(_FOLDER, "libstanch.preload")  # Users' `excludes` often list *.so.
_PR_SET_PTRACER = 0x59616D61


def _entries(name: str) -> "list[bytes]":
    with open(f"/proc/self/{name}", "rb") as file:
        return file.read().split(b"\0")[:-1]


def _machine_of(program: str) -> bytes:
    """Return an ELF file's architecture. A node may differ from the one that sent the sampler."""
    with open(program, "rb") as file:
        return file.read(20)[18:]


def _can_preload() -> bool:
    return (
        _machine_of(_SAMPLER) == _machine_of("/proc/self/exe")
        and "glibc" in (os.confstr("CS_GNU_LIBC_VERSION") or "")
        and not set(_SAMPLER) & set(" :$'")
        and not os.statvfs(_SAMPLER).f_flag & os.ST_NOEXEC
    )


def _restart_with_sampler() -> None:
    words = _entries("cmdline")
    environment = dict(entry.split(b"=", 1) for entry in _entries("environ") if b"=" in entry[1:])
    theirs = environment.get(b"LD_PRELOAD", b"")
    is_worker = any(word.endswith(b"/default_worker.py") for word in words)
    if not is_worker or b"libstanch" in theirs or b"asan" in theirs or not _can_preload():
        return
    if os.path.exists("/proc/sys/kernel/yama"):
        import ctypes

        # Yama lets only ancestors read a process. This adds the raylet's descendants.
        raylet = ctypes.c_ulong(int(os.environ["RAY_RAYLET_PID"]))
        ctypes.CDLL(None).prctl(_PR_SET_PTRACER, raylet, 0, 0, 0)
    environment[b"LD_PRELOAD"] = os.fsencode(_SAMPLER) + (b":" + theirs if theirs else b"")
    os.execve(sys.executable, words, environment)


def _run_the_one_that_this_shadows() -> None:
    sys.path[:] = [path for path in sys.path if path != os.path.dirname(_FOLDER)]
    this = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


if __name__ == "sitecustomize":
    with contextlib.suppress(Exception):
        _restart_with_sampler()
    _run_the_one_that_this_shadows()
