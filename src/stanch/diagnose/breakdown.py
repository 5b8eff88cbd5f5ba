"""Breaks a job's memory down by what holds it, in the user's words.

A snapshot says how each site divides among holders, and a reading says how large the sites are. So
a process that had no snapshot borrows one from a process of the same name.
"""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from stanch.diagnose.composition import Usages, nearest_reading, own_sites, place_of
from stanch.diagnose.leftovers import remedy_for
from stanch.diagnose.measure.counted import is_counted
from stanch.diagnose.model import Line, MemoryShare
from stanch.diagnose.thresholds import peaks
from stanch.recording.events import Held, Inventory, PeakReading, Place, Purpose, Usage
from stanch.recording.recording import Recording

_IMPORTS = "Python and its libraries"
_OLD_AND_UNOWNED = "Python, its libraries, and native memory from before stanch came"
_FREE_HEAP = "free space in malloc's heap"
_COPIES = "each worker's copy of its parent's memory"
_SHARED = "shared memory"
# Each of these roles gets one entry, whichever objects hold it.
_SCATTERED_ROLES = ("weights", "gradients", "optimizer state")
_IMPORTS_SETTLED = 0.98  # Imports count as over once they have this share of their final size.


class _Part(NamedTuple):
    process: int
    size: float
    what: str | None = None
    path: str | None = None
    place: Place | None = None

    @property
    def key(self) -> tuple[object, ...]:
        if self.what in _SCATTERED_ROLES:
            return (self.what,)
        return (self.what, self.path) if self.what or self.path else (self.place,)


def _inventory_for(recording: Recording, key: int) -> Inventory | None:
    process = recording.processes[key]
    alike = [k for k in recording.inventories if k in recording.processes]
    alike = [k for k in alike if recording.processes[k].name == process.name]
    # A notebook's kernel borrows from no other kernel, since each runs its own cells.
    alike = [k for k in alike if k == key or not process.is_kernel]
    alike.sort(key=lambda k: (k == key, recording.processes[k].main == process.main))
    return recording.inventories[alike[-1]][-1] if alike else None


def _sites_in(inventory: Inventory | None) -> Counter[int]:
    sites = Counter(inventory.unowned if inventory else {})
    for each in inventory.held if inventory else ():
        sites.update(each.sites)
    return sites


def _by_holder(
    recording: Recording, key: int, sites: Counter[int], inventory: Inventory | None
) -> Iterator[_Part]:
    held, unowned = inventory.held if inventory else [], Counter(sites)
    then = _sites_in(inventory)
    for each in held:
        for site, size in each.sites.items():
            part = sites[site] * size // max(1, then[site])
            unowned[site] -= part
            yield _Part(key, part, each.role, each.path, place_of(recording, site))
    # An opaque array says how large it is, but not where its memory lies.
    opaque, total = sum(each.opaque for each in held), max(1, unowned.total())
    for each in held:
        yield _Part(key, each.opaque * min(1, total / max(1, opaque)), each.role, each.path)
    for site, size in unowned.items():
        if place := place_of(recording, site):
            yield _Part(key, size * max(0, 1 - opaque / total), place=place)


def _unsampled(usage: Usage) -> int:
    return usage.anonymous - usage.imports - sum(size for size, _ in usage.sites.values())


def _of_libraries(recording: Recording, key: int, usage: Usage) -> int:
    """Return what the libraries take: their imports, and static data that is in no sample."""
    # The static data is estimated as what was unsampled once the imports were over.
    own = (r.processes[key] for r in recording.readings if key in r.processes)
    after = [_unsampled(u) for u in own if u.imports >= _IMPORTS_SETTLED * usage.imports]
    return usage.imports + max(0, min([*after[:3], _unsampled(usage)])) if usage.imports else 0


def _older_than_samples(inventory: Inventory | None) -> Counter[tuple[str | None, str | None]]:
    held = inventory.held if inventory else []
    old = Counter({(e.role, e.path): e.all_bytes - sum(e.sites.values()) for e in held})
    # `_by_holder` has already given the unowned samples to the opaque arrays.
    opaque = sum(each.opaque for each in held)
    share = min(1, sum(inventory.unowned.values()) / opaque) if inventory and opaque else 0
    return old - Counter({(each.role, each.path): int(share * each.opaque) for each in held})


def _before_attach(recording: Recording, usages: Usages, key: int) -> list[_Part]:
    """Return the memory from before stanch attached. As it turns over, samples take its place."""
    process, old = recording.processes[key], _older_than_samples(_inventory_for(recording, key))
    if process.forked and process.parent and process.parent in usages:
        of_parent = _inventory_for(recording, process.parent)
        is_known = of_parent and of_parent.process == process.parent
        old = old - _older_than_samples(of_parent) if is_known else Counter()
    whole = usages[key].share if recording.device or process.forked else usages[key].anonymous
    room = max(0, whole - own_sites(recording, usages, key).total())
    scale = min(1, room / max(1, old.total()))
    return [_Part(key, scale * size, *name) for name, size in old.items()]


def _parts_of(recording: Recording, usages: Usages, key: int) -> Iterator[_Part]:
    usage, process, inventory = (
        usages[key],
        recording.processes[key],
        _inventory_for(recording, key),
    )
    sites, older = own_sites(recording, usages, key), _before_attach(recording, usages, key)
    yield from _by_holder(recording, key, sites, inventory)
    yield from older
    if process.forked and process.parent in usages:
        return
    if process.earlier_seconds:
        rest = usage.anonymous - sites.total() - sum(part.size for part in older)
        free = min(rest, inventory.free if inventory and inventory.process == key else 0)
        yield from (_Part(key, free, _FREE_HEAP), _Part(key, rest - free, _OLD_AND_UNOWNED))
        return
    libraries = _of_libraries(recording, key, usage)
    yield _Part(key, libraries, _IMPORTS)
    if inventory and inventory.process == key:
        yield _Part(
            key, min(inventory.free, usage.anonymous - libraries - sites.total()), _FREE_HEAP
        )


