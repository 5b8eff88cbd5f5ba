"""Shared by the causes that a framework's own counters reveal."""

from itertools import pairwise

from stanch.diagnose.case import Case, Patient
from stanch.diagnose.growth import Growth
from stanch.recording.events import Counter

_LIBRARY_MARKS = {
    "tf.function": ("tensorflow", "_pywrap", "keras"),
    "tf.Graph": ("tensorflow", "_pywrap", "keras"),
    "jax.jit": ("jax", "xla"),
    "torch": ("torch", "libc10"),
}
_RUNTIMES = ("python", "libpython", "libstdc++", "libc.so")
_SMALLEST_GAIN = 4


def rising_counters(patient: Patient, kind: str) -> list[tuple[Counter, int]]:
    """The counters that rose between each pair of snapshots, and by how much in all."""
    censuses = patient.comparison.censuses if patient.comparison else []
    counts = [{c.id: c.count for c in census.snapshot.counters} for census in censuses]
    found = []
    for counter in censuses[-1].snapshot.counters if censuses else []:
        history = [count[counter.id] for count in counts if counter.id in count]
        gain = history[-1] - history[0]
        steady = all(later > earlier for earlier, later in pairwise(history))
        if counter.kind == kind and steady and gain >= _SMALLEST_GAIN:
            found.append((counter, gain))
    return sorted(found, key=lambda pair: -pair[1])


def comes_from(case: Case, growth: Growth, framework: str) -> bool:
    """Whether the framework, or the interpreter on its behalf, holds this growth."""
    marks = _LIBRARY_MARKS[framework]
    if growth.holder and not growth.holder.is_orphan:
        root = growth.holder.census.lineage(growth.holder.node.key)[0].label
        return not growth.holder.node.keeps and (
            any(mark in root for mark in marks) or not growth.holder.ceiling
        )
    sites = case.lines.sites(growth.gains())
    library = sites[0][0].library if sites else ""
    is_runtime = not library or library.startswith(_RUNTIMES)
    return is_runtime or any(mark in library for mark in marks)
