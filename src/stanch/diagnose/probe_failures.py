"""Reports the parts of the probe that keep failing, as an inspector may after an upgrade."""

from collections import Counter
from collections.abc import Iterator

from stanch.recording.recording import Recording

_MOST_NAMED = 3


def note_on_probe_failures(recording: Recording) -> Iterator[str]:
    """Yield a note on the probe's failures, leaving out those that the snapshot before lacked.

    A copy is made at any moment, so it may hold an object that is only half built.
    """
    lasting: Counter[str] = Counter()
    for inventories in recording.inventories.values():
        for failure, count in inventories[-1].failures.items() if inventories else ():
            if all(failure in each.failures for each in inventories[-2:]):
                lasting[failure] += count
    for run in recording.traced_runs.values():
        lasting.update(run.failures)
    if lasting:
        named = "; ".join(f"{what} ({n:,})" for what, n in lasting.most_common(_MOST_NAMED))
        more = f"; and {len(lasting) - _MOST_NAMED} more" if len(lasting) > _MOST_NAMED else ""
        yield (
            f"Parts of the last snapshot failed: {named}{more}. Holders or ceilings may be "
            "missing. A library may have changed in a way that this stanch does not know."
        )