def _copies(recording: Recording, usages: Usages) -> Iterator[_Part]:
    """Yield what a family of forks holds beyond the parent's size and the forks' own blocks."""
    families: dict[int, list[int]] = {}
    for key in usages:
        process = recording.processes[key]
        if process.forked and process.parent and process.parent in usages:
            families.setdefault(process.parent, []).append(key)
    for parent, forks in families.items():
        if not recording.processes[parent].forked:
            beyond = sum(usages[key].share for key in (parent, *forks)) - usages[parent].anonymous
            beyond -= sum(own_sites(recording, usages, key).total() for key in forks)
            beyond -= int(
                sum(p.size for key in forks for p in _before_attach(recording, usages, key))
            )
            yield from (_Part(key, beyond / len(forks), _COPIES) for key in forks)


def _on_device(recording: Recording, key: int, usage: Usage, time: float) -> Iterator[_Part]:
    """Yield a process's parts of a device: lasting memory by holder, and the rest by purpose."""
    inventory, reading = _inventory_for(recording, key), nearest_reading(recording, time)
    if is_counted(recording, key):
        held = inventory.held if inventory else []
        yield from (_Part(key, sum(each.sites.values()), each.role, each.path) for each in held)
        return
    sites = Counter({site: size for site, (size, _) in usage.sites.items()})
    then = reading.processes.get(key) if reading else None
    lasting = sites & Counter(
        {site: size for site, (size, _) in then.sites.items()} if then else {}
    )
    known, held = _sites_in(inventory), inventory.held if inventory else []
    # The tensors that an autograd graph has saved are orphans.
    held = [each for each in held if not each.is_orphan]
    for each in held:
        for site, size in each.sites.items():
            sites[site] -= (part := lasting[site] * size // max(1, known[site]))
            purpose = _purpose(recording, site)
            role = each.role or (purpose if purpose in _SCATTERED_ROLES else None)
            yield _Part(key, part, role, each.path, place_of(recording, site))
    graph = _holder_of_the_graph(held)
    for site, size in sites.items():
        purpose, place = _purpose(recording, site), place_of(recording, site)
        kept = min(size, known[site]) if graph and purpose == "saved activations" else 0
        if purpose or place:
            yield from (
                _Part(key, kept, purpose, graph, place),
                _Part(key, size - kept, purpose, None, place),
            )


def _purpose(recording: Recording, site: int) -> Purpose | None:
    return recording.sites[site].purpose if site in recording.sites else None


def _holder_of_the_graph(held: list[Held]) -> str | None:
    """Return the holder of nearly all graph nodes. No walk reaches the tensors that they saved."""
    least = max(1, peaks.NAMING_SHARE * sum(each.graph_nodes for each in held))
    return next((each.path for each in held if each.graph_nodes >= least), None)


def _parts_at(recording: Recording, moment: PeakReading) -> Iterator[_Part]:
    usages = {key: usage for key, usage in moment.processes.items() if key in recording.processes}
    if recording.device:
        for key, usage in usages.items():
            yield from _on_device(recording, key, usage, moment.time)
            yield from () if is_counted(recording, key) else _before_attach(recording, usages, key)
        return
    for key in usages:
        yield from _parts_of(recording, usages, key)
    yield from _copies(recording, usages)
    yield _Part(0, moment.held - sum(usage.share for usage in usages.values()), _SHARED)


def _share_of(recording: Recording, parts: list[_Part], scale: float, held: int) -> MemoryShare:
    size = sum(part.size for part in parts)
    paths: Counter[str | None] = Counter()
    places: Counter[Place | None] = Counter()
    processes: Counter[int] = Counter()
    for part in parts:
        paths[part.path] += int(part.size)
        places[part.place] += int(part.size)
        processes[part.process] += int(part.size)
    [(path, of_path)], [(at, _)] = paths.most_common(1), places.most_common(1)
    return MemoryShare(
        what=parts[0].what,
        holder=path if of_path >= peaks.NAMING_SHARE * size else None,
        line=Line(at.file, at.line, "allocates", at.function, recording.quote(at)) if at else None,
        bytes=int(size * scale),
        share=round(size * scale / max(1, held), 3),
        process_count=sum(
            n >= peaks.SMALLEST_LINE_SHARE * max(processes.values()) for n in processes.values()
        ),
        advice=remedy_for(parts[0].what, path),
    )


def breakdown_at(
    recording: Recording, moment: PeakReading, but: Collection[tuple[str, int]] = ()
) -> list[MemoryShare]:
    """Return what held memory at this moment, largest first, leaving out the lines in `but`."""
    parts = [part for part in _parts_at(recording, moment) if part.size >= 1]
    # Samples can add up to more than is held.
    scale = min(1, moment.held / max(1, sum(part.size for part in parts)))
    grouped: dict[object, list[_Part]] = {}
    for part in parts:
        if not part.place or (part.place.file, part.place.line) not in but:
            grouped.setdefault(part.key, []).append(part)
    found = [_share_of(recording, group, scale, moment.held) for group in grouped.values()]
    found = [each for each in found if each.share >= peaks.SMALLEST_LINE_SHARE]
    return sorted(found, key=lambda each: -each.bytes)[: peaks.MOST_HOLDERS]
