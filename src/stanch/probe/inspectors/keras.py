"""Keras: variables and optimizers go by their roles, and `fit` counts its epochs."""

from __future__ import annotations

from types import FrameType
from typing import Any

from ..origin import descends_from, namespace_of
from ..records import Progress
from .interface import OPTIMIZER_STATE, WEIGHTS, Inspector, names_in


class Variables(Inspector):
    def knows(self, kind: type) -> bool:
        return descends_from(kind, "keras", "Variable", "KerasVariable")

    def role(self, item: Any, owner: Any) -> str | None:
        return WEIGHTS if namespace_of(item)["_trainable"] else None


class Optimizers(Inspector):
    def knows(self, kind: type) -> bool:
        return descends_from(kind, "keras", "BaseOptimizer", "Optimizer", "OptimizerV2")

    def role(self, item: Any, owner: Any) -> str | None:
        return OPTIMIZER_STATE


class Fitting(Inspector):
    def progress(self, frame: FrameType) -> list[Progress]:
        names = names_in(frame, "keras", "fit")
        if "epoch" not in names:
            return []
        epochs = Progress("epoch", names["epoch"], names["epochs"])
        step = names.get("begin_step", names.get("step", -1))
        steps = names["callbacks"].params.get("steps")
        return [epochs, Progress("step", step, steps)] if steps and step >= 0 else [epochs]
