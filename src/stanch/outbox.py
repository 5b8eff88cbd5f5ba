"""A queue that writes on its own thread, since a pipe, a disk or a server may never answer."""

import contextlib
import threading
from collections import deque
from collections.abc import Callable

from stanch.units import MB

_MOST_WAITING = 32 * MB


class Outbox:
    def __init__(self) -> None:
        self._tasks: deque[tuple[Callable[[], None], int]] = deque()
        self._bytes = 0
        self._lock = threading.Lock()
        self._is_empty = threading.Event()
        self._is_empty.set()

    def put(self, task: Callable[[], None], size: int = 0) -> bool:
        """Queue a task to run in order. Drop it and return False if too many bytes are waiting."""
        with self._lock:
            if self._bytes > _MOST_WAITING:
                return False
            self._tasks.append((task, size))
            self._bytes += size
            is_first = self._is_empty.is_set()
            self._is_empty.clear()
        if is_first:
            try:
                threading.Thread(target=self._work, daemon=True).start()
            except RuntimeError:  # No thread can be started, but the message must still go out.
                self._work()
        return True

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self._tasks:
                    self._is_empty.set()
                    return
                task, size = self._tasks.popleft()
                self._bytes -= size
            with contextlib.suppress(Exception):  # One failure must not stop the later tasks.
                task()

    def flush(self, seconds: float) -> bool:
        """Wait up to `seconds` for the queued tasks, and return whether all of them finished."""
        return self._is_empty.wait(seconds)
