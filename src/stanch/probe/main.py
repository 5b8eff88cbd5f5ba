"""Runs the steps of a snapshot. Each sends its result at once, as a later one may crash."""

from __future__ import annotations

import json
import os
import sys
import time
from functools import partial
from typing import Any

from . import collector, failures
from .experiments import garbage, owners, release
from .experiments.overfill import Overfill
from .experiments.traced_run import run_traced
from .heap import iterators
from .heap.devices import DeviceBlocks
from .heap.roots import user_files
from .heap.walk import HeapWalk
from .heap.weighing import Weighing
from .holders import counters
from .holders.inventory import Inventory
from .holders.tree import HolderTree
from .limits.guards import read_guards
from .limits.learners import read_learners
from .limits.progress import read_progress
from .limits.scopes import CodeIndex
from .limits.step_counters import read_steps
from .origin import name_job
from .records import as_json
from .samples import Samples
from .timeout import attempt, die_after

REPLY_FD = 4
EXIT_BUSY = 70
_MOST_OVERFILLED = 3


def send(message: dict[str, Any]) -> None:
    text = json.dumps({**message, "failures": failures.counts}, ensure_ascii=False)
    # The job's own code may have written to a descriptor of this number.
    data = b"\n" + text.encode(errors="replace") + b"\n"
    while data:
        data = data[os.write(REPLY_FD, data) :]


def examine(given: dict[str, Any], request: dict[str, Any]) -> None:
    """Answer the request. `given` holds what sampler/copy/python.c hands over."""
    try:
        _examine(given, request)
    except BaseException as error:
        send({"failure": failures.describe(error)})
        os._exit(0)


def _examine(given: dict[str, Any], request: dict[str, Any]) -> None:
    iterators.open_files.update(request["files"])
    name_job(*request["installed"])
    collector.start(given)
    if "traced_run" in request:
        run_traced(given, request["traced_run"], send)
        return
    blocks = sys.getallocatedblocks()
    samples = Samples(given, request["layout"], request["resident"])
    send({"versions": counters.versions_of(request["packages"])})
    send({"user_files": attempt(user_files, seconds=1) or []})
    on_devices, may_free = DeviceBlocks(samples, request["may_count"]), request["may_free"]
    thread_locals = garbage.take_thread_locals(given["held"])
    send({"phantom": garbage.clear_attribute_cache(samples)})  # Snapshot.sampling_artifacts
    blocks -= sys.getallocatedblocks()  # This leaves out the blocks that the probe has made.
    collected = garbage.collect(samples, request["name_garbage"]) if may_free else {}
    if collected is None:
        os._exit(EXIT_BUSY)
    send({"blocks": blocks + sys.getallocatedblocks() if may_free else 0})
    send({"garbage": collected, "collector_on": given["collector_was_on"]})

    # The walk holds every object, so it must be gone before anything is released.
    weighing = Weighing(given, samples, request["grain"])
    targets, suspects, native_cycles, unread = _find_holders(
        HeapWalk(samples, given, on_devices, weighing), given, thread_locals, request
    )
    send({"to_release": [target.key for target in targets]})
    for target in targets if samples.devices else ():
        held_alone = attempt(partial(on_devices.held_only_by, target.objects), seconds=5)
        send({"counts": [{"key": target.key, "freed": held_alone or {}}]})
    if not may_free:
        return
    send({"totals": on_devices.totals()})
    for proof in release.prove_each(targets, samples, given["blank_items"], request["budget"]):
        send({"proofs": [proof]})
    send({"untied": attempt(lambda: owners.break_cycles(native_cycles, samples), seconds=5) or {}})
    send({"released_all": True})
    _measure_heap(given)
    send({"shares": on_devices.shares()})
    for owner in owners.destroy_each(suspects, samples, given["destroy"]):
        send({"owners": [owner]})
    for key, overfill in list(unread.items())[:_MOST_OVERFILLED]:
        ceiling = attempt(partial(overfill.run, request["budget"]), seconds=1)
        send({"tried": [{"key": key, "ceiling": as_json(ceiling)}] if ceiling else []})


def _find_holders(
    walk: HeapWalk, given: dict[str, Any], thread_locals: list[object], request: dict[str, Any]
) -> tuple[list[release.Target], list[owners.Suspect], list[Any], dict[int, Overfill]]:
    samples, previous, edited = walk.samples, request["previous"], request["edited"]
    walk.run(given["frames"], thread_locals)
    tree = HolderTree(walk, walk.owned, previous, request["earlier"])
    counts = counters.read_counts(walk)
    placed = counters.place_in_tree(counts, walk, tree)
    code = attempt(lambda: CodeIndex(walk, edited, time.time() - request["age"]), seconds=10)
    may_own = None
    if code is not None and previous:
        may_own = attempt(
            partial(owners.find_suspects, code, walk, tree, request["budget"]), seconds=3
        )
    tree.prune()
    suspects, unread = tree.suspects(), {}
    if code is not None:
        unread = read_guards(code, walk, suspects)
        level = [node for node in tree.largest_old() if node not in suspects]
        read_guards(code, walk, level, is_level=True)
        read_learners(code, walk, tree.nodes, suspects)
        send({"steps": attempt(lambda: read_steps(code, counts), seconds=2) or {}})
        progress = attempt(lambda: read_progress(code, walk.frames), seconds=2)
        send({"progress": as_json(progress or [])})
    send({"held": attempt(lambda: Inventory(walk).as_json(), seconds=10) or []})
    send(
        {
            "nodes": [node.as_json() for node in tree.nodes],
            "unowned": samples.by_stack(samples.unclaimed()),
            "counters": placed,
            "devices": samples.devices,
            "unfilled": walk.weighing.unfilled(),
        }
    )
    targets = release.choose(suspects, walk)
    walk.orphans.clear()  # This drops the walk's references, so that a release can free them.
    return targets, may_own or [], walk.native_cycles if previous else [], unread


def _measure_heap(given: dict[str, Any]) -> None:
    """Send how much of malloc's heap is free, and how much trimming gives back.

    Trimming takes malloc's locks, which a thread that the copy lacks may hold.
    """
    die_after(seconds=3)
    free = given["free_heap_bytes"]()
    before = _anonymous_bytes()
    left_out = given["trim_heap"]()
    send({"heap": {"free": free, "trimmed": max(0, before - _anonymous_bytes()) + left_out}})


def _anonymous_bytes() -> int:
    with open("/proc/self/status", "rb") as status:
        line = next(line for line in status if line.startswith(b"RssAnon:"))
    return int(line.split()[1]) * 1024
