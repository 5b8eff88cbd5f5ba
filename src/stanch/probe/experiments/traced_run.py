"""Lets the job's own code run on in the copy for a few seconds, under a tracer.

First it looks for the call that keeps leaked objects, if there are any. Then it counts what each
run of that call leaves behind. The copy has one thread and no files, so the job may fail at any
point. What has been learnt by then is sent.
"""

from __future__ import annotations

import gc
import os
import signal
import sys
import time
from types import FrameType
from typing import Any, Callable

from ..failures import Counted
from ..origin import is_user_file, module_of, namespace_of
from ..records import as_json
from .surplus import Surplus, user_frames

_SECONDS_A_PART = 3  # This is CPU time.
_LONGEST_SECONDS = 15
_FEWEST_CALLS, _MOST_CALLS = 6, 400


class TracedRun:
    def __init__(
        self, plan: dict[str, Any], given: dict[str, Any], send: Callable[[Any], None]
    ) -> None:
        """The plan has the `types` of leaked objects, and the `lines` that allocate."""
        self._surplus = Surplus(plan["types"], given) if plan["types"] else None
        self._allocating = {(os.path.basename(path), line) for path, line in plan["lines"]}
        self._call = (os.path.basename(plan["lines"][0][0]), plan["lines"][0][1])
        self._count_bytes, self._send = given["count_bytes"], send
        self._until = time.process_time() + _SECONDS_A_PART
        # A busy machine gives less CPU time, so the clock also ends the search for the call.
        self._half_time = time.monotonic() + _LONGEST_SECONDS / 2
        self._sizes: list[int] = []  # These are the live bytes before each run of the call.
        self._files: set[str] = set()  # These are the library files that the call uses.
        self._is_in_call = False

    def begin(self, frame: FrameType | None) -> None:
        signal.signal(signal.SIGALRM, lambda *_: self._end())
        signal.setitimer(signal.ITIMER_REAL, _LONGEST_SECONDS)
        for each in user_frames(frame):
            each.f_trace = self._on_line
        sys.settrace(self._on_call)

    def _on_call(self, frame: FrameType, *_: object) -> Any:
        if is_user_file(frame.f_code.co_filename):
            return self._on_line
        if self._is_in_call:
            self._files.add(frame.f_code.co_filename)
        if time.process_time() > self._until + _SECONDS_A_PART:
            self._end()
        return None

    def _on_line(self, frame: FrameType, event: str, argument: Any) -> Any:
        if event == "exception":
            return self._on_line
        is_late = time.process_time() > self._until
        if self._surplus:
            self._surplus.note(frame, event == "return", argument)
            if is_late or self._surplus.has_enough or time.monotonic() > self._half_time:
                self._name_call()
        elif is_late or len(self._sizes) >= _MOST_CALLS:
            self._end()
        else:
            self._count(frame, event)
        if event == "return" and frame.f_back is None:
            self._end()
        return self._on_line

    def _name_call(self) -> None:
        surplus, self._surplus = self._surplus, None
        found = surplus.verdict() if surplus else []
        calls = [{"place": as_json(place), "type": name, "count": n} for place, name, n in found]
        self._send({"calls": calls})
        for place, _, _ in found[:1]:
            self._call = os.path.basename(place.file), place.line
        self._until = time.process_time() + _SECONDS_A_PART

    def _count(self, frame: FrameType, event: str) -> None:
        size = self._count_bytes(False)
        frames = user_frames(frame if event == "line" else frame.f_back)
        places = [(os.path.basename(f.f_code.co_filename), f.f_lineno) for f in frames]
        self._is_in_call = self._call in places
        if event == "line" and places[0] == self._call:
            if not self._sizes:
                self._note_names_in(frame)
            self._sizes.append(size)
        self._count_bytes(bool(places) and places[0] in self._allocating)

    def _note_names_in(self, frame: FrameType) -> None:
        """Note the libraries of the frame's variables, since a native call makes no frame."""
        named = [frame.f_globals.get(name) for name in frame.f_code.co_names]
        for value in (*named, *frame.f_locals.values()):
            homes = (module_of(type(value)), namespace_of(value).get("__name__"))
            modules = [sys.modules.get(name) for name in homes if type(name) is str]
            self._files.update(str(namespace_of(module).get("__file__")) for module in modules)

    def _end(self) -> None:
        sys.settrace(None)
        with Counted():
            if self._surplus:
                self._name_call()
            later = self._sizes[len(self._sizes) // 2 :]  # The first calls may fill a cache.
            if len(self._sizes) >= _FEWEST_CALLS:
                each = (later[-1] - later[0]) // (len(later) - 1)
                self._send({"bytes_a_call": max(0, each), "calls_counted": len(later) - 1})
            self._send({"files": sorted(file for file in self._files if "-packages/" in file)})
        self._send({})  # Every message carries the failures so far.
        os._exit(0)


def run_traced(given: dict[str, Any], plan: dict[str, Any], send: Callable[[Any], None]) -> None:
    """Set up the traced run. The job's code goes on once the probe has returned."""
    given["held"].clear()
    given["frames"].clear()
    gc.callbacks.clear()
    if given["collector_was_on"]:
        gc.enable()
    send({"calls": []})
    TracedRun(plan, given, send).begin(sys._getframe())
