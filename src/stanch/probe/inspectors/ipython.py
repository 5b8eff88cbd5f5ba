"""IPython, and so Jupyter: the shell keeps each cell's result, and the last error's frames."""

from __future__ import annotations

import os
import sys
from typing import Any, Iterator

from ..origin import namespace_of
from .interface import LAST_TRACEBACK, OUTPUT_CACHE, Inspector, Leftover

_UNDERSCORES = ("_", "__", "___")


def shell() -> dict[str, Any]:
    """Return the attributes of the IPython shell, or an empty dict outside IPython."""
    module = namespace_of(sys.modules.get("IPython.core.interactiveshell"))
    return namespace_of(getattr(module.get("InteractiveShell"), "_instance", None))


def text_of_cell(path: str) -> str | None:
    """Return a cell's text as it was compiled, which no file has, or None if `path` is no cell."""
    caches = namespace_of(sys.modules.get("linecache"))
    entry = caches.get("cache", {}).get(path, ())
    is_cell = len(entry) == 4 and (entry[1] is None or path in caches.get("_ipython_cache", ()))
    return "".join(entry[2]) if shell() and is_cell else None


def short_place(path: str, line: int) -> str:
    """Return a short name for a line, as `short_place` of recording/events.py writes it."""
    number = namespace_of(shell().get("compile")).get("_filename_map", {}).get(path)
    return f"Cell In[{number}], line {line}" if number else f"{os.path.basename(path)}:{line}"


def _last_error() -> Iterator[Leftover]:
    step = getattr(sys, "last_traceback", None)
    while step is not None:
        frame, step = step.tb_frame, step.tb_next
        is_shells = str(frame.f_globals.get("__name__")).startswith("IPython.")
        if not is_shells and frame.f_locals is not frame.f_globals:
            prefix = f"sys.last_traceback -> {frame.f_code.co_name}() local "
            yield Leftover(LAST_TRACEBACK, prefix, dict(frame.f_locals))


class Shells(Inspector):
    def injected(self) -> dict[str, Any]:
        return dict(shell().get("user_ns_hidden", {}))

    def leftovers(self) -> list[Leftover]:
        injected = self.injected()
        results = {f"Out[{number}]": value for number, value in injected.get("Out", {}).items()}
        latest = {name: injected[name] for name in _UNDERSCORES if name in injected}
        cache = [Leftover(OUTPUT_CACHE, "", names) for names in (results, latest)]
        return [*cache, *_last_error()]
