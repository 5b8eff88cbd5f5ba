"""XGBoost's train, with a metric that keeps each round's predictions."""

import ledger
import numpy as np
import xgboost
from sklearn.datasets import make_regression

inputs, targets = make_regression(60_000, 40, noise=20, random_state=0)
training = xgboost.DMatrix(inputs[:40_000], targets[:40_000])
held_out = xgboost.DMatrix(inputs[40_000:], targets[40_000:])
residuals = []


def median_error(predictions, data):
    errors = predictions - data.get_label()  # CULPRIT
    if ledger.LEAKY:
        residuals.append(errors)  # CULPRIT
    ledger.step(errors.nbytes)
    return "median", float(np.median(np.abs(errors)))


xgboost.train(
    {"max_depth": 6, "eta": 0.01},
    training,
    num_boost_round=20_000,
    evals=[(held_out, "held_out")],
    custom_metric=median_error,
    verbose_eval=200,
)
