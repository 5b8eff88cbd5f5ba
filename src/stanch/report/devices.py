"""What a report says of each accelerator, beside its findings."""

from collections.abc import Iterator

from stanch.diagnose.model import Device, Diagnosis
from stanch.diagnose.peaks import is_spike
from stanch.report import extremes, sentences
from stanch.units import format_size

_MOST_DEVICES = 2
_WORTH_SAYING = 0.05  # A size is mentioned only above this share of what the job holds.


def _use(device: Device, diagnosis: Diagnosis) -> str:
    name = f"{device.pool} of {device.host}" if diagnosis.machines[1:] else device.pool
    forecasts = (f for machine in diagnosis.machines for f in machine.pools)
    own = next((f for f in forecasts if (f.host, f.pool) == (device.host, device.pool)), None)
    text = f"On {name} it holds {format_size(device.held_bytes)}"
    if own and own.limit_bytes:
        allowed = "" if own.limit_source == device.pool else "its allowed "
        text += f" of {allowed}{format_size(own.limit_bytes)}"
    if device.held_bytes - device.lasting_bytes > _WORTH_SAYING * device.held_bytes:
        text += f", and {format_size(device.lasting_bytes)} between steps"
    more = {
        "is cached": device.cached_bytes,
        "is outside its allocator": device.outside_bytes,
        "is of other programs and the driver": device.others_bytes,
    }
    least = _WORTH_SAYING * device.held_bytes
    parts = [f"{format_size(size)} {what}" for what, size in more.items() if size > least]
    unknown = "Its size is not known." if own and not own.limit_bytes else ""
    beside = f"Beside that, {', '.join(parts)}." if parts else ""
    return sentences.joined(f"{text}.", beside, unknown)


def remarks(diagnosis: Diagnosis) -> Iterator[str]:
    """Yield remarks on the fullest devices, except one that the death's section describes."""
    death = diagnosis.death
    died_on = death and (death.process.host, death.pool)
    devices = [device for device in diagnosis.devices if (device.host, device.pool) != died_on]
    devices.sort(key=lambda device: -device.held_bytes)
    for device in devices[:_MOST_DEVICES]:
        yield _use(device, diagnosis)
        if (peak := device.peak) and is_spike(peak.held_bytes, peak.usual_bytes):
            yield extremes.peak(peak, with_host=False, title=f"Peak on {device.pool}")
    if others := devices[_MOST_DEVICES:]:
        count = (
            "Another device holds" if len(others) == 1 else f"{len(others)} more each hold up to"
        )
        yield f"{count} {format_size(others[0].held_bytes)}."
