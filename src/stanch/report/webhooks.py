"""Turns an alarm into the body that each kind of webhook takes. No text is ever read as markup."""

import html
import re
from typing import Any
from urllib.parse import urlsplit

import msgspec

from stanch.report.alarms import LiveAlarm
from stanch.report.stderr import plain

_LONGEST_FOR_DISCORD = 2000


def _for_slack(text: str) -> dict[str, object]:
    return {"text": html.escape(text, quote=False), "mrkdwn": False, "unfurl_links": False}


def _for_discord(text: str) -> dict[str, object]:
    escaped = re.sub(r"[\\`*_~|\[\]<>#]", r"\\\g<0>", text)
    return {"content": escaped[:_LONGEST_FOR_DISCORD], "allowed_mentions": {"parse": []}}


def _for_teams(text: str) -> dict[str, object]:
    """Return a card, since Teams takes nothing else. A TextRun is not read as Markdown."""
    block = {"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": text}]}
    card = {"type": "AdaptiveCard", "version": "1.2", "body": [block]}
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
    return {"type": "message", "attachments": [attachment]}


# A service is known by its URL's path, since a proxy or a government cloud has another host.
_SERVICES = (
    (r"/api/(v\d+/)?webhooks/\d+/[^/]+/?$", _for_discord),
    (r"/triggers/manual/paths/invoke|^/webhookb2/", _for_teams),
    (r"^/(services|triggers|workflows)/[TE][A-Z0-9]+/", _for_slack),
)


def body_for(url: str, alarm: LiveAlarm, job: dict[str, str]) -> dict[str, Any]:
    """Return the body to post. `job` has `program` and `host`, and may have `slurm_job`."""
    of_slurm = f" (Slurm job {job['slurm_job']})" if "slurm_job" in job else ""
    text = plain(f"stanch, {job['program']} on {job['host']}{of_slurm}: {alarm.text}")
    for pattern, shaped in _SERVICES:
        if re.search(pattern, urlsplit(url).path):
            return shaped(text)
    forecast = msgspec.to_builtins(alarm.forecast, enc_hook=float)
    return {"text": text, "kind": alarm.kind, "job": job, "forecast": forecast}
