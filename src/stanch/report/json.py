"""JSON, as `--json` prints it and `--on-alarm` passes it on."""

import msgspec


def as_json(value: msgspec.Struct) -> bytes:
    # Rates are often NumPy's floats.
    return msgspec.json.format(msgspec.json.encode(value, enc_hook=float)) + b"\n"
