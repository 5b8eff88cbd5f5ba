"""Tells the user's code from libraries, by the same rule as sampler/tables/pystack.c."""

from __future__ import annotations

import sys
from typing import Any

_LIBRARY_MARKS = (
    "-packages/",
    "/lib/python3",
    "/lib64/python3",
    "/__autograph_generated_",
)
# These mark the files of a job that was installed; see collect/system/installed.py.
_job_marks: list[str] = []
_console_scripts: list[str] = []


def name_job(packages: list[str], console_script: str) -> None:
    _job_marks[:] = [f"-packages/{package}{end}" for end in ("/", ".py") for package in packages]
    _console_scripts[:] = [console_script]


def is_user_file(path: object) -> bool:
    if not isinstance(path, str) or path.startswith("<"):
        return isinstance(path, str) and path.startswith(("<ipython-input-", "<timed e"))
    if path.endswith((".pyx", ".pxi", ".so")) or path.rpartition("/")[2] in _console_scripts:
        return False
    is_of_job = any(mark in path for mark in _job_marks)
    return is_of_job or not any(mark in path for mark in _LIBRARY_MARKS)


def is_generated(path: str) -> bool:
    return path.startswith("<") and not path.startswith(("<frozen", "<_stanch"))


def namespace_of(owner: object) -> dict[Any, Any]:
    """Return an object's attributes, without calling its `__getattribute__` or `__getattr__`."""
    try:
        found = object.__getattribute__(owner, "__dict__")
    except Exception:  # Many objects have no `__dict__`, and a class may make it a property.
        return {}
    return found if isinstance(found, dict) else {}


def is_user_module(module: object) -> bool:
    names = namespace_of(module)
    if names.get("__name__") in ("__main__", "__mp_main__"):
        return True
    path = names.get("__file__")
    return is_user_file(path) and "/" in str(path)


def class_namespace(kind: type) -> Any:
    return vars(type)["__dict__"].__get__(kind)


def ancestry(kind: type) -> tuple[type, ...]:
    found: tuple[type, ...] = vars(type)["__mro__"].__get__(kind) or ()
    return found


def name_of(kind: type) -> str:
    return str(vars(type)["__name__"].__get__(kind))


def module_of(kind: type) -> str:
    try:
        return str(vars(type)["__module__"].__get__(kind))
    except AttributeError:
        return ""


def is_user_class(kind: type) -> bool:
    return is_user_module(sys.modules.get(module_of(kind)))


_lineages: dict[int, tuple[type, set[tuple[str, str]]]] = {}


def descends_from(kind: type, package: str, *names: str) -> bool:
    if id(kind) not in _lineages:
        bases = {(module_of(base).partition(".")[0], name_of(base)) for base in ancestry(kind)}
        _lineages[id(kind)] = kind, bases
    return any((package, name) in _lineages[id(kind)][1] for name in names)
