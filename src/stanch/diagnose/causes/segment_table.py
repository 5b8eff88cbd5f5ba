"""PyTorch lists the shared storages that are alive, by weak references.

So the list lengthens when something else keeps a DataLoader's batches, and is never the holder.
"""

from collections.abc import Iterator

from stanch.diagnose.case import Case
from stanch.diagnose.claims import Claim, Excuse

_TABLE = "torch.multiprocessing.reductions.shared_cache"


def explain(case: Case) -> Iterator[Claim]:
    for process in case.processes:
        for growth in process.unclaimed:
            if growth.holder and growth.holder.path.startswith(_TABLE):
                yield Excuse(process=process, takes=[growth])
