"""Gives each kernel of a notebook server a verdict of its own."""

from stanch.diagnose.composition import name_of
from stanch.diagnose.measure.timeline import Timeline
from stanch.diagnose.model import GRAVEST_FIRST, Finding, Kernel, Verdict
from stanch.diagnose.thresholds.growth import Demand
from stanch.recording.events import Process
from stanch.recording.recording import Recording


def _kernel_above(recording: Recording, process: Process) -> int | None:
    found: Process | None = process
    while found and not found.is_kernel:
        found = recording.processes.get(found.parent or 0)
    return found.id if found else None


def kernels_in(timeline: Timeline, findings: list[Finding]) -> list[Kernel]:
    """Return each kernel's verdict, which covers its workers. `findings` must not be merged."""
    recording, kernels = timeline.recording, []
    for series in (each for each in timeline.processes if each.process.is_kernel):
        key = series.process.id
        family = [s for s in timeline.processes if _kernel_above(recording, s.process) == key]
        pids = {each.process.pid for each in family}
        is_known = series.times[-1] - series.times[0] >= Demand.seconds
        verdicts: list[Verdict] = [f.verdict for f in findings if f.process.pid in pids]
        verdicts = verdicts or ["steady" if is_known else "undecided"]
        verdict = min(verdicts, key=GRAVEST_FIRST.index)
        held = sum(each.last.share for each in family)
        kernels.append(Kernel(name_of(recording, key), verdict, held))
    return kernels
