"""The constants and structs of sampler/tables.h, from the description that the build makes."""

import json
from pathlib import Path

import numpy as np

_DESCRIPTION = json.loads(
    (Path(__file__).parents[2] / "sampler" / "tables.json").read_bytes(),
    object_hook=lambda part: tuple(part["array"]) if "array" in part else part,
)

MAGIC: bytes = _DESCRIPTION["magic"].encode() + b"\0"
CONSTANTS: dict[str, int] = _DESCRIPTION["constants"]
HEADER, SAMPLE, FRAME, BLACK_BOX, SLOT, DEVICE = (
    np.dtype(_DESCRIPTION["structs"][name])
    for name in ("tables", "sample", "frame", "black_box", "slot", "device")
)
TRAMPOLINE, CELL, CAPTURE = (
    np.dtype(_DESCRIPTION["structs"][n]) for n in ("trampoline", "cell", "capture")
)
TRAMPOLINE_CODE = bytes.fromhex(_DESCRIPTION["trampoline"]["code"])
TRAMPOLINE_OFFSETS: dict[str, int] = _DESCRIPTION["trampoline"]["offsets"]


def place_of(struct: "np.dtype[np.void]", field: str) -> tuple[int, int]:
    """Return a field's offset and size, in bytes."""
    assert struct.fields is not None
    kind, offset, *_ = struct.fields[field]
    return offset, kind.itemsize


def for_probe() -> dict[str, object]:
    """Return the layout as plain numbers, since the probe has neither NumPy nor this package."""
    fields = {name: place_of(SAMPLE, name) for name in SAMPLE.names or ()}
    return {
        "sample_size": SAMPLE.itemsize,
        "sample_fields": fields,
        "constants": CONSTANTS,
        "frame_size": FRAME.itemsize,
        "frame_fields": {name: place_of(FRAME, name)[0] for name in FRAME.names or ()},
    }
