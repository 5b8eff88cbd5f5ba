"""The doctor's end of the connection to in_ray/bridge.py. Any thread may call `ask`."""

import contextlib
import itertools
import subprocess
import threading
from concurrent.futures import Future, TimeoutError
from pathlib import Path
from typing import Any

import msgspec

from stanch.supervise.supervisor import Supervisor

_HERE = Path(__file__).parent
_PATIENCE_SECONDS = 90
# These variables would make the bridge part of the user's job, or load the user's code in it.
_JOBS_OWN = ("RAY_JOB_CONFIG_JSON_ENV_VAR", "RAY_RUNTIME_ENV_HOOK", "RAY_ADDRESS", "STANCH_RAY")


class UnreachableError(Exception):
    """Ray cannot be reached. This is no OSError, which would mean that one process has ended."""


class Link:
    def __init__(self, supervisor: Supervisor, python: str, environment: dict[str, str]) -> None:
        environment = {k: v for k, v in environment.items() if k not in (*_JOBS_OWN, "LD_PRELOAD")}

        def start() -> int:
            self._process = subprocess.Popen(
                [python, "-c", (_HERE / "in_ray" / "bridge.py").read_text()],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env={**environment, "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"},
                cwd="/",
                start_new_session=True,  # Ctrl-C is meant for the job.
            )
            return self._process.pid

        supervisor.start_helper(start)
        self._lock = threading.Lock()
        self._numbers = itertools.count()
        self._waiting: dict[int, Future[Any]] = {}
        self._is_open = True
        threading.Thread(target=self._listen, daemon=True).start()

    def connect(self, address: str) -> None:
        sources = (_HERE / "in_ray" / "agent.py", _HERE.parent / "collect/system/host.py")
        self.ask("connect", address, *(path.read_text() for path in sources))

    def ask(self, name: str, *arguments: object) -> Any:
        assert self._process.stdin is not None
        answer: Future[Any] = Future()
        try:
            with self._lock:
                if not self._is_open:
                    raise BrokenPipeError
                number = next(self._numbers)
                self._waiting[number] = answer
                body = msgspec.msgpack.encode([number, name, arguments])
                self._process.stdin.write(len(body).to_bytes(4, "little") + body)
                self._process.stdin.flush()
            return answer.result(_PATIENCE_SECONDS)
        except TimeoutError:
            raise UnreachableError("it did not answer") from None
        except OSError:
            raise UnreachableError("stanch's connection to Ray ended") from None

    def _listen(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as replies, contextlib.suppress(msgspec.DecodeError):
            while header := replies.read(4):
                body = replies.read(int.from_bytes(header, "little"))
                number, failure, result = msgspec.msgpack.decode(body)
                if failure:
                    error = UnreachableError(failure.splitlines()[0][:200])
                    self._waiting.pop(number).set_exception(error)
                else:
                    self._waiting.pop(number).set_result(result)
        with self._lock:
            self._is_open = False
            while self._waiting:
                self._waiting.popitem()[1].set_exception(BrokenPipeError())

    def close(self) -> None:
        """Kill the bridge, which has nothing to save and may be stuck on a lost cluster."""
        self._process.kill()
