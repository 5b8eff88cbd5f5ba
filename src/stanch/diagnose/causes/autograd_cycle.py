"""A tensor's gradient has a graph that leads back to the tensor, where no collector can follow."""

from collections.abc import Iterator

from stanch.diagnose.case import Case
from stanch.diagnose.claims import Claim, Explanation
from stanch.diagnose.growth import Growth, merged
from stanch.diagnose.thresholds import unheld
from stanch.recording.events import Snapshot
from stanch.units import format_duration, format_size


def _came_back(growth: Growth, snapshot: Snapshot) -> bool:
    gains = growth.gains()
    freed = sum(gain for site, gain in gains.items() if site in snapshot.untied)
    is_unheld = growth.holder.is_orphan if growth.holder else growth.kind == "unowned"
    return is_unheld and freed > unheld.OWNED_SHARE * gains.total()


def explain(case: Case) -> Iterator[Claim]:
    for process in case.processes:
        for snapshot in (each for each in process.series.snapshots[-1:] if each.untied):
            parts = [growth for growth in process.unclaimed if _came_back(growth, snapshot)]
            if not parts or not (whole := merged(parts)).trend:
                continue
            freed, when = format_size(sum(snapshot.untied.values())), format_duration(snapshot.time)
            yield Explanation(
                process=process,
                takes=parts,
                growth=whole,
                cause="autograd_retention",
                holder="the .grad of each input",
                why="backward(create_graph=True) gives an input a .grad whose graph leads back to "
                "that input. The cycle lies in C++, where Python's collector cannot free it.",
                proof=f"Setting those .grad to None in a snapshot at {when} freed {freed}.",
                advice="Use torch.autograd.grad(..., create_graph=True), which stores no .grad. "
                "Or set the input's .grad to None once it has been used.",
            )
