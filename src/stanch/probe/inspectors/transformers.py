"""Hugging Face: the Trainer's state counts its steps, and a Dataset is the data set."""

from __future__ import annotations

from types import FrameType
from typing import Any

from ..origin import descends_from
from ..records import Progress
from .interface import DATA_SET, Inspector, names_in


class Trainers(Inspector):
    def progress(self, frame: FrameType) -> list[Progress]:
        names = names_in(frame, "transformers", "_inner_training_loop")
        state = names["self"].state if names else None
        return [Progress("step", state.global_step, state.max_steps)] if state else []


class DataSets(Inspector):
    def knows(self, kind: type) -> bool:
        return descends_from(kind, "datasets", "Dataset", "DatasetDict")

    def role(self, item: Any, owner: Any) -> str | None:
        return DATA_SET
