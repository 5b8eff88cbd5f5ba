"""Lightning: a Trainer stops at the first of its limits on steps and on epochs."""

from __future__ import annotations

from types import FrameType

from ..records import Progress
from .interface import Inspector, names_in

_ENDLESS = float("inf")


class Trainers(Inspector):
    def progress(self, frame: FrameType) -> list[Progress]:
        names = names_in(frame, "lightning", "_fit_impl")
        names = names or names_in(frame, "pytorch_lightning", "_fit_impl")
        if not names:
            return []
        trainer = names["self"]
        batches, epochs = trainer.num_training_batches, trainer.max_epochs
        by_epochs = epochs * batches / trainer.accumulate_grad_batches if epochs > 0 else _ENDLESS
        if 0 < trainer.max_steps <= by_epochs:
            return [Progress("step", trainer.global_step, trainer.max_steps)]
        batch = trainer.fit_loop.epoch_loop.batch_progress.current.completed
        return [
            Progress("epoch", trainer.current_epoch, epochs if epochs > 0 else None),
            Progress("batch", batch, batches if batches < _ENDLESS else None),
        ]
