"""JSON, as `--json` prints it and `--on-alarm` passes it on."""

import json
import re

import msgspec


def _escaped(match: re.Match[str]) -> str:
    """Escape an unprintable character. A terminal would act on one such as U+009B or U+202E."""
    return match[0] if match[0].isprintable() else json.dumps(match[0])[1:-1]


def as_json(value: msgspec.Struct) -> bytes:
    # The hook is needed because rates are often NumPy's floats.
    text = msgspec.json.format(msgspec.json.encode(value, enc_hook=float)).decode()
    return re.sub(r"[^\n -~]", _escaped, text).encode() + b"\n"
