"""TensorBoard's event files. A step is a second since the job started."""

from pathlib import Path

from tensorboardX import SummaryWriter

from stanch.diagnose.history import History, MachineHistory
from stanch.diagnose.model import HOST_POOL
from stanch.report.markdown import markdown
from stanch.units import MB


class TensorBoardExport:
    """Each call adds only what is new."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        # Absolute, so that no folder's name is taken for a cloud address.
        self._writer = SummaryWriter(str(folder.absolute()))
        self._written: dict[str, int] = {}  # the last step, by tag
        self._findings: object = None

    def _scalar(self, tag: str, value: float, seconds: float, began: float) -> None:
        if int(seconds) > self._written.get(tag, -1):
            self._written[tag] = int(seconds)
            self._writer.add_scalar(tag, value, int(seconds), walltime=began + seconds)

    def _add_machine(self, history: MachineHistory, prefix: str, began: float) -> None:
        beside = "with_cache_mb" if history.parts[0].recording.device else "summed_rss_mb"
        for name, values in (("held_mb", history.held), (beside, history.summed_rss)):
            for seconds, value in zip(history.times, values, strict=True):
                self._scalar(f"{prefix}/{name}", value / MB, seconds, began)
        machine, now = history.machine, history.times[-1]
        self._scalar(f"{prefix}/leak_mb_per_min", history.leak_rate * 60 / MB, now, began)
        if machine.forecast.seconds_left is not None:
            self._scalar(f"{prefix}/hours_left", machine.forecast.seconds_left / 3600, now, began)

    def write(self, history: History) -> None:
        diagnosis = history.diagnosis
        for pool, own in history.by_pool().items():
            for machine in own.machines:
                host = f"/{machine.machine.name}" if history.machines[1:] else ""
                device = "" if pool == HOST_POOL else f"/{pool.replace(':', '')}"
                self._add_machine(machine, f"memory{host}{device}", history.began)
        said = [(f.verdict, f.cause, f.holder) for f in diagnosis.findings]
        if (findings := (diagnosis.verdict, diagnosis.job.state, said)) != self._findings:
            self._findings, seconds = findings, diagnosis.job.seconds
            text = markdown(diagnosis)
            self._writer.add_text("memory/diagnosis", text, int(seconds), history.began + seconds)
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()
