"""XGBoost and LightGBM: a model gains trees in each round, for a set number of rounds."""

from __future__ import annotations

from types import FrameType

from ..records import Progress
from .interface import Inspector, names_in


class Rounds(Inspector):
    def progress(self, frame: FrameType) -> list[Progress]:
        names = names_in(frame, "xgboost", "train") or names_in(frame, "lightgbm", "train")
        if "i" not in names:
            return []
        done = names["i"] - names.get("init_iteration", 0)
        return [Progress("boosting round", done, names["num_boost_round"])]
