"""XGBoost's train, with a metric that keeps a short view of each round's long array."""

import sys

import numpy as np
import xgboost
from sklearn.datasets import make_regression

inputs, targets = make_regression(106_500, 40, noise=20, random_state=0)
training = xgboost.DMatrix(inputs[:100_000], targets[:100_000])
held_out = xgboost.DMatrix(inputs[100_000:], targets[100_000:])
hardest = []


def worst_error(predictions, data):
    errors = np.abs(predictions - data.get_label())
    rows = np.argsort(errors)[-20:]
    hardest.append(rows)
    return "worst", float(errors[rows].mean())


class Progress(xgboost.callback.TrainingCallback):
    def after_iteration(self, model, epoch, evals_log):
        if epoch % 20 == 0:
            print("step", epoch, "worst", evals_log["held_out"]["worst"][-1])


booster = xgboost.train(
    {"max_depth": 4, "eta": 0.02, "seed": 0},
    training,
    num_boost_round=int(sys.argv[1]),
    evals=[(held_out, "held_out")],
    custom_metric=worst_error,
    callbacks=[Progress()],
    verbose_eval=False,
)
counts = np.bincount(np.concatenate(hardest))
suspects = np.argsort(counts, kind="stable")[-10:]
print("RESULT predictions", float(np.abs(booster.predict(held_out)).sum(dtype=float)))
print("RESULT suspect rows", suspects.tolist(), counts[suspects].tolist())
