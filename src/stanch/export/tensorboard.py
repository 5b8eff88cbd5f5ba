"""Writes TensorBoard's event files, in which a step is a second since the job started.

The field numbers are those of TensorBoard's event.proto, summary.proto and tensor.proto.
"""

import contextlib
import os
import re
import struct
import time
from pathlib import Path

import google_crc32c

from stanch.diagnose.chart_data import ChartData, MachineChart
from stanch.diagnose.model import HOST_POOL
from stanch.export.protobuf import Field, Single, message
from stanch.report.markdown import markdown
from stanch.units import MB

_DT_STRING = 7


def _with_checksum(data: bytes) -> bytes:
    """Return the data followed by its CRC-32C, masked as TFRecord requires."""
    crc = google_crc32c.value(data)
    return data + struct.pack("<I", (crc >> 15 | crc << 17) + 0xA282EAD8 & 0xFFFFFFFF)


def _as_text(text: str) -> tuple[Field, Field]:
    tensor = message((1, _DT_STRING), (2, message((2, message((1, 1))))), (8, text.encode()))
    return (8, tensor), (9, message((1, message((1, b"text")))))


class TensorBoardExport:
    """An open event file, to which each call of `write` adds only what is new."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        name = f"events.out.tfevents.{int(time.time())}.{os.uname().nodename}.{os.getpid()}"
        self._file = (folder / name).open("ab")
        self._written: dict[str, int] = {}  # the last step, by tag
        self._findings: object = None
        self._add_event((1, time.time()), (3, b"brain.Event:2"))

    def _add_event(self, *fields: Field) -> None:
        event = message(*fields)
        self._file.write(_with_checksum(struct.pack("<Q", len(event))) + _with_checksum(event))

    def _add_summary(self, tag: str, seconds: float, began: float, *fields: Field) -> None:
        value = message((1, re.sub(r"[^-/\w.]", "_", tag).encode()), *fields)
        self._add_event((1, float(began + seconds)), (2, int(seconds)), (5, message((1, value))))

    def _scalar(self, tag: str, value: float, seconds: float, began: float) -> None:
        if int(seconds) > self._written.get(tag, -1):
            self._written[tag] = int(seconds)
            self._add_summary(tag, seconds, began, (2, Single(value)))

    def _add_machine(self, chart_data: MachineChart, prefix: str, began: float) -> None:
        beside = "with_cache_mb" if chart_data.parts[0].recording.device else "summed_rss_mb"
        for name, values in (("held_mb", chart_data.held), (beside, chart_data.summed_rss)):
            for seconds, value in zip(chart_data.times, values, strict=True):
                self._scalar(f"{prefix}/{name}", value / MB, seconds, began)
        machine, now = chart_data.machine, chart_data.times[-1]
        self._scalar(f"{prefix}/leak_mb_per_min", chart_data.leak_rate * 60 / MB, now, began)
        if machine.forecast.seconds_left is not None:
            self._scalar(f"{prefix}/hours_left", machine.forecast.seconds_left / 3600, now, began)

    def write(self, chart_data: ChartData) -> None:
        diagnosis = chart_data.diagnosis
        for pool, own in chart_data.by_pool().items():
            for machine in own.machines:
                host = f"/{machine.machine.name}" if chart_data.machines[1:] else ""
                device = "" if pool == HOST_POOL else f"/{pool.replace(':', '')}"
                self._add_machine(machine, f"memory{host}{device}", chart_data.began)
        said = [(f.verdict, f.cause, f.holder) for f in diagnosis.findings]
        if (findings := (diagnosis.verdict, diagnosis.job.state, said)) != self._findings:
            self._findings, seconds = findings, diagnosis.job.seconds
            text = _as_text(markdown(diagnosis))
            self._add_summary("memory/diagnosis/text_summary", seconds, chart_data.began, *text)
        self._file.flush()

    def close(self) -> None:
        with contextlib.suppress(OSError):  # `write` has already raised this error.
            self._file.close()
