"""greenlet, and so gevent: a greenlet that is switched out has frames that no thread shows."""

from __future__ import annotations

import sys
from types import FrameType

from ..collector import instances_of
from .interface import Inspector

_MOST = 2000


def _stack(frame: FrameType | None) -> list[FrameType]:
    frames = []
    while frame is not None:
        frames.append(frame)
        frame = frame.f_back
    return frames


class Greenlets(Inspector):
    def waiting_stacks(self) -> list[list[FrameType]]:
        if "greenlet" not in sys.modules:
            return []
        kind = sys.modules["greenlet"].greenlet
        found = instances_of(kind)
        main = kind.getcurrent()
        while main.parent is not None:
            main = main.parent
        # The collector does not track the main greenlet.
        in_order = [main, *(item for item in found[:_MOST] if item is not main)]
        return [_stack(kind.gr_frame.__get__(item)) for item in in_order]
