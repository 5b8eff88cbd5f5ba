"""`--notify`: posts each alarm to a URL. The URL is a secret, so messages show only its host."""

import os
import time
from collections.abc import Callable
from functools import partial
from urllib.parse import urlsplit

import requests

from stanch.outbox import Outbox
from stanch.report.alarms import LiveAlarm
from stanch.report.webhooks import body_for

_SECONDS_FOR_AN_ANSWER = 10
_SECONDS_BEFORE_EACH_TRY = (0, 1, 10)
_SECONDS_AT_THE_END = 5  # A slow receiver must not hold up a launch script for longer.


class Notifier:
    def __init__(self, url: str, program: str, warn: Callable[[str], None]) -> None:
        self._url = url
        self._warn = warn
        self._job = {"program": program, "host": os.uname().nodename}
        if number := os.environ.get("SLURM_JOB_ID"):
            self._job["slurm_job"] = number
        self._outboxes: list[Outbox] = []

    def __call__(self, alarm: LiveAlarm) -> None:
        """Send the alarm on its own thread, so that a death does not wait behind a slow retry."""
        outbox = Outbox()
        outbox.put(partial(self._send, alarm))
        self._outboxes.append(outbox)

    def _send(self, alarm: LiveAlarm) -> None:
        body = body_for(self._url, alarm, self._job)
        for pause in _SECONDS_BEFORE_EACH_TRY:
            time.sleep(pause)
            try:
                # Following a redirect would turn the POST into a GET, which tells nobody.
                with requests.post(
                    self._url,
                    json=body,
                    timeout=_SECONDS_FOR_AN_ANSWER,
                    allow_redirects=False,
                    stream=True,
                ) as answer:
                    status = answer.status_code
            except requests.ReadTimeout:  # The receiver has the alarm, and must not get it twice.
                problem = "it did not answer"
                break
            except (OSError, ValueError) as error:  # The error's text has the secret URL.
                problem = type(error).__name__
                continue
            if status < 300:
                return
            problem = f"it answered {status}"
            if status < 500 and status != 429:
                break
        self._complain(problem)

    def _complain(self, problem: str) -> None:
        self._warn(
            f"--notify: an alarm may not have reached {urlsplit(self._url).hostname}: {problem}."
        )

    def close(self) -> None:
        deadline = time.monotonic() + _SECONDS_AT_THE_END
        if not all(each.flush(max(0, deadline - time.monotonic())) for each in self._outboxes):
            self._complain("it had not taken it by the job's end")
