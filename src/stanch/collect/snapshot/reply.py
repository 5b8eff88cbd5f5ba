"""Turns the probe's reply into events: a snapshot and an inventory for each pool."""

import contextlib
import os
from typing import Any, NamedTuple

import msgspec

from stanch.collect.sampler.sampled import DeviceUse, SampledProcess
from stanch.collect.system.packages import versions_behind
from stanch.recording.events import (
    SCATTERED,
    Inventory,
    Place,
    Process,
    SiteBytes,
    Snapshot,
    TracedRun,
    Usage,
)
from stanch.recording.secrets import quotable, without_tokens

_HOST = ""
_GROWING_LISTS = ("proofs", "counts", "owners", "tried")
Json = dict[str, Any]


class Found(NamedTuple):
    device: str  # This is the process's own name for the device, or empty for the host.
    snapshot: Snapshot
    inventory: Inventory


class Reply:
    def __init__(self, data: bytes, sampled: SampledProcess, started: float) -> None:
        """`started` is the job's start, on the clock of its samples."""
        self._sampled = sampled
        self._started = started
        self._sent: Json = {name: [] for name in _GROWING_LISTS}
        for line in data.split(b"\n")[:-1]:
            with contextlib.suppress(msgspec.DecodeError):
                message = msgspec.json.decode(line, type=Json)
                for name in _GROWING_LISTS:
                    self._sent[name] += message.pop(name, [])
                self._sent.update(message)
        self.has_holders = "nodes" in self._sent
        self.has_traced_run = "calls" in self._sent
        self.unfilled: list[tuple[int, int]] = self._sent.get("unfilled", [])
        self._devices: dict[str, str] = self._sent.get("devices", {})  # by stack

    @property
    def complaint(self) -> str:
        if "not_started" in self._sent:
            return f"the probe could not start: {self._sent['not_started']}"
        return f"the probe failed with {self._sent['failure']}" if "failure" in self._sent else ""

    def _sites(self, device: str, by_stack: dict[str, int]) -> SiteBytes:
        own = {int(s): n for s, n in by_stack.items() if self._devices.get(s, _HOST) == device}
        return self._sampled.by_site(own)

    def _total(self, device: str, by_stack: dict[str, int]) -> int:
        return sum(self._sites(device, by_stack).values())

    def _walked(self, device: str) -> int:
        return sum(self._total(device, node["sites"]) for node in self._sent["nodes"])

    def _allocator(self, device: str, figure: str) -> float:
        """Return the largest value of a figure among the libraries that share a device."""
        said = [*self._sent.get("totals", []), *self._sent.get("shares", [])]
        return float(max((each[figure] for each in said if each["device"] == device), default=0))

    def device_uses(self, is_counted: bool, earlier: dict[str, DeviceUse]) -> dict[str, DeviceUse]:
        """Return the use of each device. If it has samples, only its allowance is wanted."""
        uses = {}
        for device in {*self._devices.values(), *earlier}:
            held = max(self._walked(device), int(self._allocator(device, "allocated")))
            usage = Usage(held, held, reserved=int(self._allocator(device, "reserved")))
            usage.sites = {SCATTERED: (held, 0)} if is_counted else {}
            share, size = (
                self._allocator(device, "share_allowed"),
                self._allocator(device, "allowed"),
            )
            if device in earlier and "shares" not in self._sent:
                share = share or earlier[device].share_allowed
            uses[device] = DeviceUse(usage, share, int(size))
        return uses

    def _node(self, device: str, node: Json, is_counted: bool) -> Json:
        sites = self._sites(device, node["sites"])
        own = {"sites": sites, "pinned": node["pinned"].get(device, 0)}
        own["label"] = without_tokens(node["label"])
        own["all_bytes"] = node["all_bytes"].get(device, 0)
        own["oldest"] = node["oldest"].get(device)
        for tried in (each for each in self._sent["tried"] if each["key"] == node["key"]):
            own |= {"guards": [tried["ceiling"]], "unread_guard": None}
        if device:
            own |= {"untouched": 0, "item_bytes": 0, "files": 0}
        if is_counted and sites:
            own["sites"] = {node["key"]: sum(sites.values())}
        return node | own

    def _held(self, device: str, held: Json) -> Json:
        return held | {
            "path": held["path"] and without_tokens(held["path"]),
            "sites": self._sites(device, held["sites"]),
            "opaque": 0 if device else held["opaque"],
            "all_bytes": held["all_bytes"].get(device, 0),
        }

    def _proofs(self, device: str) -> list[Json]:
        """Return the proofs. A count replaces a release that freed nothing or was not made."""
        proofs = {
            proof["key"]: {
                "key": proof["key"],
                "freed": self._total(device, proof["freed"]),
                "share": proof["share"],
                "sites": self._sites(device, proof["sites"]),
                "orphans": {key: self._sites(device, s) for key, s in proof["orphans"].items()},
            }
            for proof in self._sent["proofs"]
        }
        for count in self._sent["counts"] if device else ():
            key, size = count["key"], self._total(device, count["freed"])
            if size and not proofs.get(key, {}).get("freed"):
                proofs[key] = {"key": key, "freed": size, "is_counted": True}
        return list(proofs.values())

    def _part(self, device: str, is_counted: bool) -> Json:
        sent, garbage = self._sent, self._sent["garbage"]
        part = sent | {
            "nodes": [self._node(device, node, is_counted) for node in sent["nodes"]],
            "unowned": self._sites(device, sent["unowned"]),
            "phantom": self._sites(device, sent["phantom"]),
            "garbage": garbage | {"sites": self._sites(device, garbage.get("sites", {}))},
            "proofs": self._proofs(device),
            "untied": self._sites(device, sent.get("untied", {})),
            "owners": [
                owner | {"sites": sites, "expression": quotable(owner["expression"])}
                for owner in sent["owners"]
                if (sites := self._sites(device, owner["sites"]))
            ],
            "held": [
                held
                for held in (self._held(device, each) for each in sent["held"])
                if held["sites"] or held["all_bytes"] or held["graph_nodes"] or not device
            ],
        }
        if device:
            part |= {"heap": None, "blocks": 0, "counters": [], "failures": {}}
        if is_counted:
            unseen = int(self._allocator(device, "allocated")) - self._walked(device)
            part |= {"is_counted": True, "unowned": {SCATTERED: max(0, unseen)}}
        return part

    def by_device(self, known: Json, is_counted: bool) -> list[Found]:
        """Split the reply by pool. `known` has the fields that only the doctor knows."""
        found = []
        weighed = {device for held in self._sent["held"] for device in held["all_bytes"]}
        for device in sorted({_HOST, *self._devices.values(), *weighed}):
            part = self._part(device, is_counted and bool(device)) | known
            snapshot = self._placed(msgspec.convert(part, Snapshot, str_keys=True))
            inventory = msgspec.convert(part, Inventory, str_keys=True)
            inventory.free = snapshot.heap.free if snapshot.heap else 0
            found.append(Found(device, snapshot, inventory))
        return found

    def _place(self, place: Place) -> Place:
        return self._sampled.place(os.fsencode(place.file), place.line, place.function)

    def traced_run(self, process: Process, time: float, line: Place) -> TracedRun:
        versions = versions_behind(f"/proc/{process.pid}/root", self._sent.get("files", []))
        known = {
            "process": process.id,
            "time": time,
            "versions": versions,
            "line": msgspec.to_builtins(line),
        }
        found = msgspec.convert(self._sent | known, TracedRun)
        for call in found.calls:
            call.place = self._place(call.place)
        return found

    def _placed(self, snapshot: Snapshot) -> Snapshot:
        """Convert the process's own paths and clock to those of the recording."""
        placed = self._place
        for node in snapshot.nodes:
            node.oldest = node.oldest and node.oldest - self._started
            node.keeps = [placed(place) for place in node.keeps]
            node.library_keeps = [placed(place) for place in node.library_keeps]
            node.episode_end = node.episode_end and placed(node.episode_end)
            node.unread_guard = node.unread_guard and placed(node.unread_guard)
            if node.doubt:
                node.doubt.place = node.doubt.place and placed(node.doubt.place)
            if node.episode:
                node.episode.environment = [placed(p) for p in node.episode.environment]
            for guard in node.guards:
                guard.place = guard.place and placed(guard.place)
        for counter in snapshot.counters:
            counter.place = counter.place and placed(counter.place)
        return snapshot
