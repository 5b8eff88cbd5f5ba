"""The options that `run`, `attach` and `watch` share."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import typer

from stanch.errors import StanchError

NOTIFY_VARIABLE = "STANCH_NOTIFY"

Out = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="The folder for the recording. It may hold earlier ones."),
]
Limit = Annotated[
    str | None,
    typer.Option(
        metavar="SIZE",
        help="The limit for forecasts and snapshots, like 8G or 80%. It never kills. "
        "Default: the cgroup's, the machine's or Ray's.",
    ),
]
Intended = Annotated[
    list[str] | None,
    typer.Option(
        metavar="HOLDER[=SIZE]",
        help="A holder that is meant to grow, like history or replay=8G. It is then no leak.",
    ),
]
OnAlarm = Annotated[
    str | None,
    typer.Option(
        metavar="CMD",
        help="A shell command to run on each finding, which it gets as JSON on stdin.",
    ),
]
Notify = Annotated[
    str | None,
    typer.Option(
        metavar="URL",
        help="Post every alarm to this webhook: Slack's, Discord's, Teams's or your own. "
        f"Default: ${NOTIFY_VARIABLE}.",
    ),
]


def _is_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def url_to_notify(given: str | None, warn: Callable[[str], None]) -> str | None:
    """Return the webhook's URL, or None.

    An empty or wrong secret only gives a warning, since it is no mistake in the command itself.
    """
    text = (os.environ.get(NOTIFY_VARIABLE, "") if given is None else given).strip()
    if _is_url(text):
        return text
    if given and text:
        raise StanchError("--notify takes a URL that begins with https:// or http://")
    if given is not None or text:
        where = NOTIFY_VARIABLE if given is None else "--notify"
        warn(f"{where} is no URL that begins with https:// or http://, so no alarm is sent.")
    return None
